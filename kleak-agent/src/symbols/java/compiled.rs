//! Which methods a call in compiled code stands for. The compiler records them so that it can deoptimise that code.

use bytemuck::Pod;
use kleak_common::java::{JavaLayout, Peek};
use kleak_core::code::{Reason, Result, Unsupported};

use super::{numbers::Numbers, structures::Structures};
use crate::symbols::{Fields, Memory, at_most};

/// A `PcDesc` begins with the offset of a call's return address, and with that of its innermost scope.
const RECORD_BYTES: usize = 16;
/// Far more than the largest method has.
const MAX_RECORDS: usize = 1 << 16;
/// The compilers inline 15 deep, and more through method handles.
const MAX_SCOPES: usize = 64;
/// A scope begins with three numbers: its caller's offset, its method's index, and its place in the bytecode.
const SCOPE_BYTES: usize = 15;

/// How a blob points to one of its parts: from itself or from one of its pointers, plus perhaps one of its offsets.
#[derive(Clone, Copy)]
struct Part {
    pointer: Option<u16>,
    offset: Option<u16>,
}

impl Part {
    fn of(self, memory: &impl Memory, blob: u64) -> Result<u64> {
        let base = self.pointer.map_or(Ok(blob), |at| memory.member(blob, at))?;
        Ok(base.wrapping_add(self.offset.map_or(Ok(0), |at| memory.member::<u32>(blob, at))?.into()))
    }
}

pub struct BlobLayout {
    release: u32,
    name: u16,
    method: u16,
    code: Part,
    records: [Part; 2],
    scopes: Part,
    methods: Part,
}

impl BlobLayout {
    pub fn new(structures: &Structures, release: u32) -> Result<Self> {
        let part = |pointer: &str, offset: &str| {
            let of = |name: &str| (!name.is_empty()).then(|| structures.offset(name)).transpose();
            Ok(Part { pointer: of(pointer)?, offset: of(offset)? })
        };
        let name = structures.offset("CodeBlob::_name")?;
        if release >= 25 {
            let scopes = part("nmethod::_immutable_data", "nmethod::_scopes_data_offset")?;
            return Ok(Self {
                release,
                name,
                method: structures.offset("nmethod::_method")?,
                code: part("", "CodeBlob::_code_offset")?,
                records: [part("nmethod::_immutable_data", "nmethod::_scopes_pcs_offset")?, scopes],
                scopes,
                methods: part("CodeBlob::_mutable_data", "CodeBlob::_relocation_size")?,
            });
        }
        Ok(Self {
            release,
            name,
            method: structures.offset("CompiledMethod::_method")?,
            code: part("CodeBlob::_code_begin", "")?,
            records: [part("", "nmethod::_scopes_pcs_offset")?, part("", "nmethod::_dependencies_offset")?],
            scopes: part("CompiledMethod::_scopes_data_begin", "")?,
            methods: part("", "nmethod::_metadata_offset")?,
        })
    }

    /// Each method at a compiled place with the index into its bytecode, innermost first. A stub has none.
    pub fn scopes(
        &self,
        memory: &impl Memory,
        layout: &JavaLayout,
        pc: u32,
        compile_id: u32,
    ) -> Result<Vec<(u64, u32)>> {
        // The code cache is no larger than 2 GiB, so only one address in it has this low half.
        let lowest =
            layout.heaps.iter().map(|heap| heap.start).filter(|start| *start != 0).min().unwrap_or(0);
        let pc = lowest.wrapping_add(u64::from(pc).wrapping_sub(lowest) & u64::from(u32::MAX));
        let blob = layout.blob(&OrZero(memory), pc).ok_or_else(freed)?;
        // The id must be the one that was captured, apart from its top bit, which `JavaPlace` drops.
        // A stub has another value at that offset, but that value does not change either.
        if (memory.member::<u32>(blob, layout.blob_compile_id)? ^ compile_id) << 1 != 0 {
            return Err(freed());
        }
        match &memory.value::<[u8; 8]>(memory.member(blob, self.name)?)? {
            b"nmethod\0" => self.inlined(memory, blob, pc),
            b"native n" => Ok(vec![(memory.member(blob, self.method)?, 0)]),
            _ => Ok(Vec::new()),
        }
    }

    fn inlined(&self, memory: &impl Memory, blob: u64, pc: u64) -> Result<Vec<(u64, u32)>> {
        let (start, end) = (self.records[0].of(memory, blob)?, self.records[1].of(memory, blob)?);
        let records = memory.bytes(start, at_most(end.wrapping_sub(start), MAX_RECORDS * RECORD_BYTES))?;
        let wanted = pc.wrapping_sub(self.code.of(memory, blob)?);
        // Any record nearby may belong to another method that was inlined, so only the exact one will do.
        let record =
            records.as_chunks::<RECORD_BYTES>().0.iter().find(|it| u64::from(it.u32_at(0)) == wanted);
        let mut next = record.map(|it| it.u32_at(4)).filter(|it| *it != 0).ok_or_else(freed)?;

        let (data, methods) = (self.scopes.of(memory, blob)?, self.methods.of(memory, blob)?);
        let mut scopes = Vec::new();
        while next != 0 && scopes.len() < MAX_SCOPES {
            let bytes = memory.bytes(data.wrapping_add(next.into()), SCOPE_BYTES)?;
            let mut numbers = Numbers::new(&bytes, self.release);
            let mut number = || numbers.unsigned().ok_or_else(freed);
            next = number()?;
            // Both count from one.
            let (method, index) = (number()?.saturating_sub(1), number()?.saturating_sub(1));
            scopes.push((memory.word(methods.wrapping_add(u64::from(method) * 8))?, index));
        }
        Ok(scopes)
    }
}

fn freed() -> Unsupported {
    Reason::Memory.because("the code of a frame has been freed")
}

/// Gives zero for memory that cannot be read, as the kernel programs do.
pub struct OrZero<'a, M>(pub &'a M);

impl<M: Memory> Peek for OrZero<'_, M> {
    fn peek<T: Pod>(&self, address: u64, offset: u16) -> T {
        self.0.member(address, offset).unwrap_or(T::zeroed())
    }
}
