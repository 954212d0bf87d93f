//! What one census shows of a process's connections to one place, and which of them are leaked.
//!
//! A suite runs for only seconds, which is too short to judge growth. So we look for three things that a healthy pool
//! does not do: keep a connection that has ended, leave an answer unread, or dial while it has an idle connection.
//! In the last case, the idle connection has been *passed over*.

use crate::{
    code::Call,
    observation::{Capture, Socket, SocketState, Speaker, Trace},
    origins::traces::TraceHistory,
    ranking::heaviest,
};

/// A pool that fills itself opens its connections in one burst of at most this long. A connection that had been unused
/// for longer when another was opened has been passed over.
const BURST_MS: u64 = 100;
/// The same margin for a connection that the program's own code used last. It only has to tell calls that follow each
/// other from calls that overlap.
const TURN_MS: u64 = 10;
/// How many connections of a process to one place are kept, to tell where they come from.
const SAMPLE: usize = 500;
/// Pools that look at an idle connection only when they next need it, and so keep one that its server has ended.
/// Each entry is a part of the library's file paths, and for how many servers it keeps such a connection by default.
const LAZY_POOLS: [(&str, u32); 4] =
    [("urllib3/", 10), ("httpcore/", 20), ("org/apache/http/", 25), ("sun/net/www/", u32::MAX)];
/// Prefixes of the functions between a program and a socket that it uses without a client library, in Go and Java.
const BARE: [&str; 10] = [
    "net.",
    "internal/",
    "syscall.",
    "runtime.",
    "bufio.",
    "crypto/",
    "java.net.Socket",
    "java.io.",
    "sun.nio.",
    "jdk.internal.misc",
];

#[derive(Clone, Default)]
pub struct Look {
    pub held: u32,
    /// Unused for longer than a burst.
    unused: u32,
    /// Already unused for that long when the youngest was opened.
    passed_over: u32,
    /// The connections of the latest burst, which nothing has had the chance to pass over.
    newest: u32,
    /// The server has ended them.
    pub ended: u32,
    /// They are open, and an answer waits that nobody reads.
    pub unread: u32,
    /// The program's own code used them last, and then dialled this place again.
    pub left_behind: u32,
    /// Each has had its answer, through a library that may use it again.
    pub are_keepalives: bool,
    /// For how many servers their library keeps an ended connection, if their stacks are known.
    pub lazily_kept: Option<u32>,
    /// The most common one.
    pub state: Option<SocketState>,
    /// The last ones, which were most likely opened after the process was armed.
    pub sample: Vec<(Socket, Option<Trace>)>,
}

/// An answer counts as use, however late it comes. Data that keeps arriving unasked, as on a forgotten subscription,
/// does not.
fn unused_ms(socket: &Socket) -> u64 {
    let is_subscribed = socket.received.segments > socket.sent.segments.saturating_add(2);
    if is_subscribed { socket.silent_ms } else { socket.idle_ms }
}

/// The stack of its last use, or else of its opening.
fn calls<'a>(socket: &Socket, traces: &'a TraceHistory) -> Option<&'a [Call]> {
    let trace = traces.trace(socket)?;
    match (trace.last_user, trace.opener) {
        (Capture::Stack(id), _) | (Capture::None, Capture::Stack(id)) => traces.calls(id),
        _ => None,
    }
}

/// The calls between the program's own code and the socket. `None` if none of that code is on the stack.
fn inside(calls: &[Call]) -> Option<&[Call]> {
    Some(&calls[..calls.iter().position(|call| call.is_own)?])
}

/// A pool that fills itself when it is made dials one connection after the other, from the line that makes it.
fn fills_a_pool(call: &Call) -> bool {
    let function = call.frame.function.to_lowercase();
    (function.contains("pool") || call.frame.file.to_lowercase().contains("pool"))
        && ["init", "prepare", "fill", "addobject", "create_pool"].iter().any(|word| function.contains(word))
}

fn is_keepalive(socket: &Socket, traces: &TraceHistory) -> bool {
    let is_bare = |inside: &[Call]| {
        !inside.is_empty()
            && inside.iter().all(|call| BARE.iter().any(|it| call.frame.function.starts_with(it)))
    };
    socket.sent.bytes > 0
        && socket.last_word == Some(Speaker::Peer)
        && socket.unread == 0
        && !calls(socket, traces).and_then(inside).is_some_and(is_bare)
}

impl Look {
    pub fn of(sockets: &[&Socket], traces: &TraceHistory) -> Self {
        let count = |wanted: &dyn Fn(&Socket) -> bool| {
            sockets.iter().filter(|it| wanted(it)).count().try_into().unwrap_or(u32::MAX)
        };
        let youngest = sockets.iter().map(|socket| socket.age_ms).min().unwrap_or(0);
        let burst = youngest + BURST_MS;
        // If some were passed over, only those are sampled. The live connections of a pool would hide their origin.
        let is_mixed = sockets.iter().any(|socket| unused_ms(socket) >= burst);
        let typical = sockets.iter().filter(|socket| !is_mixed || unused_ms(socket) >= burst);
        let has_ended = |socket: &Socket| matches!(socket.state, SocketState::CloseWait | SocketState::Dead);
        // A few bytes may be a session ticket, unless they are all that ever came.
        let is_unread = |socket: &Socket| {
            socket.unread >= Socket::RESPONSE_BYTES
                || socket.unread > 0 && socket.unread >= socket.received.bytes
        };
        let is_programs = |socket: &Socket| {
            calls(socket, traces).and_then(inside).is_some_and(|inside| !inside.iter().any(fills_a_pool))
        };
        let lazily_kept = |calls: &[Call]| {
            let pools =
                LAZY_POOLS.iter().filter(|(path, _)| calls.iter().any(|it| it.frame.file.contains(path)));
            pools.map(|(_, servers)| *servers).max().unwrap_or(0)
        };
        let passed = count(&|socket| unused_ms(socket) >= youngest + TURN_MS && is_programs(socket));
        Self {
            sample: typical.rev().take(SAMPLE).map(|it| (**it, traces.trace(it).cloned())).collect(),
            held: count(&|_| true),
            unused: count(&|socket| unused_ms(socket) >= BURST_MS),
            passed_over: count(&|socket| unused_ms(socket) >= burst),
            newest: count(&|socket| socket.age_ms < burst),
            ended: count(&has_ended),
            unread: count(&|socket| !has_ended(socket) && is_unread(socket) && socket.idle_ms >= BURST_MS),
            // The connection whose dial passed the others over counts with them.
            left_behind: passed + u32::from(passed > 0),
            are_keepalives: sockets.iter().all(|socket| is_keepalive(socket, traces)),
            lazily_kept: sockets.iter().filter_map(|socket| calls(socket, traces)).map(lazily_kept).max(),
            state: heaviest(sockets.iter().map(|socket| (socket.state, 1))).first().map(|(state, _)| *state),
        }
    }

    /// How many of the `left` connections are stranded: those that were passed over, and the newest burst.
    /// The burst adds at most as many again, since a large one may be a pool. So 3 and a burst of 50 make 6.
    pub fn stranded(&self, left: u32) -> u32 {
        // If more were left than this census saw, the process dialled again afterwards, and passed over all the unused.
        let (passed_over, newest) = if left > self.held {
            (self.unused, left - self.unused)
        } else {
            (self.passed_over, self.newest)
        };
        left.min(passed_over + newest.min(passed_over))
    }
}
