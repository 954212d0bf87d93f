//! What differs between the releases of Node. Each major one keeps its V8, and so these numbers.
//!
//! Nearly all are the values of the `v8dbg_*` symbols that Node exports for debuggers. `exit_frame`, `positions` and
//! `code_bytecode` have none.

use kleak_common::node::NodeLayout;

/// The symbol whose value tells the releases apart. Node 24 does not export V8's version.
pub const TELLTALE: &str = "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE";

#[derive(Debug)]
pub struct Release {
    pub layout: NodeLayout,
    /// In an `Isolate`, the offset of `c_entry_fp`: the frame that has called C++, or 0.
    pub exit_frame: u64,
    /// The types of a `SharedFunctionInfo`, a `ScopeInfo`, a `BytecodeArray` and its table of positions.
    pub shared_type: u16,
    pub scope_type: u16,
    pub bytecode_type: u16,
    pub positions_type: u16,
    /// In a `SharedFunctionInfo`, the offset of its name or its `ScopeInfo`.
    pub shared_name: u16,
    /// In a `ScopeInfo`, the offset of the first member that not every scope has.
    pub scope_variables: u16,
    /// In a `BytecodeArray`, the offsets of the table of positions and of the bytecode.
    pub positions: u16,
    pub bytecode: u16,
    /// In the machine code of the quick compiler, the offset of the `BytecodeArray` that it was made from.
    pub code_bytecode: u16,
}

const fn layout(first_function_type: u16, function_shared: u16, shared_script: u16) -> NodeLayout {
    NodeLayout {
        tcp_init: 0,
        exit_frame: 0,
        first_function_type,
        function_shared,
        shared_script,
        shared_number: shared_script + 20,
    }
}

/// Node 20, 22 and 24.
pub const RELEASES: [Release; 3] = [
    Release {
        layout: layout(2066, 24, 32),
        exit_frame: 384,
        shared_type: 262,
        scope_type: 261,
        bytecode_type: 191,
        positions_type: 190,
        shared_name: 16,
        scope_variables: 32,
        positions: 32,
        bytecode: 54,
        code_bytecode: 16,
    },
    Release {
        layout: layout(2066, 32, 32),
        exit_frame: 272,
        shared_type: 274,
        scope_type: 272,
        bytecode_type: 205,
        positions_type: 212,
        shared_name: 16,
        scope_variables: 32,
        positions: 24,
        bytecode: 64,
        code_bytecode: 8,
    },
    Release {
        layout: layout(2065, 32, 40),
        exit_frame: 320,
        shared_type: 282,
        scope_type: 280,
        bytecode_type: 186,
        positions_type: 196,
        shared_name: 24,
        scope_variables: 48,
        positions: 24,
        bytecode: 64,
        code_bytecode: 8,
    },
];
