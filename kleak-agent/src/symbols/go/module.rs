//! `runtime.firstmoduledata`: the linker's directory of the runtime's tables.

use std::ops::Range;

use kleak_core::code::{Reason, Result};

use crate::symbols::{
    bytes::Fields,
    image::{Image, address},
};

/// The two formats of the function table, by the release that introduced them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Go118,
    Go120,
}

/// Where the tables start.
#[derive(Clone, Debug)]
pub struct Module {
    pub format: Format,
    /// The size of the shortest instruction, in which tables count the length of code.
    pub quantum: u8,
    pub function_count: u32,
    /// They end where the next table begins.
    pub function_names: u64,
    pub compilation_units: u64,
    pub file_names: u64,
    pub pc_tables: u64,
    /// An index sorted by entry point, followed by a record for each function.
    pub functions: u64,
    pub function_data: u64,
    pub text: Range<u64>,
    pub types: Range<u64>,
}

/// Recognises the record by its start: a pointer to the function table's header, then a slice of the names that
/// follow this header. Every table that it lists must then be where the header says.
pub fn find(image: &Image, release: u32) -> Result<Module> {
    let found = image.search_data(|address, start: &[u8; 32]| {
        let header_size = start.word(1).wrapping_sub(start.word(0));
        // The header takes 72 bytes, and the linker may pad it. The slice's length equals its capacity.
        let likely = (72..=128).contains(&header_size) && start.word(2) == start.word(3);
        if likely { read(image, address, release).ok().flatten() } else { None }
    })?;
    found.ok_or_else(|| Reason::Binary.because("no function table: it is packed, obfuscated or damaged"))
}

fn read(image: &Image, at: u64, release: u32) -> Result<Option<Module>> {
    let record = image.record::<{ 44 * 8 }>(at)?;
    let header = image.array::<72>(record.word(0))?;
    // Go 1.20 put two words for coverage counters ahead of `types`.
    let (format, types) = match header.u32_at(0) {
        0xffff_fff0 => (Format::Go118, 35),
        0xffff_fff1 => (Format::Go120, 37),
        _ => return Ok(None),
    };
    let agrees =
        |table: usize| record.word(1 + 3 * table) == record.word(0).wrapping_add(header.word(4 + table));
    if !(0..5).all(agrees) {
        return Ok(None);
    }
    let Ok(function_count) = u32::try_from(header.word(1)) else { return Ok(None) };
    // Go 1.27 added words after `types`, and kept the format's number.
    let (types_end, function_data) =
        if release < 27 { (types + 1, types + 3) } else { (types + 2, types + 6) };
    let pointer = |index| address(record.word(index));
    Ok(Some(Module {
        format,
        quantum: header[6],
        function_count,
        function_names: pointer(1)?,
        compilation_units: pointer(4)?,
        file_names: pointer(7)?,
        pc_tables: pointer(10)?,
        functions: pointer(13)?,
        // From `text`, which offsets count from, to `maxpc`.
        text: pointer(22)?..pointer(21)?,
        types: pointer(types)?..pointer(types_end)?,
        function_data: pointer(function_data)?,
    }))
}
