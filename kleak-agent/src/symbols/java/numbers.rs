//! The JVM's packed numbers, in which it keeps the lines of a method and the scopes of compiled code.

/// A byte below this is a number's last. Each further byte counts 64 times as much as the one before.
const LAST_BELOW: u8 = 192;
const MAX_BYTES: u32 = 5;

pub struct Numbers<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// From Java 21 no byte of a number is zero, so each is one more than its value.
    least: u8,
}

impl<'a> Numbers<'a> {
    pub fn new(bytes: &'a [u8], release: u32) -> Self {
        Self { bytes: bytes.iter(), least: (release >= 21).into() }
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.next().copied()
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0_u32;
        for index in 0..MAX_BYTES {
            let byte = self.byte()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.least)?) << (6 * index));
            if byte < LAST_BELOW {
                break;
            }
        }
        Some(sum)
    }

    /// Its lowest bit is the sign.
    pub fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|it| (it >> 1).cast_signed() ^ -(it & 1).cast_signed())
    }
}
