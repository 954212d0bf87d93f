//! Finds the interpreter in a process, by the symbols that it exports for extension modules. Stripping leaves those.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use object::{
    Endianness, ReadCache,
    elf::{FileHeader64, SHT_DYNSYM, Sym64},
    read::elf::{FileHeader, SectionHeader, Sym},
};
use procfs::{
    FromBufRead,
    process::{MMapPath, MemoryMaps},
};

use crate::symbols::{Reason, Result, Run, elf::Elf, run::unless_gone};

/// The interpreter has under 2,000 symbols, and a large program that embeds it some tens of thousands.
const MAX_TABLE_BYTES: u64 = 8 << 20;
/// Linkers write about thirty.
const MAX_SECTIONS: u16 = 256;

/// Addresses, as loaded.
#[derive(Clone, Debug)]
pub struct Exports {
    pub runtime: u64,
    pub code_type: u64,
    pub string_type: u64,
    pub bytes_type: u64,
    pub none: u64,
    pub release: Release,
}

#[derive(Clone, Copy, Debug)]
pub enum Release {
    /// The minor one, where a function that was new in it tells.
    Known(u8),
    /// From 3.11, the address of `Py_Version`.
    At(u64),
}

/// In the executable, or else in `libpython`.
pub fn find(run: &Run) -> Result<Option<Exports>> {
    let Some((executable, _)) = run.open()? else { return Ok(None) };
    if let Some(exports) = exports(&executable, |elf| elf.bias(run.code_start)) {
        return Ok(Some(exports));
    }
    let Some(maps) = unless_gone(File::open(format!("/proc/{}/maps", run.process.pid)), run.process)? else {
        return Ok(None);
    };
    let mut lines = BufReader::new(maps).split(b'\n').map_while(std::io::Result::ok);
    let is_library = |line: &Vec<u8>| {
        line.windows(12).any(|part| part == b"/libpython3.") && !line.ends_with(b"/libpython3.so")
    };
    let mapping = lines.find(is_library).and_then(|line| MemoryMaps::from_buf_read(&line[..]).ok()?.0.pop());
    let Some((start, MMapPath::Path(path))) = mapping.map(|it| (it.address.0, it.pathname)) else {
        return Ok(None);
    };
    // The process may have put anything at that path, and opening a FIFO would wait.
    let path =
        Path::new(&format!("/proc/{}/root", run.process.pid)).join(path.strip_prefix("/").unwrap_or(&path));
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY | libc::O_NOFOLLOW)
        .open(path);
    let file = file.map_err(|error| Reason::Binary.io("open its libpython", &error))?;
    let exports =
        exports(&file, |elf| start.wrapping_sub(elf.segments.first().map_or(0, |it| it.addresses.start)));
    exports.map(Some).ok_or_else(|| Reason::Binary.because("its libpython lacks the interpreter's symbols"))
}

/// `bias` tells what the loader has added to the file's addresses.
pub fn exports(file: &File, bias: impl FnOnce(&Elf) -> u64) -> Option<Exports> {
    file.metadata().ok().filter(std::fs::Metadata::is_file)?;
    let (bias, cache) = (bias(&Elf::parse(file)?), ReadCache::new(file));
    let header = FileHeader64::<Endianness>::parse(&cache).ok()?;
    let endian =
        header.endian().ok().filter(|endian| (1..=MAX_SECTIONS).contains(&header.e_shnum(*endian)))?;
    let sections = header.section_headers(endian, &cache).ok()?;
    let table = sections.iter().find(|section| section.sh_type(endian) == SHT_DYNSYM)?;
    let names = sections.get(table.sh_link(endian) as usize)?;
    if table.sh_size(endian).max(names.sh_size(endian)) > MAX_TABLE_BYTES {
        return None;
    }
    let (symbols, names) =
        (table.data_as_array::<Sym64<Endianness>, _>(endian, &cache).ok()?, names.data(endian, &cache).ok()?);
    let address = |name: &str| {
        let is_it = |symbol: &&Sym64<Endianness>| {
            let rest = names
                .get(symbol.st_name(endian) as usize..)
                .and_then(|text| text.strip_prefix(name.as_bytes()));
            !symbol.is_undefined(endian) && rest.is_some_and(|rest| rest.first() == Some(&0))
        };
        Some(symbols.iter().find(is_it)?.st_value(endian).wrapping_add(bias))
    };
    let minor =
        [("Py_NewRef", 10), ("PyCMethod_New", 9)].into_iter().find(|(name, _)| address(name).is_some());
    Some(Exports {
        runtime: address("_PyRuntime")?,
        code_type: address("PyCode_Type")?,
        string_type: address("PyUnicode_Type")?,
        bytes_type: address("PyBytes_Type")?,
        none: address("_Py_NoneStruct")?,
        release: address("Py_Version")
            .map_or(Release::Known(minor.map_or(0, |(_, minor)| minor)), Release::At),
    })
}
