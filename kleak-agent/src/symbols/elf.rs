//! The program headers: what the kernel loads where.

use std::{fs::File, ops::Range};

use object::{
    Endianness, ReadCache,
    elf::{self, FileHeader32, FileHeader64},
    read::elf::{Dyn, FileHeader, ProgramHeader},
};

/// Linkers write about a dozen.
const MAX_PROGRAM_HEADERS: u16 = 64;
/// The dynamic section has some tens of 16-byte entries.
const MAX_DYNAMIC_BYTES: u64 = 64 << 10;
/// Beyond any user address. Refusing larger numbers here keeps sums of them from overflowing.
pub const ADDRESS_LIMIT: u64 = 1 << 57;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Arm64,
}

/// The part of a loaded segment that comes from the file.
#[derive(Clone, Debug)]
pub struct Segment {
    pub addresses: Range<u64>,
    pub offset: u64,
}

#[derive(Debug, Default)]
pub struct Elf {
    pub architecture: Option<Architecture>,
    pub segments: Vec<Segment>,
    /// Initialised variables: what stays writable after relocation.
    pub data: Vec<Range<u64>>,
    /// The lowest executable address, which `/proc/PID/stat` gives as loaded.
    pub code_start: u64,
    /// The address and number of the relative relocations.
    pub relocations: (u64, u64),
}

impl Elf {
    /// `None` for anything but a loadable ELF file.
    pub fn parse(file: &File) -> Option<Self> {
        Self::parse_as::<FileHeader64<Endianness>>(file)
            .or_else(|| Self::parse_as::<FileHeader32<Endianness>>(file))
    }

    /// What the loader has added to this file's addresses, in a process whose code starts at `loaded_code_start`.
    pub fn bias(&self, loaded_code_start: u64) -> u64 {
        loaded_code_start.wrapping_sub(self.code_start)
    }

    fn parse_as<Header: FileHeader<Endian = Endianness>>(file: &File) -> Option<Self> {
        let cache = ReadCache::new(file);
        let header = Header::parse(&cache).ok()?;
        let endian = header.endian().ok()?;
        if header.e_phnum(endian) > MAX_PROGRAM_HEADERS {
            return None;
        }
        let architecture = match header.e_machine(endian) {
            _ if !header.is_type_64() || !header.is_little_endian() => None,
            elf::EM_X86_64 => Some(Architecture::X86_64),
            elf::EM_AARCH64 => Some(Architecture::Arm64),
            _ => None,
        };
        let mut parsed = Self { architecture, code_start: ADDRESS_LIMIT, ..Self::default() };
        let mut read_only = 0..0;
        for segment in header.program_headers(endian, &cache).ok()? {
            let (offset, size) = segment.file_range(endian);
            let start: u64 = segment.p_vaddr(endian).into();
            if offset.max(size).max(start) >= ADDRESS_LIMIT {
                return None;
            }
            match segment.p_type(endian) {
                elf::PT_LOAD => {
                    parsed.segments.push(Segment { addresses: start..start + size, offset });
                    if segment.p_flags(endian) & elf::PF_W != 0 {
                        parsed.data.push(start..start + size);
                    }
                    if segment.p_flags(endian) & elf::PF_X != 0 {
                        parsed.code_start = parsed.code_start.min(start);
                    }
                }
                elf::PT_GNU_RELRO => read_only = start..start + size,
                elf::PT_DYNAMIC if size <= MAX_DYNAMIC_BYTES => {
                    let entries = segment.dynamic(endian, &cache).ok().flatten().unwrap_or_default();
                    let value = |tag| {
                        let entry = entries.iter().find(|entry| entry.tag(endian) == tag);
                        entry.map_or(0, |entry| entry.d_val(endian).into() % ADDRESS_LIMIT)
                    };
                    parsed.relocations = (value(elf::DT_RELA), value(elf::DT_RELACOUNT));
                }
                _ => {}
            }
        }
        for range in parsed.data.iter_mut().filter(|range| read_only.contains(&range.start)) {
            range.start = read_only.end.min(range.end);
        }
        Some(parsed)
    }
}
