//! Finds the addresses that machine code refers to. That is how variables are found without a symbol table.
//!
//! This is no disassembler, so a stray address may be among the results: callers check what they find there.

use crate::symbols::{Architecture, Fields};

/// In the order of the instructions.
pub fn references(architecture: Architecture, code: &[u8], start: u64) -> Vec<u64> {
    match architecture {
        Architecture::X86_64 => x86_64(code, start),
        Architecture::Arm64 => arm64(code, start),
    }
}

/// 64-bit `cmp`, `mov` and `lea` with an operand relative to the next instruction.
fn x86_64(code: &[u8], start: u64) -> Vec<u64> {
    let instructions = code.windows(7).zip(start + 7..).filter(|(bytes, _)| {
        let (prefix, opcode, operands) = (bytes[0], bytes[1], bytes[2]);
        prefix & 0xfb == 0x48 && matches!(opcode, 0x39 | 0x3b | 0x89 | 0x8b | 0x8d) && operands & 0xc7 == 0x05
    });
    instructions.map(|(bytes, next)| next.wrapping_add_signed(bytes.u32_at(3).cast_signed().into())).collect()
}

/// `adrp`, which loads a page's address, and then an `add` or a 64-bit `ldr` or `str` on that register.
fn arm64(code: &[u8], start: u64) -> Vec<u64> {
    let pairs = code.windows(8).zip(start..).step_by(4).filter_map(|(bytes, pc)| {
        let (first, second) = (bytes.u32_at(0), bytes.u32_at(4));
        if first & 0x9f00_0000 != 0x9000_0000 || first & 31 != (second >> 5) & 31 {
            return None;
        }
        let scale = match second & 0xffc0_0000 {
            0x9100_0000 => 1,
            0xf940_0000 | 0xf900_0000 => 8,
            _ => return None,
        };
        // 21 signed bits: the high 19 from bit 5, the low two from bit 29.
        let pages = ((first << 8).cast_signed() >> 13 << 2) | ((first >> 29) & 3).cast_signed();
        let offset = (i64::from(pages) << 12) + i64::from((second >> 10) & 0xfff) * scale;
        Some((pc & !0xfff).wrapping_add_signed(offset))
    });
    pairs.collect()
}
