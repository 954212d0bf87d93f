//! Reads V8's objects. An address here is that of the object, without the 1 that marks a pointer to it.

use kleak_common::node::v8;
use kleak_core::{
    code::{Reason, Result},
    text::plain,
};

use crate::symbols::{Memory, at_most};

/// Strings have the types below this. The low three bits tell where the characters are, and the fourth their width.
const FIRST_OTHER_TYPE: u16 = 128;
const IN_ONE_PIECE: u16 = 0;
const JOINED: u16 = 1;
const EXTERNAL: u16 = 2;
const SLICED: u16 = 3;
const FORWARDED: u16 = 5;
const ONE_BYTE: u16 = 8;
/// An external string of this sort does not hold the address of its characters.
const UNCACHED: u16 = 16;
const STRING_LENGTH: u16 = 12;
/// The two members that follow a string's length.
const FIRST: u16 = 16;
const SECOND: u16 = 24;

/// Longer names are cut.
const MAX_NAME: u32 = 512;
/// A path is joined from a few strings.
const MAX_PIECES: u32 = 64;
const CHUNK: u32 = 32 << 10;

pub struct Heap<'a, M>(pub &'a M);

impl<M: Memory> Heap<'_, M> {
    /// The object that a member points to. `None` if it holds a small integer.
    pub fn object(&self, of: u64, offset: u16) -> Result<Option<u64>> {
        let pointer: u64 = self.0.member(of, offset)?;
        Ok((pointer & 1 == 1).then(|| pointer - 1))
    }

    /// The object that a member points to, if its type `is_wanted`.
    pub fn typed(&self, of: u64, offset: u16, is_wanted: impl Fn(u16) -> bool) -> Result<Option<u64>> {
        let Some(object) = self.object(of, offset)? else { return Ok(None) };
        Ok(is_wanted(self.type_of(object)?).then_some(object))
    }

    pub fn string(&self, of: u64, offset: u16) -> Result<Option<u64>> {
        self.typed(of, offset, |it| it < FIRST_OTHER_TYPE)
    }

    /// A small integer lies in the upper half of its word.
    pub fn integer(&self, of: u64, offset: u16) -> Result<u32> {
        self.0.member(of.wrapping_add(4), offset)
    }

    pub fn type_of(&self, object: u64) -> Result<u16> {
        // An object that the collector has moved has its new address here, unmarked.
        let map =
            self.object(object, v8::MAP)?.ok_or_else(|| Reason::Memory.because("an object has moved"))?;
        self.0.member(map, v8::MAP_TYPE)
    }

    pub fn length(&self, string: u64) -> Result<u32> {
        self.0.member(string, STRING_LENGTH)
    }

    /// The text of a member, or an empty string if the member is not a string.
    pub fn name(&self, of: u64, offset: u16) -> Result<String> {
        let mut units = Vec::new();
        if let Some(string) = self.string(of, offset)? {
            self.read(string, self.length(string)?.min(MAX_NAME), |unit| units.push(unit))?;
        }
        Ok(plain(String::from_utf16_lossy(&units).as_bytes()))
    }

    /// Shows `visit` the first `count` UTF-16 units of a string.
    pub fn read(&self, string: u64, count: u32, mut visit: impl FnMut(u16)) -> Result<()> {
        let broken = || Reason::Memory.because("a string is not laid out as V8 does it");
        let part = |of, offset| self.string(of, offset)?.ok_or_else(broken);
        let mut pieces = vec![(string, 0_u32, count)];
        for _ in 0..MAX_PIECES {
            let Some((string, start, count)) = pieces.pop() else { return Ok(()) };
            let of_type = self.type_of(string)?;
            let data = match of_type & 7 {
                IN_ONE_PIECE => string.wrapping_add(v8::STRING_DATA.into()),
                EXTERNAL if of_type & UNCACHED == 0 => self.0.member(string, SECOND)?,
                JOINED => {
                    let first = part(string, FIRST)?;
                    let length = self.length(first)?;
                    let in_first = length.saturating_sub(start).min(count);
                    pieces.push((part(string, SECOND)?, start.saturating_sub(length), count - in_first));
                    pieces.push((first, start, in_first));
                    continue;
                }
                SLICED | FORWARDED => {
                    let skipped = if of_type & 7 == SLICED { self.integer(string, SECOND)? } else { 0 };
                    pieces.push((part(string, FIRST)?, start.saturating_add(skipped), count));
                    continue;
                }
                _ => return Err(broken()),
            };
            let width = if of_type & ONE_BYTE == 0 { 2 } else { 1 };
            for done in (0..count).step_by(CHUNK as usize) {
                let address = data.wrapping_add((u64::from(start) + u64::from(done)) * width as u64);
                let bytes = self.0.bytes(address, at_most((count - done).into(), CHUNK as usize) * width)?;
                for unit in bytes.chunks(width) {
                    visit(u16::from_le_bytes([unit[0], unit.get(1).copied().unwrap_or(0)]));
                }
            }
        }
        Err(broken())
    }
}
