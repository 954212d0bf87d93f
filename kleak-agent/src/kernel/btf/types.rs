//! Reads BTF, the kernel's description of its own types, without copying it.
//!
//! A parser that builds every type takes ten times the file's size, so this keeps only where each one
//! begins. The format is in the kernel's `Documentation/bpf/btf.rst`.

use anyhow::{Context, Result, bail, ensure};

/// The file starts with this number, in this machine's byte order.
const MAGIC: u16 = 0xeb9f;

const INT: u32 = 1;
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
pub const STRUCT: u32 = 4;
const UNION: u32 = 5;
pub const ENUM: u32 = 6;
const FORWARD: u32 = 7;
pub const TYPEDEF: u32 = 8;
const VOLATILE: u32 = 9;
const CONST: u32 = 10;
const RESTRICT: u32 = 11;
pub const FUNCTION: u32 = 12;
const PROTOTYPE: u32 = 13;
const VARIABLE: u32 = 14;
const SECTION: u32 = 15;
const FLOAT: u32 = 16;
const DECLARATION_TAG: u32 = 17;
const TYPE_TAG: u32 = 18;
const ENUM64: u32 = 19;

pub struct Types<'a> {
    strings: &'a [u8],
    /// The words of each type, from id 1 on.
    types: Vec<&'a [u32]>,
}

/// Where a member lies within a structure, and its type.
#[derive(Clone, Copy)]
pub struct Place {
    pub bits: u32,
    pub is_bit_field: bool,
    pub of_type: u32,
}

/// `struct btf_type`, and the words that follow it.
#[derive(Clone, Copy)]
struct Type<'a> {
    name: u32,
    info: u32,
    size_or_id: u32,
    rest: &'a [u32],
}

impl<'a> Type<'a> {
    fn at(words: &'a [u32]) -> Option<Self> {
        let ([name, info, size_or_id], rest) = words.split_first_chunk()?;
        Some(Self { name: *name, info: *info, size_or_id: *size_or_id, rest })
    }

    fn kind(self) -> u32 {
        self.info >> 24 & 0x1f
    }

    fn length(self) -> Result<usize> {
        let count = (self.info & 0xffff) as usize;
        Ok(3 + match self.kind() {
            POINTER | FORWARD | TYPEDEF | VOLATILE | CONST | RESTRICT | FUNCTION | FLOAT | TYPE_TAG => 0,
            INT | VARIABLE | DECLARATION_TAG => 1,
            ARRAY => 3,
            ENUM | PROTOTYPE => 2 * count,
            STRUCT | UNION | SECTION | ENUM64 => 3 * count,
            unknown => bail!("it has a type of the unknown kind {unknown}"),
        })
    }
}

impl<'a> Types<'a> {
    pub fn new(file: &'a [u32]) -> Result<Self> {
        let bytes: &[u8] = bytemuck::cast_slice(file);
        ensure!(bytes.starts_with(&MAGIC.to_ne_bytes()), "it is no BTF");
        let &[_, header, types_at, types_length, strings_at, strings_length] =
            file.first_chunk().context("it is cut short")?;
        let section = |at: u32, length: u32| {
            bytes
                .get(header as usize + at as usize..)
                .and_then(|rest| rest.get(..length as usize))
                .context("it is cut short")
        };
        let mut words: &[u32] =
            bytemuck::try_cast_slice(section(types_at, types_length)?).ok().context("it is not aligned")?;
        let mut types = Vec::new();
        while let Some(next) = Type::at(words) {
            types.push(words.split_off(..next.length()?).context("it is cut short")?);
        }
        Ok(Self { strings: section(strings_at, strings_length)?, types })
    }

    /// The name and id of every type of one kind. Several can share a name.
    pub fn of_kind(&self, kind: u32) -> impl Iterator<Item = (&'a [u8], u32)> {
        let all = self.types.iter().zip(1..).filter_map(|(words, id)| Some((Type::at(words)?, id)));
        all.filter(move |(it, _)| it.kind() == kind).map(|(it, id)| (self.name(it.name), id))
    }

    pub fn id_of(&self, kind: u32, name: &str) -> Option<u32> {
        self.of_kind(kind).find(|(found, _)| *found == name.as_bytes()).map(|(_, id)| id)
    }

    /// `path` is written as in C: `rlim[7].rlim_cur`, or `effective[CGROUP_INET4_CONNECT]`.
    pub fn place(&self, structure: u32, path: &str) -> Option<Place> {
        let start = Place { bits: 0, is_bit_field: false, of_type: structure };
        path.split(['.', '[']).try_fold(start, |outer, step| {
            let inner = match step.strip_suffix(']') {
                Some(index) => {
                    self.element(outer.of_type, index.parse().ok().or_else(|| self.enumerator(index))?)?
                }
                None => self.member(outer.of_type, step)?,
            };
            Some(Place { bits: outer.bits + inner.bits, ..inner })
        })
    }

    /// In bytes.
    pub fn size(&self, id: u32) -> Option<u32> {
        let found = self.bare(id)?;
        match (found.kind(), found.rest) {
            (POINTER, _) => Some(usize::BITS / 8),
            (ARRAY, [element, _, count]) => self.size(*element)?.checked_mul(*count),
            (INT | STRUCT | UNION | ENUM | ENUM64 | FLOAT, _) => Some(found.size_or_id),
            _ => None,
        }
    }

    fn enumerator(&self, wanted: &str) -> Option<u32> {
        let enums = self.types.iter().filter_map(|words| Type::at(words)).filter(|it| it.kind() == ENUM);
        let mut enumerators = enums.flat_map(|it| it.rest.as_chunks().0);
        enumerators.find_map(|&[name, value]| (self.name(name) == wanted.as_bytes()).then_some(value))
    }

    fn element(&self, array: u32, index: u32) -> Option<Place> {
        let &[of_type, _, count] = self.bare(array).filter(|it| it.kind() == ARRAY)?.rest else {
            return None;
        };
        let bits = 8 * index * self.size(of_type)?;
        (index < count).then_some(Place { bits, is_bit_field: false, of_type })
    }

    /// Finds a member by name, also inside anonymous structures and unions.
    fn member(&self, id: u32, wanted: &str) -> Option<Place> {
        let outer = self.bare(id).filter(|it| matches!(it.kind(), STRUCT | UNION))?;
        outer.rest.as_chunks().0.iter().find_map(|&[name, of_type, offset]| {
            // With the type's top bit set, an offset's top byte is the width of a bit field.
            let (width, bits) =
                if outer.info >> 31 == 1 { (offset >> 24, offset & 0xff_ffff) } else { (0, offset) };
            if name == 0 {
                return self.member(of_type, wanted).map(|inner| Place { bits: bits + inner.bits, ..inner });
            }
            (self.name(name) == wanted.as_bytes()).then_some(Place {
                bits,
                is_bit_field: width != 0,
                of_type,
            })
        })
    }

    /// The type behind any qualifiers and typedefs.
    fn bare(&self, id: u32) -> Option<Type<'a>> {
        let found = Type::at(self.types.get((id as usize).checked_sub(1)?)?)?;
        match found.kind() {
            TYPEDEF | VOLATILE | CONST | RESTRICT | TYPE_TAG => self.bare(found.size_or_id),
            _ => Some(found),
        }
    }

    fn name(&self, at: u32) -> &'a [u8] {
        self.strings
            .get(at as usize..)
            .and_then(|rest| rest.split(|byte| *byte == 0).next())
            .unwrap_or_default()
    }
}
