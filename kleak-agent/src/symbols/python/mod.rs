//! The standard Python interpreter: where it keeps its threads and frames, and what a frame's code object says.

mod layout;
mod library;
mod lines;
#[cfg(test)]
mod tests;

use kleak_common::trace::PythonLayout;
use kleak_core::{
    code::{
        Call, Frame, Reason, Result,
        python::{NATIVE_LOOP, is_own},
    },
    text::plain,
};

use self::{
    layout::{CodeLayout, TYPE},
    library::Exports,
};
use super::{DynamicSymbols, Fields, Memory, Run, at_most};

/// Longer names are cut, and code with a longer table of lines is not named.
const MAX_CHARACTERS: usize = 512;
const MAX_TABLE_BYTES: u64 = 1 << 20;
/// How many of the names that a function mentions are read.
const MAX_NAMES: usize = 256;
/// In a string and in bytes, after the type.
const LENGTH: usize = 16;
/// Where a string has its flags, and bytes their data.
const STRING_STATE: usize = 32;
const BYTES_DATA: u64 = 32;
/// Where a type has the pointer to its name.
const TYPE_NAME: u64 = 24;

const GENERATED: &str = "<string>";
/// The ends of the paths of event loops. What lies outside their frames started the loop, and not the callback.
const EVENT_LOOPS: [&str; 5] = [
    "/asyncio/events.py",
    "/asyncio/runners.py",
    "/uvloop/__init__.py",
    "/twisted/internet/base.py",
    "/gevent/hub.py",
];

/// The interpreter of one process. Addresses are as loaded.
#[derive(Debug)]
pub struct Interpreter {
    pub layout: PythonLayout,
    code: CodeLayout,
    exports: Exports,
}

impl Interpreter {
    /// `None` if the process does not run Python, or has not loaded it yet.
    pub fn find(run: &Run, executable: &DynamicSymbols, memory: &impl Memory) -> Result<Option<Self>> {
        library::find(run, executable)?.map(|exports| Self::new(exports, memory)).transpose()
    }

    fn new(exports: Exports, memory: &impl Memory) -> Result<Self> {
        let (layout, code) = layout::of(&exports, memory)?;
        // One known answer checks the file and its place in memory: the type of code objects is named `code`.
        let name = memory.word(exports.code_type.wrapping_add(TYPE_NAME))?;
        if memory.bytes(name, 5)? != b"code\0" {
            return Err(Reason::Memory.because("its interpreter is not where its file says"));
        }
        Ok(Self { layout, code, exports })
    }

    /// Names a captured stack, innermost first, up to an event loop. Each frame is a code object and an instruction.
    pub fn calls(&self, memory: &impl Memory, words: &[u64]) -> Result<Vec<Call>> {
        let mut calls = Vec::new();
        // From 3.13, the frame that marks a call from C has `None` for its code.
        for [code, instruction] in words.as_chunks().0.iter().filter(|[code, _]| *code != self.exports.none) {
            let frame = self.frame(memory, *code, *instruction)?;
            let is_loop = EVENT_LOOPS.iter().any(|end| frame.file.ends_with(end));
            if calls.is_empty() && (is_loop || self.runs_loop(memory, *code)?) {
                // A loop that is written in C has sent this, and the frame has only started that loop.
                let frame = Frame { function: "run".into(), file: NATIVE_LOOP.into(), line: 0 };
                return Ok(vec![Call { frame, is_own: false }]);
            }
            // The interpreter's own frames between a call from C, or of a class, and the function that it calls.
            if !matches!(&*frame.file, "<shim>" | "__init__") {
                calls.push(Call { is_own: is_own(&frame), frame });
            }
            if is_loop {
                break;
            }
        }
        // Code that is made at run time, such as a dataclass's, has this file too. It is the program's only under `-c`.
        let is_command = calls.last().is_some_and(|call| &*call.frame.file == GENERATED);
        for call in calls.iter_mut().filter(|call| &*call.frame.file == GENERATED) {
            call.is_own = is_command && !call.frame.function.starts_with("__");
        }
        Ok(calls)
    }

    /// Whether a code object mentions a method that runs an event loop.
    fn runs_loop(&self, memory: &impl Memory, code: u64) -> Result<bool> {
        let names = memory.word(code.wrapping_add(self.code.names))?;
        let count = at_most(memory.word(names.wrapping_add(LENGTH as u64))?, MAX_NAMES);
        for name in memory.bytes(names.wrapping_add(self.code.tuple_items), count * 8)?.as_chunks().0 {
            if matches!(
                &*self.string(memory, u64::from_le_bytes(*name))?,
                "run_until_complete" | "run_forever"
            ) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn frame(&self, memory: &impl Memory, address: u64, instruction: u64) -> Result<Frame> {
        let (layout, code) = (&self.code, memory.bytes(address, self.code.size())?);
        if code.u64_at(TYPE) != self.exports.code_type {
            return Err(Reason::Memory.because("the code of a frame has been freed"));
        }
        let table = memory.bytes(code.u64_at(layout.lines), LENGTH + 8)?;
        let length = table.u64_at(LENGTH);
        if table.u64_at(TYPE) != self.exports.bytes_type || length > MAX_TABLE_BYTES {
            return Err(Reason::Memory.because("a code object has no table of lines"));
        }
        let table =
            memory.bytes(code.u64_at(layout.lines).wrapping_add(BYTES_DATA), at_most(length, usize::MAX))?;
        let offset = match layout.format {
            lines::Format::Python39 => instruction,
            lines::Format::Python310 => instruction.wrapping_mul(2),
            lines::Format::Python311 => instruction.wrapping_sub(address).wrapping_sub(layout.bytecode),
        };
        let first = code.u32_at(layout.first_line);
        Ok(Frame {
            function: self.string(memory, code.u64_at(layout.name))?.into(),
            file: self.string(memory, code.u64_at(layout.file))?.into(),
            line: lines::line(layout.format, &table, first, offset).unwrap_or(0),
        })
    }

    /// Names are compact: their characters follow their header, each as wide as the widest.
    fn string(&self, memory: &impl Memory, address: u64) -> Result<String> {
        let header = memory.bytes(address, STRING_STATE + 4)?;
        let state = header.u32_at(STRING_STATE);
        // From the lowest bit: two for interning, three for the width, one for compact and one for ASCII.
        let (width, is_compact, is_ascii) = ((state >> 2 & 7) as usize, state & 32 != 0, state & 64 != 0);
        if header.u64_at(TYPE) != self.exports.string_type || !is_compact || !matches!(width, 1 | 2 | 4) {
            return Err(Reason::Memory.because("the name of a code object is no string"));
        }
        let data = address.wrapping_add(self.code.string_data[usize::from(!is_ascii)]);
        let bytes = memory.bytes(data, at_most(header.u64_at(LENGTH), MAX_CHARACTERS) * width)?;
        let point = |unit: &[u8]| unit.iter().rev().fold(0, |point, byte| point << 8 | u32::from(*byte));
        let text: String = bytes
            .chunks(width)
            .map(|unit| char::from_u32(point(unit)).unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect();
        Ok(plain(text.as_bytes()))
    }
}
