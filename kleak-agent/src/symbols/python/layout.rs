//! The offsets in the interpreter's structures, for each release. They are the same on x86-64 and arm64.

use kleak_common::trace::PythonLayout;
use kleak_core::code::{Reason, Result};

use super::{
    library::{Exports, Release},
    lines::Format,
};
use crate::symbols::{Fields, Memory};

/// Where every object has its type, after its count of references.
pub const TYPE: usize = 8;

/// No member of a code object that is read lies further in.
const MAX_CODE_BYTES: usize = 512;
const NO_CFRAME: u16 = u16::MAX;

/// Offsets in a code object.
#[derive(Clone, Copy, Debug)]
pub struct CodeLayout {
    pub file: usize,
    pub name: usize,
    pub lines: usize,
    pub first_line: usize,
    /// From 3.11 the instructions are part of it.
    pub bytecode: u64,
    pub format: Format,
    /// Where the characters of a string begin: an ASCII one, and any other.
    pub string_data: [u64; 2],
    /// Where it has the tuple of the names that it mentions, and where the items of a tuple begin.
    pub names: u64,
    pub tuple_items: u64,
}

impl CodeLayout {
    /// How much of it has to be read.
    pub fn size(&self) -> usize {
        self.file.max(self.name).max(self.lines).max(self.first_line).max(TYPE) + 8
    }
}

/// The first interpreter in the runtime, and its first thread. A thread's next, id and frame. A frame's previous,
/// code and instruction. A code object's file, name, table of lines, first line and instructions.
type Offsets = [u16; 13];

pub fn of(exports: &Exports, memory: &impl Memory) -> Result<(PythonLayout, CodeLayout)> {
    let minor = match exports.release {
        Release::Known(minor) => minor,
        Release::At(address) => memory.word(address)?.to_le_bytes()[2],
    };
    let (offsets, cframe_frame) = match minor {
        9 => ([32, 8, 8, 176, 24, 24, 32, 104, 104, 112, 120, 40, 0], NO_CFRAME),
        10 => ([32, 8, 8, 176, 24, 24, 32, 96, 104, 112, 120, 40, 0], NO_CFRAME),
        11 => ([40, 16, 8, 152, 56, 48, 32, 56, 112, 120, 136, 72, 184], 8),
        12 => ([40, 72, 8, 136, 56, 8, 0, 56, 112, 120, 136, 68, 192], 0),
        13 => (published(exports, memory, [5, 9, 21, 24, 23, 29, 30, 31, 35, 36, 38, 39, 43])?, NO_CFRAME),
        14 => (published(exports, memory, [5, 9, 24, 27, 26, 32, 33, 34, 40, 41, 43, 44, 48])?, NO_CFRAME),
        15 => (published(exports, memory, [5, 9, 24, 30, 26, 40, 41, 42, 48, 49, 51, 52, 56])?, NO_CFRAME),
        _ => return Err(Reason::Binary.because("its Python is not one of 3.9 to 3.15")),
    };
    let [
        interpreters,
        interpreter_threads,
        thread_next,
        thread_id,
        thread_frame,
        frame_previous,
        frame_code,
        frame_instruction,
        file,
        name,
        lines,
        first_line,
        bytecode,
    ] = offsets;
    let format = match minor {
        9 => Format::Python39,
        10 => Format::Python310,
        _ => Format::Python311,
    };
    let [file, name, lines, first_line] = [file, name, lines, first_line].map(usize::from);
    let code = CodeLayout {
        file,
        name,
        lines,
        first_line,
        bytecode: bytecode.into(),
        format,
        string_data: if minor < 12 { [48, 72] } else { [40, 56] },
        names: if minor < 11 { 64 } else { 32 },
        tuple_items: if minor < 14 { 24 } else { 32 },
    };
    if code.size() > MAX_CODE_BYTES {
        return Err(Reason::Memory.because("its interpreter publishes impossible offsets"));
    }
    let layout = PythonLayout {
        interpreters: exports.runtime.wrapping_add(interpreters.into()),
        // It is a 32-bit index before it is a pointer.
        instruction_mask: if minor < 11 { u32::MAX.into() } else { u64::MAX },
        interpreter_threads,
        thread_next,
        thread_id,
        thread_frame,
        cframe_frame,
        frame_previous,
        frame_code,
        frame_instruction,
    };
    Ok((layout, code))
}

/// From 3.13 the runtime begins with `_Py_DebugOffsets`, a table for tools like this one. `words` index it.
fn published(exports: &Exports, memory: &impl Memory, words: [usize; 13]) -> Result<Offsets> {
    let table = memory.bytes(exports.runtime, 64 * 8)?;
    if !table.starts_with(b"xdebugpy") {
        return Err(Reason::Memory.because("its interpreter publishes no offsets"));
    }
    // Each thread of such a build may run its own copy of the instructions.
    if table.word(2) != 0 {
        return Err(Reason::Binary.because("its Python is a free-threaded build"));
    }
    Ok(words.map(|index| u16::try_from(table.word(index)).unwrap_or(u16::MAX)))
}
