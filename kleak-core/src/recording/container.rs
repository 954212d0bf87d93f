//! The outside of a recording: a first line with the version, and then records that are checked one by one.
//!
//! The records share one zstd stream, since each resembles the last. The stream is flushed after each, so a file
//! can be read up to wherever it was cut.

use std::io::{self, BufRead, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use zstd::stream::{
    raw::{self, CParameter, DParameter, InBuffer, Operation, OutBuffer},
    write::Encoder,
};

/// The first line is this, the version and a newline.
pub const SIGNATURE: &str = "kleak recording ";
const VERSION: u32 = 6;
/// The first version that a release wrote.
const OLDEST: u32 = 5;

/// Higher levels take several times the memory, and save a few percent.
const LEVEL: i32 = 6;
/// The compressor looks back 4 MiB, which holds the previous census of a node with 100,000 sockets.
const WINDOW_LOG: u32 = 22;
/// The most bytes in a record, packed or not: a census of half a million sockets takes about a third of it.
const MAX_RECORD: usize = 48 << 20;
/// Three words come before each record: its packed length, the checksum of that, and the checksum of its bytes.
const HEAD_BYTES: usize = 3 * size_of::<u32>();

/// Turns records into the bytes of a file.
pub struct Packer(Encoder<'static, Vec<u8>>);

impl Packer {
    pub fn new() -> io::Result<Self> {
        let mut encoder = Encoder::new(Vec::new(), LEVEL)?;
        encoder.set_parameter(CParameter::WindowLog(WINDOW_LOG))?;
        Ok(Self(encoder))
    }

    pub fn first_line() -> String {
        format!("{SIGNATURE}{VERSION}\n")
    }

    /// The length has a checksum of its own, or a damaged one would read as a cut.
    pub fn pack(&mut self, record: &[u8]) -> Result<Vec<u8>> {
        ensure!(record.len() <= MAX_RECORD, "one census is larger than {} MiB", MAX_RECORD >> 20);
        self.0.write_all(record)?;
        self.0.flush()?;
        let packed = std::mem::take(self.0.get_mut());
        let length = u32::try_from(packed.len())?.to_le_bytes();
        let checksums = [crc32fast::hash(&length), crc32fast::hash(&packed)].map(u32::to_le_bytes);
        Ok([&length, checksums.as_flattened(), &packed].concat())
    }
}

/// Turns the bytes of a file into records.
pub struct Unpacker<R> {
    input: R,
    decoder: raw::Decoder<'static>,
    pub version: u32,
    /// The file has ended in the middle of a record.
    pub was_cut: bool,
}

impl<R: BufRead> Unpacker<R> {
    pub fn new(mut input: R) -> Result<Self> {
        let mut line = Vec::new();
        input.by_ref().take(SIGNATURE.len() as u64 + 10).read_until(b'\n', &mut line)?;
        let line = String::from_utf8_lossy(&line);
        let version = line.strip_prefix(SIGNATURE).and_then(|rest| rest.strip_suffix('\n')?.parse().ok());
        let version = match version {
            Some(known @ OLDEST..=VERSION) => known,
            Some(newer) if newer > VERSION => {
                bail!(
                    "it is a recording of version {newer}, and this kleak reads up to {VERSION}; use a newer kleak"
                )
            }
            Some(older) => {
                bail!("it is a recording of version {older}, and this kleak reads from {OLDEST} on")
            }
            None => bail!("it is not a kleak recording; `kleak agent --record FILE` makes one"),
        };
        let mut decoder = raw::Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(WINDOW_LOG))?;
        Ok(Self { input, decoder, version, was_cut: false })
    }

    /// `None` at the end of the file, or at a cut.
    pub fn next_record(&mut self) -> Result<Option<Vec<u8>>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let Some(head) = self.read(HEAD_BYTES)? else { return Ok(None) };
        let [length, of_length, of_packed] =
            [0, 1, 2].map(|word| u32::from_le_bytes(head.as_chunks().0[word]));
        ensure!(crc32fast::hash(&head[..4]) == of_length, "a record's length is wrong");
        ensure!(length as usize <= MAX_RECORD, "a record passes the limit of {} MiB", MAX_RECORD >> 20);
        let Some(packed) = self.read(length as usize)? else { return Ok(None) };
        ensure!(crc32fast::hash(&packed) == of_packed, "a record's checksum is wrong");
        self.decompress(&packed).context("a record cannot be decompressed").map(Some)
    }

    fn read(&mut self, length: usize) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        self.was_cut = self.input.by_ref().take(length as u64).read_to_end(&mut bytes)? < length;
        Ok((!self.was_cut).then_some(bytes))
    }

    fn decompress(&mut self, packed: &[u8]) -> Result<Vec<u8>> {
        let (mut input, mut record) = (InBuffer::around(packed), Vec::new());
        while record.len() <= MAX_RECORD {
            record.reserve_exact((record.len() / 4).max(1 << 16));
            let filled = record.len();
            self.decoder.run(&mut input, &mut OutBuffer::around_pos(&mut record, filled))?;
            // If the decoder has filled the buffer, it may have more output even though it has read all the input.
            if input.pos() == packed.len() && record.len() < record.capacity() {
                return Ok(record);
            }
        }
        bail!("it passes the limit of {} MiB", MAX_RECORD >> 20)
    }
}
