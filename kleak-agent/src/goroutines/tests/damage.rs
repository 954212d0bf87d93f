//! Seeded damage to real executables and real memory. Nothing may panic, hang or invent goroutines.

use std::{
    cell::{Cell, RefCell},
    fs::{self, File},
    os::unix::fs::FileExt,
};

use kleak_core::code::Reason;
use proptest::{prelude::*, sample::Index};
use xtask::go::{Link, NEWEST, OLDEST};

use super::*;
use crate::{
    goroutines::{
        streams::{Connections, Counter},
        turnover::{Marks, Turnover},
        walk::{MAX_GOROUTINES, Walk},
    },
    symbols::{
        Live, Memory, READS, Span,
        damage::{hostile_word, runner},
        go::{Binary, Cache, Http2},
    },
};

/// The sizes of the reads of a function's record and of its name.
const NAMING_READS: [usize; 2] = [44, 512];
/// No release has more on two processors.
const RUNTIMES_OWN: u32 = 10;

fn walk(
    (binary, file): (&Binary, &File),
    cache: &mut Cache,
    code_start: u64,
    memory: &impl Memory,
) -> Result<Option<Census>, Unsupported> {
    let (marks, room) = (&mut Marks::default(), &mut { MAX_GOROUTINES });
    let (http2, connections) = (&mut Http2::default(), &mut Connections::default());
    Walk {
        streams: Counter::new(http2, connections, 1000),
        memory,
        room,
        binary,
        bias: binary.elf.bias(code_start),
        symbols: binary.symbols(file, cache),
    }
    .census(&mut Turnover::new(marks, 1000, Duration::ZERO, Duration::ZERO))
}

/// A running program, and a copy of its executable to damage.
struct Fixture {
    program: Program,
    count: u32,
    bytes: Vec<u8>,
    copy: File,
}

impl Fixture {
    fn new(build: Build) -> Self {
        let (program, count) = parked(build, 20);
        let (bytes, copy) = (fs::read(build.path().unwrap()).unwrap(), tempfile::tempfile().unwrap());
        copy.write_all_at(&bytes, 0).unwrap();
        Self { program, count, bytes, copy }
    }

    fn memory(&self) -> Live {
        Live::new(self.program.pid())
    }

    fn read(&self) -> Result<Option<Census>, Unsupported> {
        let Some(binary) = Binary::parse(&self.copy)? else { return Ok(None) };
        walk((&binary, &self.copy), &mut Cache::default(), stat(&self.program).startcode, &self.memory())
    }
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_truncated_executable_gives_the_right_count_or_none() {
    let fixture = Fixture::new(Build::new("parked", NEWEST));
    let lengths = prop_oneof![0..1000_u64, 0..fixture.bytes.len() as u64];
    let outcome = runner(200).run(&lengths, |length| {
        fixture.copy.write_all_at(&fixture.bytes, 0).unwrap();
        fixture.copy.set_len(length).unwrap();
        prop_assert!(fixture.read().ok().flatten().is_none_or(|census| census.total == fixture.count));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_corrupted_executable_gives_the_right_count_or_none() {
    for (release, link) in [(OLDEST, Link::Plain), (NEWEST, Link::CgoPieLld)] {
        let fixture = Fixture::new(Build { link, ..Build::new("parked", release) });
        READS.take();
        fixture.read().unwrap().unwrap();
        // Damage goes where the reader looks, and as often to a kind of record that is read once as to one
        // that is read a thousand times. Size stands for kind.
        let mut kinds = std::collections::BTreeMap::from([(64, vec![0]), (700, vec![64])]);
        for (offset, size) in READS.take() {
            kinds.entry(size).or_default().push(offset);
        }
        let kinds: Vec<_> = kinds.into_iter().collect();
        let refusals = Cell::new(0);
        let damage = prop::collection::vec((any::<[Index; 3]>(), hostile_word(), 1..=8_usize), 1..8);
        let outcome = runner(200).run(&damage, |damage| {
            let writes = damage.iter().map(|([kind, read, byte], word, width)| {
                let (size, offsets) = kind.get(&kinds);
                (read.get(offsets) + (byte.index(*size) & !3) as u64, word.to_le_bytes()[..*width].to_vec())
            });
            for (offset, bytes) in writes.clone() {
                fixture.copy.write_all_at(&bytes, offset).unwrap();
            }
            let renames = damage.iter().any(|([kind, ..], ..)| NAMING_READS.contains(&kind.get(&kinds).0));
            let census = fixture.read();
            for (offset, _) in writes {
                let original = &fixture.bytes[usize::try_from(offset).unwrap()..];
                fixture.copy.write_all_at(&original[..original.len().min(8)], offset).unwrap();
            }
            match census {
                // Only its name says that a goroutine is the runtime's own, and nothing vouches for a name.
                Ok(Some(census)) if renames => prop_assert!(census.total <= fixture.count + RUNTIMES_OWN),
                Ok(Some(census)) => prop_assert_eq!(census.total, fixture.count),
                _ => refusals.set(refusals.get() + 1),
            }
            Ok(())
        });
        outcome.unwrap();
        assert!(refusals.get() > 30, "the damage misses what matters: {} refusals", refusals.get());
    }
}

/// Overwrites some words in what chosen calls read.
struct Corrupted<'a> {
    real: Live,
    calls: RefCell<std::ops::RangeFrom<usize>>,
    damage: &'a [(usize, Index, u64)],
}

impl Memory for Corrupted<'_> {
    fn fill(&self, spans: &[Span], buffer: &mut [u8]) -> Result<(), Unsupported> {
        self.real.fill(spans, buffer)?;
        let (this_call, words) = (self.calls.borrow_mut().next(), buffer.as_chunks_mut::<8>().0);
        for (_, index, word) in self.damage.iter().filter(|(call, ..)| Some(*call) == this_call) {
            if !words.is_empty() {
                *index.get_mut(words) = word.to_le_bytes();
            }
        }
        Ok(())
    }
}

/// The calls that a walk over a short list makes.
const LENGTH: usize = 0;
const LIST: usize = 1;
const POINTERS: usize = 2;
const RECORDS: usize = 3;
const STACKS: usize = 4;

/// Gives `check` the true count and the reading, for each of many ways to damage these calls.
fn corrupt_memory(
    calls: impl Strategy<Value = usize>,
    most_words: usize,
    check: impl Fn(u32, Result<Option<Census>, Unsupported>),
) {
    let fixture = Fixture::new(Build::new("parked", NEWEST));
    let (binary, cache) = (Binary::parse(&fixture.copy).unwrap().unwrap(), RefCell::new(Cache::default()));
    let code_start = stat(&fixture.program).startcode;
    // Addresses in the code make an unwinder go on, where others stop it.
    let word = prop_oneof![hostile_word(), code_start..code_start + 500_000];
    let damage = prop::collection::vec((calls, any::<Index>(), word), 1..=most_words);
    let outcome = runner(500).run(&damage, |damage| {
        let memory = Corrupted { real: fixture.memory(), calls: RefCell::new(0..), damage: &damage };
        check(fixture.count, walk((&binary, &fixture.copy), &mut cache.borrow_mut(), code_start, &memory));
        cache.borrow_mut().trim(usize::MAX);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn corrupted_stacks_leave_the_count_right() {
    corrupt_memory(Just(STACKS), 300, |count, census| assert_eq!(census.unwrap().unwrap().total, count));
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_corrupted_pointer_is_unsupported_and_never_a_wrong_count() {
    corrupt_memory(prop_oneof![Just(LIST), Just(POINTERS)], 1, |count, census| match census {
        Ok(census) => assert_eq!(census.unwrap().total, count),
        Err(error) => assert_eq!(error.reason, Reason::Memory),
    });
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn corrupted_lengths_and_records_add_no_more_goroutines_than_were_damaged() {
    corrupt_memory(prop_oneof![1 => Just(LENGTH), 50 => Just(RECORDS)], 20, |count, census| {
        assert!(census.ok().flatten().is_none_or(|census| census.total <= count + 20));
    });
}
