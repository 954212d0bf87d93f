//! Counts the open streams of a process's HTTP/2 and gRPC connections. The kernel sees only one socket for all of them.

use std::cmp::Reverse;

use kleak_core::observation::goroutines::{StreamConnection, Streams};
use rustc_hash::FxHashMap;

use crate::symbols::{
    Fields, Image, Memory, Span,
    go::{Binary, Http2},
};

/// How many connections of a process are listed, those with the most streams first. The rest only add to the totals.
const MAX_LISTED: usize = 64;
/// No connection has more streams than a process may have goroutines. A larger number was read from something else.
const MAX_STREAMS: u32 = 1 << 22;
/// How many words are read in one call. If one of their addresses is bad, the others are read one by one.
const BATCH: usize = 64;

/// A process's connections, by the id of the goroutine that reads each. The value is an index into `Http2::readers`,
/// and the address of the connection's structure.
pub type Connections = FxHashMap<u64, (usize, u64)>;

/// Collects the connections of one process during a walk.
pub struct Counter<'a> {
    http2: &'a mut Http2,
    before: Connections,
    found: &'a mut Connections,
    allowance: usize,
}

impl<'a> Counter<'a> {
    /// Replaces the `connections` of the previous pass with at most `allowance` of this one's.
    pub fn new(http2: &'a mut Http2, connections: &'a mut Connections, allowance: usize) -> Self {
        Self { http2, before: std::mem::take(connections), found: connections, allowance }
    }

    /// A running goroutine's stack cannot be read, so it keeps the connection that it had when it was last parked.
    pub fn see_goroutine(&mut self, id: u64) {
        if let Some(connection) = self.before.get(&id) {
            self.add(id, *connection);
        }
    }

    /// `arguments` is the part of the stack in which the function at `pc` saves its arguments, the receiver first.
    pub fn see_frame(&mut self, id: u64, pc: u64, arguments: &[u8]) {
        if let Some(reader) = self.http2.reader_at(pc).filter(|_| arguments.len() >= 8) {
            self.add(id, (reader, arguments.word(0)));
        }
    }

    fn add(&mut self, id: u64, connection: (usize, u64)) {
        if self.found.len() < self.allowance {
            self.found.insert(id, connection);
        }
    }

    /// A connection that cannot be read has just closed, and is left out.
    pub fn finish(&mut self, executable: (&Binary, &Image, u64), memory: &impl Memory) -> Streams {
        let readers = &self.http2.readers;
        let members =
            self.found.values().map(|&(reader, at)| ((reader, at), at.wrapping_add(readers[reader].streams)));
        let mut maps = words(memory, &members.collect::<Vec<_>>());
        maps.retain(|(_, map)| *map != 0);
        // The first word of a map is its length, in every release of Go.
        let lengths =
            words(memory, &maps).into_iter().filter_map(|(it, length)| Some((it, length.try_into().ok()?)));
        let mut counts: Vec<(_, u32)> =
            lengths.filter(|(_, count)| (1..=MAX_STREAMS).contains(count)).collect();
        counts.sort_unstable_by_key(|(connection, count)| (Reverse(*count), *connection));

        let mut streams = Streams::default();
        for ((reader, address), count) in counts {
            let is_served = self.http2.readers[reader].is_server;
            let total = if is_served { &mut streams.served } else { &mut streams.opened };
            *total = total.saturating_add(count).min(MAX_STREAMS);
            if streams.connections.len() < MAX_LISTED {
                let fd = self.http2.descriptor(executable, memory, reader, address).ok();
                streams.connections.push(StreamConnection { fd, is_served, streams: count });
            }
        }
        streams
    }
}

/// Replaces each address with the word that lies there, and leaves out those that cannot be read.
fn words<T: Copy>(memory: &impl Memory, addresses: &[(T, u64)]) -> Vec<(T, u64)> {
    let (mut words, mut buffer) = (Vec::new(), Vec::new());
    for batch in addresses.chunks(BATCH) {
        let spans: Vec<_> = batch.iter().map(|&(_, start)| Span { start, length: 8 }).collect();
        match memory.gather(&spans, &mut buffer) {
            Ok(bytes) => {
                words.extend(batch.iter().enumerate().map(|(index, (it, _))| (*it, bytes.word(index))));
            }
            Err(_) => words.extend(batch.iter().filter_map(|(it, at)| Some((*it, memory.word(*at).ok()?)))),
        }
    }
    words
}
