//! The format of `--state`: a first line with the version, and then three parts: the header, the findings and the history.
//!
//! Each part is one zstd frame with a checksum, so a file that is cut short still gives the parts before the cut.
//! Unpacked, a part is `MessagePack` with the names of the fields, which lets a later release add fields with a default.

mod version_1;

use std::{
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::findings::{Detector, FindingStore};

pub const SIGNATURE: &str = "kleak state ";
const VERSION: u32 = 2;
/// The fastest of the usual levels, since packing takes the census's thread. Most bytes are repeated field names.
const LEVEL: i32 = 1;

/// The conditions under which the state was saved.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// State is valid for one boot only: times count from boot, and pids and inodes start afresh.
    pub boot_id: String,
    /// History is measured in windows, so it is valid only for this length of window.
    pub window: Duration,
}

/// `D` is a [`Detector`] when it is read, and a reference to one when it is written.
/// `S` is what the stages before it have learned, which only the agent knows the shape of.
#[derive(Serialize, Deserialize)]
pub struct History<D, S> {
    pub detector: D,
    pub sources: S,
}

/// What a file holds.
pub struct Saved<S> {
    pub findings: FindingStore,
    /// Absent if the file is cut short within it.
    pub history: Option<History<Detector, S>>,
}

pub fn pack(header: &Header, history: &History<&Detector, impl Serialize>) -> Result<Vec<u8>> {
    let mut bytes = format!("{SIGNATURE}{VERSION}\n").into_bytes();
    pack_part(&mut bytes, header)?;
    pack_part(&mut bytes, &history.detector.store)?;
    pack_part(&mut bytes, history)?;
    Ok(bytes)
}

fn pack_part(bytes: &mut Vec<u8>, part: &impl Serialize) -> Result<()> {
    let mut frame = zstd::Encoder::new(bytes, LEVEL)?;
    frame.include_checksum(true)?;
    let mut output = BufWriter::new(&mut frame);
    rmp_serde::encode::write_named(&mut output, part)?;
    output.flush()?;
    drop(output);
    frame.finish()?;
    Ok(())
}

/// The version, and the header.
pub fn unpack_header(input: &mut impl BufRead) -> Result<(u32, Header)> {
    let mut line = Vec::new();
    input.take(SIGNATURE.len() as u64 + 10).read_until(b'\n', &mut line)?;
    let line = String::from_utf8_lossy(&line);
    match line.strip_prefix(SIGNATURE).and_then(|rest| rest.strip_suffix('\n')?.parse().ok()) {
        Some(version @ 1..=VERSION) => {
            Ok((version, unpack_part(input)?.context("it is cut short at its start")?))
        }
        Some(newer) if newer > VERSION => {
            bail!("it is of version {newer}, and this kleak reads up to {VERSION}")
        }
        _ => bail!("it is damaged, or no state file of kleak"),
    }
}

/// What follows the header.
pub fn unpack_rest<S: DeserializeOwned>(version: u32, input: &mut impl BufRead) -> Result<Saved<S>> {
    const CUT: &str = "it is cut short within its findings";
    if version == VERSION {
        return Ok(Saved { findings: unpack_part(input)?.context(CUT)?, history: unpack_part(input)? });
    }
    let findings = unpack_part::<version_1::FindingStore>(input)?.context(CUT)?.try_into()?;
    let history = unpack_part::<History<version_1::Detector, S>>(input)?;
    Ok(Saved {
        findings,
        history: history.map(|it| History { detector: it.detector.into(), sources: it.sources }),
    })
}

/// `None` if the input ends before the part does.
fn unpack_part<T: DeserializeOwned>(input: &mut impl BufRead) -> Result<Option<T>> {
    let mut frame = BufReader::new(zstd::Decoder::with_buffer(input)?.single_frame());
    let part = rmp_serde::from_read(&mut frame);
    // The checksum comes last. A frame that fails it, or is cut, also explains a part that could not be parsed.
    match io::copy(&mut frame, &mut io::sink()) {
        Ok(_) => part.map(Some).context("it is damaged"),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        Err(error) => Err(error).context("it is damaged"),
    }
}
