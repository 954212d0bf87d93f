//! The three formats of a code object's table of lines, by the release that introduced each.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Pairs of how far the next change lies, and the change.
    Python39,
    /// Pairs of the length of a stretch, and the change at its start.
    Python310,
    /// An entry of its own length for every few instructions, with their columns too.
    Python311,
}

/// In 3.10, the change that marks instructions with no line.
const NO_LINE: i8 = i8::MIN;

/// From 3.11, the forms of an entry, as in `_PyCodeLocationInfoKind`. Those below these stay on the same line.
mod form {
    /// The line goes up by 0, 1 or 2.
    pub const ONE_LINE_0: u8 = 10;
    pub const ONE_LINE_2: u8 = 12;
    /// In these two the change follows, as a signed number.
    pub const NO_COLUMNS: u8 = 13;
    pub const LONG: u8 = 14;
    /// The instructions have no line.
    pub const NONE: u8 = 15;
}

/// The line of the instruction at this `offset`, in bytes. `None` if it has none.
pub fn line(format: Format, table: &[u8], first: u32, offset: u64) -> Option<u32> {
    let (mut line, mut end) = (i64::from(first), 0);
    let pairs = table.as_chunks().0.iter().map(|[length, change]| (u64::from(*length), change.cast_signed()));
    match format {
        Format::Python39 => {
            for (distance, change) in pairs {
                end += distance;
                if end > offset {
                    break;
                }
                line += i64::from(change);
            }
            return line.try_into().ok();
        }
        Format::Python310 => {
            for (length, change) in pairs {
                (line, end) = (line + if change == NO_LINE { 0 } else { change.into() }, end + length);
                if end > offset {
                    return line.try_into().ok().filter(|_| change != NO_LINE);
                }
            }
        }
        Format::Python311 => {
            // Only the first byte of an entry has its top bit set.
            for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                let (head, rest) = entry.split_first()?;
                // Below that bit come four for the form, and three for the number of instructions less one.
                let form = head >> 3 & 15;
                line += match form {
                    form::ONE_LINE_0..=form::ONE_LINE_2 => i64::from(form - form::ONE_LINE_0),
                    form::NO_COLUMNS | form::LONG => signed_varint(rest),
                    _ => 0,
                };
                end += 2 * (u64::from(head & 7) + 1);
                if end > offset {
                    return line.try_into().ok().filter(|_| form != form::NONE);
                }
            }
        }
    }
    None
}

/// Six bits to a byte, lowest first, with the seventh set while more follow. The lowest bit of all is the sign.
fn signed_varint(bytes: &[u8]) -> i64 {
    let length = 1 + bytes.iter().take_while(|byte| *byte & 0x40 != 0).count();
    let value =
        bytes.iter().take(length.min(6)).rev().fold(0, |value, byte| value << 6 | i64::from(byte & 0x3f));
    if value & 1 == 0 { value >> 1 } else { -(value >> 1) }
}
