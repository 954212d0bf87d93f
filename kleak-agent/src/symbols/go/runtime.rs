//! The runtime's variables, found through the functions that use them.

use kleak_core::code::{Reason, Result};

use super::{code, functions::Functions};
use crate::symbols::{
    Architecture, Image,
    bytes::{Fields, at_most},
};

/// The linker puts the runtime first, after the few packages that it imports: under 3,000 functions in all.
const SEARCHED_FUNCTIONS: u32 = 10_000;
/// Several times the longest of the functions below.
const MAX_CODE: usize = 8 << 10;
/// A crafted file can give every function one of those names, and the lists are compared with each other.
const MAX_REFERENCES: usize = 8 << 10;
/// Go 1.26 has 47, none longer than 30 bytes.
const MAX_WAIT_REASONS: u64 = 64;
const MAX_WAIT_REASON_LENGTH: usize = 48;

/// The addresses of `runtime.allgptr` and `runtime.allglen`, which exist to be read without a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GoroutineList {
    pub pointer: u64,
    pub length: u64,
}

/// What a few functions refer to.
#[derive(Default)]
pub struct Runtime {
    /// `allgadd`, which appends to the list of goroutines.
    list_writer: Vec<u64>,
    /// `atomicAllG`, or `forEachGRace` with that inlined.
    list_readers: Vec<u64>,
    /// `malg`, which allocates a `g`.
    allocator: Vec<u64>,
    /// `waitReason.String`, and `goroutineheader` with that inlined.
    reason_printers: Vec<u64>,
}

impl Runtime {
    /// Also tells `functions` how this release marks wrappers.
    pub fn find(image: &Image, architecture: Architecture, functions: &mut Functions) -> Result<Self> {
        let mut runtime = Self::default();
        for index in 0..functions.count().min(SEARCHED_FUNCTIONS) {
            let function = functions.nth(image, index)?;
            let references = match &functions.name(image, &function)?[..] {
                b"runtime.allgadd" => &mut runtime.list_writer,
                b"runtime.atomicAllG" | b"runtime.forEachGRace" => &mut runtime.list_readers,
                b"runtime.malg" => &mut runtime.allocator,
                b"runtime.waitReason.String" | b"runtime.goroutineheader" => &mut runtime.reason_printers,
                // Every release marks it as a wrapper, to hide it from tracebacks.
                b"runtime.deferreturn" => {
                    functions.wrapper_id = Some(function.id);
                    continue;
                }
                // Assembly follows the Go code of its package.
                b"runtime.goexit" if runtime.is_complete() => break,
                _ => continue,
            };
            let size = at_most(function.code.end - function.code.start, MAX_CODE);
            if references.len() < MAX_REFERENCES {
                let bytes = image.up_to(function.code.start, size)?;
                references.extend(code::references(architecture, &bytes, function.code.start));
            }
        }
        Ok(runtime)
    }

    fn is_complete(&self) -> bool {
        [&self.list_writer, &self.list_readers, &self.allocator, &self.reason_printers]
            .iter()
            .all(|references| !references.is_empty())
    }

    /// Reader and writer share exactly two variables, and to be correct the reader must load the length first.
    pub fn goroutine_list(&self) -> Result<GoroutineList> {
        let mut shared = Vec::new();
        for &address in self.list_readers.iter().filter(|address| self.list_writer.contains(address)) {
            if !shared.contains(&address) {
                shared.push(address);
            }
        }
        match shared[..] {
            [length, pointer] => Ok(GoroutineList { pointer, length }),
            _ => Err(Reason::Binary.because("its code does not lead to the list of goroutines")),
        }
    }

    /// One of these describes `runtime.g`.
    pub fn allocated_types(&self) -> &[u64] {
        &self.allocator
    }

    /// `runtime.waitReasonStrings`, whose order changes between releases.
    pub fn wait_reasons(&self, image: &Image) -> Result<Vec<String>> {
        let tables = self.reason_printers.iter().map(|&table| {
            (0..MAX_WAIT_REASONS)
                .map_while(|index| wait_reason(image, table.checked_add(index * 16)?))
                .collect::<Vec<_>>()
        });
        let mut tables = tables.filter(|table| table.first().is_some_and(String::is_empty));
        tables
            .find(|table| table.iter().any(|reason| reason == "chan send"))
            .ok_or_else(|| Reason::Binary.because("its code does not lead to the names of wait reasons"))
    }
}

fn wait_reason(image: &Image, header: u64) -> Option<String> {
    let header = image.record::<16>(header).ok()?;
    match usize::try_from(header.word(1)).ok()? {
        0 => Some(String::new()),
        length @ ..=MAX_WAIT_REASON_LENGTH => {
            Some(kleak_core::text::plain(&image.up_to(header.word(0), length).ok()?))
        }
        _ => None,
    }
}
