//! The layout of `runtime.g` and other structures, from the type descriptions that the executable keeps for reflection.

use kleak_core::code::{Reason, Result};

use super::module::Module;
use crate::symbols::{
    bytes::{Fields, at_most},
    image::{Image, address},
};

/// `runtime.g` has about 60 fields in under 500 bytes.
const MAX_FIELDS: u64 = 128;
const MAX_SIZE: usize = 1024;
/// The values of `abi.Kind`, which is in the low five bits of a type's byte at [`KIND`].
const KIND: usize = 23;
const KIND_INTERFACE: u8 = 20;
const KIND_POINTER: u8 = 22;
const KIND_STRUCT: u8 = 25;
/// The structure that holds a socket's descriptor, and the types of the members through which a wrapper leads there.
/// The executable spells the name of a type and of the pointer to it alike.
const SOCKET: &[u8] = b"*net.netFD";
const WRAPPED: [&[u8]; 5] = [b"*net.Conn", b"*tls.Conn", b"*net.TCPConn", b"*net.conn", SOCKET];

/// Offsets in `runtime.g`. Each field ends within `size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// How much of a `g` has to be read.
    pub size: usize,
    pub stack_low: usize,
    pub stack_high: usize,
    pub saved_sp: usize,
    pub saved_pc: usize,
    /// Points back at the `g`.
    pub saved_g: usize,
    pub syscall_sp: usize,
    pub syscall_pc: usize,
    pub status: usize,
    pub id: usize,
    pub wait_reason: usize,
    /// `trackingSeq`: a byte that goes up each time the goroutine stops running.
    pub runs: usize,
    pub creator_pc: usize,
    pub start_pc: usize,
    /// See [`Struct::shift_of_offsets`].
    pub(super) shift: u32,
}

impl Layout {
    pub(super) fn find(image: &Image, module: &Module, candidates: &[u64]) -> Result<Self> {
        let g = Struct::among(image, module, candidates, "*runtime.g")?;
        let (shift, mut size) = (g.shift_of_offsets()?, 0);
        let mut offset = |path: &[&str]| {
            g.offset(image, module, path, shift).inspect(|offset| size = size.max(offset + 8))
        };
        let layout = Self {
            stack_low: offset(&["stack", "lo"])?,
            stack_high: offset(&["stack", "hi"])?,
            saved_sp: offset(&["sched", "sp"])?,
            saved_pc: offset(&["sched", "pc"])?,
            saved_g: offset(&["sched", "g"])?,
            syscall_sp: offset(&["syscallsp"])?,
            syscall_pc: offset(&["syscallpc"])?,
            status: offset(&["atomicstatus"])?,
            id: offset(&["goid"])?,
            wait_reason: offset(&["waitreason"])?,
            runs: offset(&["trackingSeq"])?,
            creator_pc: offset(&["gopc"])?,
            start_pc: offset(&["startpc"])?,
            size,
            shift,
        };
        if size > at_most(g.size, MAX_SIZE) {
            return Err(Reason::Binary.because("a field lies outside runtime.g"));
        }
        Ok(layout)
    }
}

/// Where a field lies in its structure, and the address of its type's description.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    pub offset: u64,
    pub of_type: u64,
}

/// How a type leads on toward a socket's descriptor.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Interface,
    Pointer {
        to: u64,
    },
    /// A structure that holds a connection, as `tls.Conn` does.
    Wrapper {
        inner: Member,
        is_one_word: bool,
    },
    /// With the offset of its descriptor.
    Socket {
        descriptor: u64,
    },
    Other,
}

impl Shape {
    pub fn read(image: &Image, module: &Module, at: u64, shift: u32) -> Result<Self> {
        if !module.types.contains(&at) {
            return Ok(Self::Other);
        }
        let record = image.record::<56>(at)?;
        let structure = match record[KIND] & 31 {
            KIND_INTERFACE => return Ok(Self::Interface),
            KIND_POINTER => return Ok(Self::Pointer { to: record.word(6) }),
            KIND_STRUCT => Struct::read(image, module, at)?,
            _ => return Ok(Self::Other),
        };
        if structure.name == SOCKET {
            let descriptor = structure.offset(image, module, &["pfd", "Sysfd"], shift)? as u64;
            return Ok(Self::Socket { descriptor });
        }
        for field in &structure.fields {
            let name = type_name(image, module, &image.array::<48>(field.of_type)?)?;
            if WRAPPED.contains(&&name[..]) {
                return Ok(Self::Wrapper { inner: field.member(shift), is_one_word: structure.size == 8 });
            }
        }
        Ok(Self::Other)
    }
}

/// `abi.StructType`.
pub(super) struct Struct {
    name: Vec<u8>,
    size: u64,
    fields: Vec<Field>,
}

struct Field {
    name: Vec<u8>,
    of_type: u64,
    offset: u64,
}

impl Field {
    fn member(&self, shift: u32) -> Member {
        Member { offset: self.offset >> shift, of_type: self.of_type }
    }
}

impl Struct {
    /// The one with this name, among the types that some code refers to.
    pub fn among(image: &Image, module: &Module, candidates: &[u64], name: &str) -> Result<Self> {
        let types = candidates.iter().filter(|address| module.types.contains(address));
        let found = types
            .filter_map(|&address| Self::read(image, module, address).ok())
            .find(|it| it.name == name.as_bytes());
        found.ok_or_else(|| {
            Reason::Binary
                .because(format!("its code does not lead to the type {}", name.trim_start_matches('*')))
        })
    }

    /// How far this release shifts the offsets of fields to the left: 1 in Go 1.18, to make room for a flag, and else 0.
    /// `self` must be `runtime.g`, whose second field is at byte 16 in every release.
    pub fn shift_of_offsets(&self) -> Result<u32> {
        Ok((self.field("stackguard0")?.offset == 32).into())
    }

    /// The offset of a field, or of a field in a field.
    pub fn offset(&self, image: &Image, module: &Module, path: &[&str], shift: u32) -> Result<usize> {
        let [name, inner @ ..] = path else { return Ok(0) };
        let field = self.field(name)?;
        let within = if inner.is_empty() {
            0
        } else {
            Self::read(image, module, field.of_type)?.offset(image, module, inner, shift)?
        };
        Ok(at_most(field.offset >> shift, MAX_SIZE) + within)
    }

    /// The structure that a field points to.
    pub fn behind(&self, image: &Image, module: &Module, name: &str) -> Result<Self> {
        Self::read(image, module, address(image.record::<56>(self.field(name)?.of_type)?.word(6))?)
    }

    pub fn member(&self, name: &str, shift: u32) -> Result<Member> {
        Ok(self.field(name)?.member(shift))
    }

    fn read(image: &Image, module: &Module, at: u64) -> Result<Self> {
        let record = image.record::<72>(at)?;
        let (first_field, count) = (address(record.word(7))?, record.word(8));
        if record[KIND] & 31 != KIND_STRUCT || count > MAX_FIELDS {
            return Err(Reason::Binary.because("a type of the runtime is not the expected struct"));
        }
        let fields = (0..count).map(|index| {
            let field = image.record::<24>(first_field + index * 24)?;
            Ok(Field { name: name(image, field.word(0))?, of_type: field.word(1), offset: field.word(2) })
        });
        Ok(Self {
            name: type_name(image, module, &record)?,
            size: record.word(0),
            fields: fields.collect::<Result<_>>()?,
        })
    }

    fn field(&self, name: &str) -> Result<&Field> {
        let field = self.fields.iter().find(|field| field.name == name.as_bytes());
        field.ok_or_else(|| {
            Reason::Binary.because(format!("a structure of its runtime lacks the field {name}"))
        })
    }
}

/// `record` is the start of a type's description.
fn type_name(image: &Image, module: &Module, record: &[u8]) -> Result<Vec<u8>> {
    name(image, module.types.start + u64::from(record.u32_at(40)))
}

/// `abi.Name`: flags, a length and the text. The names of interest have a length of one byte.
fn name(image: &Image, at: u64) -> Result<Vec<u8>> {
    let bytes = image.array::<32>(at)?;
    Ok(bytes[2..].iter().copied().take(bytes[1].into()).collect())
}
