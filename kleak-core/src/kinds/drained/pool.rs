//! What is remembered of one pool: the connections of one process to one destination.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    growth::{Series, Windows},
    kinds::{connections::held::Held, context::Context},
    observation::Capture,
};

/// A pause in a pool's use is forgotten over this much further use. A pause that is longer counts as this long.
const PAUSES_FADE: Windows = 1.0;
/// A pool with spare connections comes back to them seldom, so that is remembered for longer.
const RETURNS_FADE: Windows = 12.0;
/// How far back the waiting of clients is remembered.
const REMEMBERED: Windows = 24.0;
/// A pool goes round all its connections if this share of them is used between two censuses.
const ROTATING: f32 = 0.75;
/// At most this many callers of one pool are counted. A program has more only by generating code.
const MAX_CALLERS: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
pub struct Pool {
    /// Sorted by inode.
    pub members: Vec<Member>,
    /// Since any payload passed, or the process dialled this destination.
    pub silence: Windows,
    /// The longest silence that has lately ended.
    pub longest_pause: Windows,
    /// The longest that a connection has lately been passed over, and was then used or closed after all.
    pub longest_return: Windows,
    /// How many of its requests are in flight, on average, while it is in use.
    pub in_flight: f32,
    /// Since it last gained a connection.
    pub since_growth: Windows,
    /// How many censuses have found it in use.
    pub uses: u8,
    /// Since a connection that was past its handshake got an answer.
    pub since_answer: Option<Windows>,
    /// Whether the process has read a request since the pool fell silent, and left it waiting.
    pub has_new_waiter: bool,
    /// The process's waiting clients, less its own requests in flight. What is left waits for something inside it.
    pub waiting: Series,
    /// The process's requests in flight to other destinations.
    pub elsewhere: Series,
    /// For each stack that was seen to use a connection last, how often that connection was used again.
    pub returns: BTreeMap<Capture, u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Member {
    pub inode: u32,
    /// Since its last payload.
    pub idle: Windows,
    /// The pool has preferred another connection to it in a way that it would not, had this one been returned.
    pub is_passed_over: bool,
    was_active: bool,
    pub last_user: Capture,
}

/// What one census found of a pool's process.
pub struct Load {
    /// The requests that it has read and not answered, and the age of the newest.
    pub waiting: u32,
    pub newest_waiter: Windows,
    /// Its own requests and connects that are unanswered, to any destination.
    pub in_flight: u32,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            members: Vec::new(),
            silence: 0.0,
            longest_pause: 0.0,
            longest_return: 0.0,
            in_flight: 0.0,
            since_growth: 0.0,
            uses: 0,
            since_answer: None,
            has_new_waiter: false,
            waiting: Series::new(REMEMBERED, 64),
            elsewhere: Series::new(REMEMBERED, 64),
            returns: BTreeMap::new(),
        }
    }
}

impl Pool {
    /// Takes in one census. `sockets` are sorted by inode. `load` is absent for a process that has no clients.
    pub fn record(&mut self, context: &Context, sockets: &[&Held], has_dialled: bool, load: Option<&Load>) {
        let (clock, step) = (context.clock, context.clock.step());
        let idle =
            sockets.iter().map(|held| clock.windows_in(held.socket.idle_ms)).fold(f32::INFINITY, f32::min);
        let unbroken = if self.members.is_empty() { idle } else { self.silence + step };
        self.silence = if has_dialled { 0.0 } else { idle.min(unbroken) };
        if self.silence < step {
            let faded = self.longest_pause * (-step / PAUSES_FADE).exp();
            self.longest_pause = faded.max((unbroken - self.silence).min(PAUSES_FADE));
            (self.uses, self.has_new_waiter) = (self.uses.saturating_add(1), false);
        }
        let is_answered =
            |held: &&Held| held.usage.is_reused == Some(true) && held.activity.received.segments > 0;
        self.since_answer =
            if sockets.iter().any(is_answered) { Some(0.0) } else { self.since_answer.map(|it| it + step) };

        let own = Held::count(sockets.iter().copied().filter(|held| held.awaits_server()));
        if self.silence < step {
            self.in_flight += (own as f32 - self.in_flight) * (step / PAUSES_FADE).min(1.0);
        }
        let (waiting, elsewhere) = load.map_or((0, 0), |it| (it.waiting, it.in_flight.saturating_sub(own)));
        // Its own requests end when it falls silent. If no client waited for them, that must not look like a rise.
        let waits_here = waiting as f32 - elsewhere as f32;
        self.waiting.record(step, (waits_here - own as f32).max(waits_here.min(0.0)));
        self.elsewhere.record(step, elsewhere as f32);
        self.has_new_waiter |= load.is_some_and(|it| it.newest_waiter < self.silence);
        self.follow_members(context, sockets);
    }

    /// A pool lends the connection that was returned last, or goes round them all. So a connection was passed over if
    /// it stays silent while one that was idle for longer is used, the pool grows, or all the others take their turn.
    fn follow_members(&mut self, context: &Context, sockets: &[&Held]) {
        let (clock, before) = (context.clock, std::mem::take(&mut self.members));
        let earlier = |held: &Held| {
            before.binary_search_by_key(&held.usage.inode, |it| it.inode).ok().map(|at| before[at])
        };
        let is_active =
            |held: &Held| clock.windows_in(held.socket.idle_ms) < clock.step() || held.awaits_server();
        let (mut deepest, mut lent, mut in_turn) = (0.0_f32, 0.0, 0.0);
        for (held, member) in sockets.iter().filter_map(|held| Some((held, earlier(held)?))) {
            lent += f32::from(!member.is_passed_over);
            if is_active(held) {
                (deepest, in_turn) = (deepest.max(member.idle), in_turn + f32::from(member.was_active));
                if self.returns.len() < MAX_CALLERS && matches!(member.last_user, Capture::Stack(_)) {
                    *self.returns.entry(member.last_user).or_default() += 1;
                }
            }
        }
        let is_still_silent = |member: &&Member| {
            sockets
                .binary_search_by_key(&member.inode, |held| held.usage.inode)
                .is_ok_and(|at| !is_active(sockets[at]))
        };
        let returned = before.iter().filter(|member| member.is_passed_over && !is_still_silent(member));
        let faded = self.longest_return * (-clock.step() / RETURNS_FADE).exp();
        self.longest_return = returned.map(|member| member.idle + clock.step()).fold(faded, f32::max);
        let has_grown = sockets.len() > before.len();
        self.since_growth = if has_grown { 0.0 } else { self.since_growth + clock.step() };
        let is_rotating = in_turn > 0.0 && in_turn >= ((lent - 1.0) * ROTATING).floor();
        let was_rotating = before.iter().all(|it| it.was_active || it.is_passed_over);
        self.members.extend(sockets.iter().map(|held| {
            let is_passed_over = |it: Member| {
                it.is_passed_over || it.idle < deepest || has_grown || was_rotating && is_rotating
            };
            Member {
                inode: held.usage.inode,
                idle: clock.windows_in(held.socket.idle_ms),
                is_passed_over: !is_active(held) && earlier(held).is_some_and(is_passed_over),
                was_active: is_active(held),
                last_user: context.traces.trace(held.socket).map_or(Capture::None, |trace| trace.last_user),
            }
        }));
    }
}
