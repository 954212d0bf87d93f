//! V8's table from a place in a function's bytecode to a place in its script.

/// The index in the script of the expression that the bytecode at `offset` belongs to.
///
/// Each entry is two differences from the one before: in the bytecode, which begins at -1 and is written as a negative
/// number for an expression, and in the script.
pub fn position(table: &[u8], offset: i64) -> Option<u32> {
    let (mut bytes, mut code, mut source, mut found) = (table.iter(), -1_i64, 0_i64, None);
    while let (Some(code_step), Some(source_step)) = (number(&mut bytes), number(&mut bytes)) {
        code = code.saturating_add(if code_step < 0 { !code_step } else { code_step });
        source = source.wrapping_add(source_step);
        if code > offset {
            break;
        }
        found = Some(source);
    }
    // Above a flag, 30 bits hold the index plus one.
    u32::try_from(found? >> 1 & 0x3fff_ffff).ok()?.checked_sub(1)
}

/// Seven bits to a byte, lowest first, with the sign in the lowest bit.
fn number<'a>(bytes: &mut impl Iterator<Item = &'a u8>) -> Option<i64> {
    let mut bits = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = bytes.next()?;
        bits |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some((bits >> 1).cast_signed() ^ -(bits & 1).cast_signed());
        }
    }
    None
}
