//! Node's stacks, and the callers that set its sockets going.
//!
//! Node connects and often sends from its event loop, when the caller's frames are gone. They are still there when the
//! caller makes a socket, in `uv_tcp_init`, and when a pool lends it an idle one, in `uv_ref`. A breakpoint on each
//! captures that stack as a [`Loan`], and the socket's next connect or send takes it over as the outer part of its own.

use bytemuck::{Pod, Zeroable};

/// The most loans that wait at once. Few do: a send follows within one turn of the loop, and a connect after DNS.
pub const LOANS: usize = 16;
/// A frame takes two words. The first is its `SharedFunctionInfo`, with the function's number in its script from this bit
/// up, which shows if the collector has put another in its place. The second is its place in its bytecode, or 0.
pub const NUMBER_SHIFT: u32 = 48;
/// The last two words of a stack are this one and the id of its lender's stack, if it has a lender.
pub const LENDER_MARK: u64 = 0;

/// Offsets in V8's objects, less the 1 that marks a pointer to one. They have these places in every release.
pub mod v8 {
    /// Of any object's map, which describes it.
    pub const MAP: u16 = 0;
    /// Of the type in a map.
    pub const MAP_TYPE: u16 = 12;
    /// Of the bytecode in a `SharedFunctionInfo`, until the function is first compiled to machine code.
    pub const SHARED_DATA: u16 = 8;
    /// Of a script's name.
    pub const SCRIPT_NAME: u16 = 16;
    /// Of the characters of a string that is in one piece.
    pub const STRING_DATA: u16 = 16;
}

/// What differs from one Node to the next.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct NodeLayout {
    /// The address of `uv_tcp_init`.
    pub tcp_init: u64,
    /// The address at which V8 notes the frame that has left JavaScript for C++, on the main thread.
    pub exit_frame: u64,
    /// The first of the types that a function can have.
    pub first_function_type: u16,
    /// The offset of the `SharedFunctionInfo` in a function.
    pub function_shared: u16,
    /// The offset of the script in a `SharedFunctionInfo`.
    pub shared_script: u16,
    /// The offset of the function's number in a `SharedFunctionInfo`.
    pub shared_number: u16,
}

/// A caller has made or borrowed a socket, which has not yet connected or sent.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Loan {
    /// The address of libuv's handle, or 0 for no loan.
    pub handle: u64,
    /// The id of the caller's stack.
    pub stack: u32,
    /// In milliseconds.
    pub at: u32,
}
