//! The class, name, source file and lines of a method.

use kleak_core::{
    code::{Frame, Reason, Result},
    text::plain,
};

use super::{numbers::Numbers, structures::Structures};
use crate::symbols::{Memory, at_most};

/// Longer names are cut.
const MAX_NAME_BYTES: usize = 512;
/// A method has at most 64 KiB of bytecode, and a line takes about a byte.
const MAX_TABLE_BYTES: usize = 64 << 10;
/// Among the flags of a method's constant part.
const HAS_LINES: u8 = 1;

/// A `Method` points to its `ConstMethod`, whose names are indexes into the `ConstantPool` of its class.
pub struct MethodLayout {
    release: u32,
    method_constant: u16,
    constant_pool: u16,
    constant_name: u16,
    constant_flags: u16,
    /// The length of the bytecode, which follows the structure. The table of lines follows that.
    constant_code_bytes: u16,
    constant_size: u16,
    /// The length of all three together.
    constant_words: u16,
    pool_class: u16,
    pool_source: u16,
    /// Its entries follow the structure.
    pool_size: u16,
    class_name: u16,
    symbol_length: u16,
    symbol_text: u16,
}

impl MethodLayout {
    pub fn new(structures: &Structures, release: u32) -> Result<Self> {
        let flags = if release >= 21 { "ConstMethod::_flags._flags" } else { "ConstMethod::_flags" };
        Ok(Self {
            release,
            method_constant: structures.offset("Method::_constMethod")?,
            constant_pool: structures.offset("ConstMethod::_constants")?,
            constant_name: structures.offset("ConstMethod::_name_index")?,
            constant_flags: structures.offset(flags)?,
            constant_code_bytes: structures.offset("ConstMethod::_code_size")?,
            constant_size: structures.size("ConstMethod")?,
            constant_words: structures.offset("ConstMethod::_constMethod_size")?,
            pool_class: structures.offset("ConstantPool::_pool_holder")?,
            pool_source: structures.offset("ConstantPool::_source_file_name_index")?,
            pool_size: structures.size("ConstantPool")?,
            class_name: structures.offset("Klass::_name")?,
            symbol_length: structures.offset("Symbol::_length")?,
            symbol_text: structures.offset("Symbol::_body")?,
        })
    }

    /// The method at this index of its bytecode. The line is 0 where it has none, as in native and generated methods.
    pub fn frame(&self, memory: &impl Memory, method: u64, index: u32) -> Result<Frame> {
        let constant = memory.member(method, self.method_constant)?;
        let pool: u64 = memory.member(constant, self.constant_pool)?;
        let entry = |index: u16| {
            self.symbol(memory, memory.member(pool.wrapping_add(u64::from(index) * 8), self.pool_size)?)
        };
        let class =
            self.symbol(memory, memory.member(memory.member(pool, self.pool_class)?, self.class_name)?)?;
        let name = entry(memory.member(constant, self.constant_name)?)?;
        // A class knows only the name of its file. By convention, the file lies in the folder of the package.
        let file = match memory.member(pool, self.pool_source)? {
            0 => String::new(),
            source => format!("{}{}", class.trim_end_matches(|it| it != '/'), entry(source)?),
        };
        Ok(Frame {
            function: format!("{}.{name}", class.replace('/', ".")).into(),
            file: file.into(),
            line: self.line(memory, constant, index)?,
        })
    }

    fn line(&self, memory: &impl Memory, constant: u64, index: u32) -> Result<u32> {
        if memory.member::<u8>(constant, self.constant_flags)? & HAS_LINES == 0 {
            return Ok(0);
        }
        let code_bytes: u16 = memory.member(constant, self.constant_code_bytes)?;
        let start = u64::from(self.constant_size) + u64::from(code_bytes);
        let end = u64::from(memory.member::<u32>(constant, self.constant_words)?) * 8;
        let table = memory
            .bytes(constant.wrapping_add(start), at_most(end.saturating_sub(start), MAX_TABLE_BYTES))?;
        line(Numbers::new(&table, self.release), index)
            .filter(|_| index < code_bytes.into())
            .ok_or_else(|| Reason::Memory.because("a frame lies outside its method"))
    }

    fn symbol(&self, memory: &impl Memory, address: u64) -> Result<String> {
        let length = usize::from(memory.member::<u16>(address, self.symbol_length)?).min(MAX_NAME_BYTES);
        Ok(plain(&memory.bytes(address.wrapping_add(self.symbol_text.into()), length)?))
    }
}

/// The line of the bytecode at `index`. Each entry of the table is a step in the bytecode and a step in the lines.
/// Entries need not be in order, so the one wanted is the one that starts closest before `index`, or at it.
fn line(mut table: Numbers, index: u32) -> Option<u32> {
    let (mut start, mut line, mut best) = (0_u32, 0_u32, (0, 0));
    loop {
        let (bytes, lines) = match table.byte()? {
            0 => return Some(best.1),
            u8::MAX => (table.signed()?, table.signed()?),
            both => (i32::from(both >> 3), i32::from(both & 7)),
        };
        (start, line) = (start.wrapping_add_signed(bytes), line.wrapping_add_signed(lines));
        if (best.0..=index).contains(&start) {
            best = (start, line);
        }
    }
}
