//! Reads an executable by address, a little at a time.

use std::{cell::Cell, fs::File, os::unix::fs::FileExt};

use kleak_core::code::{Reason, Result};

use super::{
    bytes::{Fields, at_most},
    elf::{ADDRESS_LIMIT, Elf},
};

/// What one image may read, which bounds every loop over a hostile file to about a second.
/// Naming every frame of kube-apiserver for the first time takes a sixteenth of it.
const BUDGET_BYTES: usize = 256 << 20;
/// A system call costs about as much as looking at this many bytes.
const BYTES_PER_CALL: usize = 512;
const SCAN_CHUNK: usize = 64 << 10;
/// `Elf64_Rela`: address, kind and addend.
const RELOCATION_SIZE: u64 = 24;

#[cfg(test)]
thread_local! {
    /// The offset and size of each read, so that tests can damage the bytes that matter.
    pub static READS: std::cell::RefCell<Vec<(u64, usize)>> = const { std::cell::RefCell::new(Vec::new()) };
}

/// An open executable, for the length of one reading.
pub struct Image<'a> {
    file: &'a File,
    elf: &'a Elf,
    budget: Cell<usize>,
}

impl<'a> Image<'a> {
    pub fn new(file: &'a File, elf: &'a Elf) -> Self {
        Self { file, elf, budget: Cell::new(BUDGET_BYTES) }
    }

    /// Up to `limit` bytes: fewer where the segment ends, but at least one.
    pub fn up_to(&self, address: u64, limit: usize) -> Result<Vec<u8>> {
        let budget = self.budget.get().checked_sub(limit + BYTES_PER_CALL);
        self.budget.set(budget.ok_or_else(|| Reason::TooLarge.because("its tables take too long to read"))?);
        let segment = self.elf.segments.iter().find(|segment| segment.addresses.contains(&address));
        let segment = segment.ok_or_else(|| Reason::Binary.because("a table points outside the file"))?;
        let mut bytes = vec![0; at_most(segment.addresses.end - address, limit)];
        let offset = segment.offset + (address - segment.addresses.start);
        #[cfg(test)]
        READS.with_borrow_mut(|reads| reads.push((offset, bytes.len())));
        self.file
            .read_exact_at(&mut bytes, offset)
            .map_err(|error| Reason::Binary.io("read the executable", &error))?;
        Ok(bytes)
    }

    pub fn array<const N: usize>(&self, address: u64) -> Result<[u8; N]> {
        self.up_to(address, N)?.try_into().map_err(|_| Reason::Binary.because("a record is cut short"))
    }

    pub fn u32(&self, address: u64) -> Result<u32> {
        self.array(address).map(u32::from_le_bytes)
    }

    /// A record that holds pointers.
    pub fn record<const N: usize>(&self, address: u64) -> Result<[u8; N]> {
        let mut record = self.array(address)?;
        self.relocate(address, &mut record)?;
        Ok(record)
    }

    /// The first result of `recognise` among the aligned `N`-byte windows on the initialised variables.
    pub fn search_data<const N: usize, T>(
        &self,
        mut recognise: impl FnMut(u64, &[u8; N]) -> Option<T>,
    ) -> Result<Option<T>> {
        for range in self.elf.data.iter().rev() {
            for start in (range.start.next_multiple_of(8)..range.end).step_by(SCAN_CHUNK) {
                let mut chunk = self.up_to(start, SCAN_CHUNK + N)?;
                self.relocate(start, &mut chunk)?;
                let mut offset = 0;
                while let Some(window) = chunk.get(offset..).and_then(<[u8]>::first_chunk) {
                    if let Some(found) = recognise(start + offset as u64, window) {
                        return Ok(Some(found));
                    }
                    offset += 8;
                }
            }
        }
        Ok(None)
    }

    /// Fills in the pointers that lld leaves as zero in a position-independent file. It sorts its relative
    /// relocations by address. Other linkers also store each value in place, so missing one does no harm.
    fn relocate(&self, start: u64, bytes: &mut [u8]) -> Result<()> {
        let (table, count) = self.elf.relocations;
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            if self.array::<8>(table + middle * RELOCATION_SIZE)?.word(0) < start {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        let candidates = (count - low).min(bytes.len() as u64 / 8);
        if candidates == 0 {
            return Ok(());
        }
        let entries =
            self.up_to(table + low * RELOCATION_SIZE, at_most(candidates * RELOCATION_SIZE, usize::MAX))?;
        for entry in entries.as_chunks::<24>().0 {
            let offset = at_most(entry.word(0).wrapping_sub(start), bytes.len());
            let Some(pointer) = bytes[offset..].first_chunk_mut::<8>() else { break };
            pointer.copy_from_slice(&entry[16..]);
        }
        Ok(())
    }
}

/// A pointer or offset from the file, once it is small enough to calculate with.
pub fn address(value: u64) -> Result<u64> {
    if value < ADDRESS_LIMIT { Ok(value) } else { Err(Reason::Binary.because("an address is out of range")) }
}
