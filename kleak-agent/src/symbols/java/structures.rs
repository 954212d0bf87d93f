//! The tables in which the JVM gives the offsets of members, the addresses of globals and the sizes of types.

use std::ffi::CStr;

use kleak_core::code::{Reason, Result};
use rustc_hash::FxHashMap;

use crate::symbols::{DynamicSymbols, Memory};

/// Each table has about 800.
const MAX_ENTRIES: u64 = 4096;
/// The names that kleak asks for are shorter.
const NAME_BYTES: usize = 64;

/// By `Type::_member`, or by the name of a type.
pub struct Structures(FxHashMap<String, u64>);

impl Structures {
    pub fn read(library: &DynamicSymbols, memory: &impl Memory) -> Result<Self> {
        let table = |name| {
            let address =
                library.address(name).ok_or_else(|| Reason::Binary.because("its JVM is not HotSpot"));
            memory.word(address?)
        };
        let name = |address| {
            let bytes = memory.bytes(address, NAME_BYTES)?;
            Ok(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned())
        };
        let mut known = FxHashMap::default();
        for [of_type, member, _, is_global, offset, address] in entries(memory, table("gHotSpotVMStructs")?)?
        {
            let value = if is_global & 1 == 0 { offset } else { address };
            known.insert(format!("{}::{}", name(of_type)?, name(member)?), value);
        }
        for [of_type, _, _, _, size] in entries(memory, table("gHotSpotVMTypes")?)? {
            known.insert(name(of_type)?, size);
        }
        Ok(Self(known))
    }

    /// The address of a global.
    pub fn address(&self, name: &str) -> Result<u64> {
        self.0
            .get(name)
            .copied()
            .ok_or_else(|| Reason::Binary.because(format!("its JVM does not describe {name}")))
    }

    /// The offset of a member in its structure.
    pub fn offset(&self, name: &str) -> Result<u16> {
        u16::try_from(self.address(name)?)
            .map_err(|_| Reason::Memory.because("its JVM publishes impossible offsets"))
    }

    /// The size of a type, in bytes.
    pub fn size(&self, name: &str) -> Result<u16> {
        self.offset(name)
    }
}

/// A table ends with an entry that has no name.
fn entries<const WORDS: usize>(memory: &impl Memory, table: u64) -> Result<Vec<[u64; WORDS]>> {
    let entries = (0..MAX_ENTRIES).map(|index| memory.value(table.wrapping_add(index * WORDS as u64 * 8)));
    entries.take_while(|entry: &Result<[u64; WORDS]>| !entry.as_ref().is_ok_and(|it| it[0] == 0)).collect()
}
