//! The symbols that an executable or a shared library exports. Stripping leaves those.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    os::unix::ffi::OsStrExt,
};

use kleak_core::code::{Reason, Result};
use object::{
    Endianness, ReadCache,
    elf::{FileHeader64, SHT_DYNSYM, Sym64},
    read::elf::{FileHeader, SectionHeader, Sym},
};
use procfs::{
    FromBufRead,
    process::{MMapPath, MemoryMaps},
};

use super::{
    elf::Elf,
    run::{Run, unless_gone},
};

/// An interpreter has under 2,000 symbols, and a large program that embeds it some tens of thousands.
const MAX_TABLE_BYTES: u64 = 8 << 20;
/// Linkers write about thirty.
const MAX_SECTIONS: u16 = 256;
/// The kernel adds this to the path of a mapped file that has been deleted or replaced.
const DELETED: &[u8] = b" (deleted)";

/// The default exports nothing.
#[derive(Default)]
pub struct DynamicSymbols {
    /// For each symbol that the file defines: where its name begins, and its address as loaded.
    symbols: Vec<(u32, u64)>,
    names: Vec<u8>,
}

impl DynamicSymbols {
    /// The symbols of a process's executable. A static one has none.
    pub fn of_executable(run: &Run, file: &File) -> Self {
        Self::parse(file, |elf| elf.bias(run.code_start)).unwrap_or_default()
    }

    /// The symbols of the first loaded library whose file name is wanted.
    pub fn of_library(run: &Run, is_wanted: fn(&[u8]) -> bool) -> Result<Option<Self>> {
        let maps = File::open(format!("/proc/{}/maps", run.process.pid));
        let Some(maps) = unless_gone(maps, run.process, "open its memory map")? else { return Ok(None) };
        let lines = BufReader::new(maps).split(b'\n').map_while(std::io::Result::ok);
        let lines = lines.filter(|line| {
            let line = line.strip_suffix(DELETED).unwrap_or(line);
            line.rsplit(|byte| *byte == b'/').next().is_some_and(is_wanted)
        });
        let mut mappings = lines.filter_map(|line| MemoryMaps::from_buf_read(&line[..]).ok()?.0.pop());
        // V8 maps a part of its library a second time, at a lower address.
        let mapping = mappings.find(|mapping| mapping.offset == 0);
        let Some((start, MMapPath::Path(path))) = mapping.map(|it| (it.address.0, it.pathname)) else {
            return Ok(None);
        };
        // A file that has taken its place is another build, whose symbols would give wrong addresses.
        if path.as_os_str().as_bytes().ends_with(DELETED) {
            return Err(Reason::Binary.because(
                "the library of its runtime was replaced or deleted after the process started; restart the process",
            ));
        }
        let file = run
            .root()
            .open(&path)
            .map_err(|error| Reason::Binary.io("open the library of its runtime", &error))?;
        let bias = |elf: &Elf| start.wrapping_sub(elf.segments.first().map_or(0, |it| it.addresses.start));
        let symbols = Self::parse(&file, bias);
        symbols.map(Some).ok_or_else(|| Reason::Binary.because("the library of its runtime has no symbols"))
    }

    /// `bias` tells what the loader has added to the file's addresses.
    fn parse(file: &File, bias: impl FnOnce(&Elf) -> u64) -> Option<Self> {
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
        let symbols = table.data_as_array::<Sym64<Endianness>, _>(endian, &cache).ok()?;
        let defined = symbols.iter().filter(|symbol| !symbol.is_undefined(endian));
        Some(Self {
            symbols: defined.map(|it| (it.st_name(endian), it.st_value(endian).wrapping_add(bias))).collect(),
            names: names.data(endian, &cache).ok()?.to_vec(),
        })
    }

    /// The address of a symbol in the process.
    pub fn address(&self, name: &str) -> Option<u64> {
        let is_it = |(start, _): &&(u32, u64)| {
            let rest = self.names.get(*start as usize..).and_then(|text| text.strip_prefix(name.as_bytes()));
            rest.is_some_and(|rest| rest.first() == Some(&0))
        };
        self.symbols.iter().find(is_it).map(|(_, address)| *address)
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, fs, os::unix::fs::FileExt, process::Command};

    use proptest::prelude::*;
    use xtask::{lab::Program, shell::Run as _};

    use super::*;
    use crate::symbols::damage::{hostile_word, runner};

    #[test]
    fn a_library_that_was_deleted_or_replaced_is_refused_with_that_reason() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("libjvm.so");
        // A program is mapped just as a library is. `cp` writes it, since it could not be run while a child of
        // another test had inherited our descriptor for writing.
        let install = || Command::new("cp").arg("/bin/sh").arg(&path).run().unwrap();
        install();
        let mut program = Program::start(Command::new(&path).args(["-c", "echo ready; read line"])).unwrap();
        program.ready().unwrap();
        let stat = procfs::process::Process::new(program.pid().cast_signed()).unwrap().stat().unwrap();
        let run = Run::of(crate::snapshot::process_id(&stat)).unwrap();
        let find = || DynamicSymbols::of_library(&run, |name| name == b"libjvm.so").map(|it| it.is_some());
        assert_eq!(find(), Ok(true));

        fs::remove_file(&path).unwrap();
        let refusal = find().unwrap_err();
        assert!(refusal.detail.contains("was replaced or deleted"), "{refusal}");
        install();
        assert_eq!(find(), Err(refusal));
    }

    #[test]
    fn a_damaged_executable_is_read_or_passed_over() {
        let (bytes, copy) = (fs::read("/usr/bin/python3").unwrap(), tempfile::tempfile().unwrap());
        copy.write_all_at(&bytes, 0).unwrap();
        let runtime = || DynamicSymbols::parse(&copy, |_| 0)?.address("_PyRuntime");
        assert!(runtime().is_some());
        // The headers of the file and its segments lie at its start, and those of its sections at its end.
        let (places, refusals) =
            (prop_oneof![0..64_usize, 0..1000_usize, bytes.len() - 2048..bytes.len() - 8], Cell::new(0));
        let outcome = runner(500).run(&prop::collection::vec((places, hostile_word()), 1..4), |damage| {
            for (at, word) in &damage {
                copy.write_all_at(&word.to_le_bytes(), (at & !3) as u64).unwrap();
            }
            refusals.set(refusals.get() + u32::from(runtime().is_none()));
            for (at, _) in &damage {
                copy.write_all_at(&bytes[at & !3..][..8], (at & !3) as u64).unwrap();
            }
            Ok(())
        });
        outcome.unwrap();
        assert!(refusals.get() > 50, "the damage misses what matters: {} refusals", refusals.get());
    }
}
