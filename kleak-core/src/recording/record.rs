//! The inside of a record: sections, each a name and then a value in postcard's encoding, with its length.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::limits;

/// Adds a section to the end of `record`.
pub fn append(record: &mut Vec<u8>, name: &str, value: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_stdvec(value)?;
    postcard::to_io(&(name, bytes.len()), &mut *record)?;
    record.extend(bytes);
    Ok(())
}

/// The sections of one record. Those that nobody asks for are skipped.
pub struct Record<'a>(Vec<(&'a str, &'a [u8])>);

impl<'a> Record<'a> {
    pub fn split(mut bytes: &'a [u8]) -> Result<Self> {
        let mut sections = Vec::new();
        while !bytes.is_empty() {
            let section;
            (section, bytes) = postcard::take_from_bytes(bytes)?;
            sections.push(section);
            limits::SECTIONS.check(sections.len())?;
        }
        Ok(Self(sections))
    }

    /// `None` if the record has no section of that name.
    pub fn get<T: Deserialize<'a>>(&self, name: &str) -> Result<Option<T>> {
        let section = self.0.iter().find(|(stored, _)| *stored == name);
        section.map(|(_, bytes)| parse(bytes)).transpose().with_context(|| format!("in its section `{name}`"))
    }

    pub fn require<T: Deserialize<'a>>(&self, name: &str) -> Result<T> {
        self.get(name)?.with_context(|| format!("it has no section `{name}`"))
    }
}

/// A value that takes all of `bytes`.
pub fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes)?;
    ensure!(rest.is_empty(), "it has bytes left over");
    Ok(value)
}
