//! The function table (`pclntab`), which the runtime needs for its own tracebacks and so survives stripping.

use std::ops::Range;

use kleak_core::code::{Reason, Result};
use rustc_hash::FxHashMap;

use super::module::{Format, Module};
use crate::symbols::{
    Image,
    bytes::{Fields, at_most},
};

/// Longer names are cut. Only those of generic instances come near it, and their tail is dropped anyway.
const MAX_NAME: usize = 512;
/// The compiler's inlining budget runs out well before this depth.
const MAX_INLINE_DEPTH: usize = 16;
/// A search by name reads tables in pieces of this size, and stops at [`MAX_FOUND`] functions.
const CHUNK: usize = 64 << 10;
const MAX_FOUND: usize = 1024;
/// Indexes into a function's tables, from `internal/abi/symtab.go`.
const PCDATA_INLINE_INDEX: u32 = 2;
const FUNCDATA_INLINE_TREE: u32 = 3;
const FUNCDATA_WRAPPED: u32 = 7;

#[derive(Debug)]
pub struct Functions {
    module: Module,
    /// The `funcID` of generated wrappers, which differs between releases.
    pub(super) wrapper_id: Option<u8>,
}

/// `runtime._func`.
#[derive(Debug)]
pub struct Function {
    pub code: Range<u64>,
    pub(super) id: u8,
    name: u32,
    frame_sizes: u32,
    files: u32,
    lines: u32,
    compilation_unit: u32,
    /// The offsets of `pcdata_count` tables and then of `funcdata_count` objects.
    trailer: u64,
    pcdata_count: u32,
    funcdata_count: u32,
}

/// One frame in the source. Inlining puts several at one address.
#[derive(Debug)]
pub struct Call {
    pub function: Vec<u8>,
    pub file: Vec<u8>,
    pub line: u32,
    pub is_wrapper: bool,
}

impl Functions {
    pub(super) fn new(image: &Image, module: &Module) -> Result<Self> {
        // The index ends with the end of the code. Offsets and addresses disagree about that when an external
        // linker has put gaps between the pieces of a very large arm64 program.
        let end = image.u32(module.functions + u64::from(module.function_count) * 8)?;
        if module.text.start + u64::from(end) != module.text.end {
            return Err(Reason::Binary.because("its code is not in one piece"));
        }
        Ok(Self { module: module.clone(), wrapper_id: None })
    }

    pub(super) fn count(&self) -> u32 {
        self.module.function_count
    }

    pub(super) fn module(&self) -> &Module {
        &self.module
    }

    /// The name and the code of each function whose name `is_wanted`. It takes one read for each function of the program.
    pub(super) fn named(
        &self,
        image: &Image,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<(Vec<u8>, Range<u64>)>> {
        let (module, mut names, mut offset) = (&self.module, FxHashMap::default(), 0);
        while module.function_names + offset < module.compilation_units && names.len() < MAX_FOUND {
            let chunk = image.up_to(
                module.function_names + offset,
                at_most(module.compilation_units - module.function_names - offset, CHUNK),
            )?;
            // A name that the chunk cuts comes again with the next.
            let whole = chunk.iter().rposition(|byte| *byte == 0).map_or(chunk.len(), |last| last + 1);
            for name in chunk[..whole].split_inclusive(|byte| *byte == 0) {
                names.extend(
                    name.strip_suffix(&[0])
                        .filter(|name| is_wanted(name))
                        .map(|name| (offset, name.to_vec())),
                );
                offset += name.len() as u64;
            }
        }
        let mut found = Vec::new();
        for first in (0..self.count()).step_by(CHUNK / 8) {
            let entries = image.up_to(module.functions + u64::from(first) * 8, CHUNK)?;
            for (index, entry) in (first..self.count()).zip(entries.as_chunks::<8>().0) {
                let name = image.u32(module.functions + u64::from(entry.u32_at(4)) + 4)?;
                if let Some(name) = names.remove(&name.into()) {
                    found.push((name, self.nth(image, index)?.code));
                }
            }
        }
        Ok(found)
    }

    pub fn covers(&self, pc: u64) -> bool {
        self.module.text.contains(&pc)
    }

    /// The function with this place in the index.
    pub(super) fn nth(&self, image: &Image, index: u32) -> Result<Function> {
        let entries = image.array::<12>(self.module.functions + u64::from(index) * 8)?;
        let address = self.module.functions + u64::from(entries.u32_at(4));
        let record = image.array::<44>(address)?;
        let text = &self.module.text;
        let code = text.start + u64::from(entries.u32_at(0))..text.start + u64::from(entries.u32_at(8));
        if record.u32_at(0) != entries.u32_at(0) || code.start > code.end || code.end > text.end {
            return Err(Reason::Binary.because("the function table contradicts its index"));
        }
        // Go 1.20 put `startLine` ahead of the last four bytes.
        let tail: u8 = if self.module.format == Format::Go118 { 36 } else { 40 };
        Ok(Function {
            code,
            name: record.u32_at(4),
            frame_sizes: record.u32_at(16),
            files: record.u32_at(20),
            lines: record.u32_at(24),
            pcdata_count: record.u32_at(28),
            compilation_unit: record.u32_at(32),
            id: record[usize::from(tail)],
            funcdata_count: record[usize::from(tail) + 3].into(),
            trailer: address + u64::from(tail) + 4,
        })
    }

    pub fn containing(&self, image: &Image, pc: u64) -> Result<Option<Function>> {
        if !self.covers(pc) {
            return Ok(None);
        }
        let (mut low, mut high) = (0, self.count());
        while high - low > 1 {
            let middle = low.midpoint(high);
            let entry = image.u32(self.module.functions + u64::from(middle) * 8)?;
            if self.module.text.start + u64::from(entry) <= pc {
                low = middle;
            } else {
                high = middle;
            }
        }
        let function = self.nth(image, low)?;
        // Its end comes from the next entry of the index, which reading that function checks.
        if high < self.count() {
            self.nth(image, high)?;
        }
        if pc >= function.code.end {
            return Err(Reason::Binary.because("the function table is out of order"));
        }
        Ok((pc >= function.code.start).then_some(function))
    }

    pub fn name(&self, image: &Image, function: &Function) -> Result<Vec<u8>> {
        c_string(image, self.module.function_names + u64::from(function.name))
    }

    /// How far the stack pointer is below where it was on entry.
    pub fn frame_size(&self, image: &Image, function: &Function, pc: u64) -> Result<Option<u32>> {
        self.value_at(image, function, function.frame_sizes, pc)
    }

    /// The entry of the function that a `go f(x)` wrapper calls, where the compiler knew it.
    pub fn wrapped(&self, image: &Image, function: &Function) -> Result<Option<u64>> {
        let Some(address) = self.funcdata(image, function, FUNCDATA_WRAPPED)? else { return Ok(None) };
        Ok(Some(self.module.text.start + u64::from(image.u32(address)?)))
    }

    /// The frames at `pc`, innermost first. The last is `function` itself.
    pub fn calls(&self, image: &Image, function: &Function, mut pc: u64) -> Result<Vec<Call>> {
        let mut calls = Vec::new();
        if function.pcdata_count > PCDATA_INLINE_INDEX
            && let Some(tree) = self.funcdata(image, function, FUNCDATA_INLINE_TREE)?
        {
            let indexes = image.u32(function.trailer + u64::from(PCDATA_INLINE_INDEX) * 4)?;
            // The size of `runtime.inlinedCall`, and the offsets of its `funcID`, name and `parentPc`.
            let (size, id, name, parent) =
                if self.module.format == Format::Go118 { (20, 2, 12, 16) } else { (16, 0, 4, 8) };
            while let Some(index) = self.value_at(image, function, indexes, pc)? {
                let node = image.array::<20>(tree + u64::from(index) * size)?;
                calls.push(self.call(image, function, pc, node.u32_at(name), node[id])?);
                pc = function.code.start + u64::from(node.u32_at(parent));
                if calls.len() == MAX_INLINE_DEPTH {
                    break;
                }
            }
        }
        calls.push(self.call(image, function, pc, function.name, function.id)?);
        Ok(calls)
    }

    fn call(&self, image: &Image, function: &Function, pc: u64, name: u32, id: u8) -> Result<Call> {
        let mut file = Vec::new();
        if let Some(number) = self.value_at(image, function, function.files, pc)? {
            let index = u64::from(function.compilation_unit) + u64::from(number);
            let offset = image.u32(self.module.compilation_units + index * 4)?;
            if offset != u32::MAX {
                file = c_string(image, self.module.file_names + u64::from(offset))?;
            }
        }
        Ok(Call {
            function: c_string(image, self.module.function_names + u64::from(name))?,
            file,
            line: self.value_at(image, function, function.lines, pc)?.unwrap_or(0),
            is_wrapper: Some(id) == self.wrapper_id,
        })
    }

    fn funcdata(&self, image: &Image, function: &Function, index: u32) -> Result<Option<u64>> {
        if index >= function.funcdata_count {
            return Ok(None);
        }
        let offset =
            image.u32(function.trailer + (u64::from(function.pcdata_count) + u64::from(index)) * 4)?;
        Ok((offset != u32::MAX).then(|| self.module.function_data + u64::from(offset)))
    }

    /// Looks `pc` up in a table of varint pairs: a zigzag change of the value, which starts at -1, and the
    /// length of the code that it holds for. Negative values mean "none".
    fn value_at(&self, image: &Image, function: &Function, table: u32, pc: u64) -> Result<Option<u32>> {
        if table == 0 {
            return Ok(None);
        }
        let mut varints =
            Varints { image, next: self.module.pc_tables + u64::from(table), buffer: Vec::new().into_iter() };
        let (mut value, mut end) = (-1_i32, function.code.start);
        while end <= pc {
            let change = varints.read()?;
            if change == 0 && end != function.code.start {
                return Ok(None);
            }
            value = value.wrapping_add((change >> 1).cast_signed() ^ -(change & 1).cast_signed());
            end += u64::from(varints.read()?) * u64::from(self.module.quantum);
        }
        Ok(value.try_into().ok())
    }
}

fn c_string(image: &Image, address: u64) -> Result<Vec<u8>> {
    let mut bytes = image.up_to(address, MAX_NAME)?;
    bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(MAX_NAME));
    Ok(bytes)
}

struct Varints<'a> {
    image: &'a Image<'a>,
    next: u64,
    buffer: std::vec::IntoIter<u8>,
}

impl Varints<'_> {
    /// Most tables are shorter.
    const CHUNK: usize = 256;

    fn read(&mut self) -> Result<u32> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            if self.buffer.len() == 0 {
                self.buffer = self.image.up_to(self.next, Self::CHUNK)?.into_iter();
                self.next += self.buffer.len() as u64;
            }
            let byte = self.buffer.next().unwrap_or_default();
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Reason::Binary.because("a number in the function table does not end"))
    }
}
