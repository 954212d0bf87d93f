//! Little-endian fields of a record that has been read whole.

/// Offsets are constants, or have been checked against the record's size.
pub trait Fields {
    fn u32_at(&self, offset: usize) -> u32;
    fn u64_at(&self, offset: usize) -> u64;

    /// The pointer-sized field with this index.
    fn word(&self, index: usize) -> u64 {
        self.u64_at(index * 8)
    }
}

impl Fields for [u8] {
    fn u32_at(&self, offset: usize) -> u32 {
        u32::from_le_bytes(*self[offset..].first_chunk().expect("the field lies inside its record"))
    }

    fn u64_at(&self, offset: usize) -> u64 {
        u64::from_le_bytes(*self[offset..].first_chunk().expect("the field lies inside its record"))
    }
}

/// `length`, but no more than `limit`.
pub fn at_most(length: u64, limit: usize) -> usize {
    usize::try_from(length).map_or(limit, |length| length.min(limit))
}
