//! What has become of each client's new connections: the server has admitted them, or turned them away.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    growth::{Clock, Floor, LASTING, Series, Windows},
    observation::{Destination, Direction, Event, Events, Group, GroupKey, Observation, Socket, SocketState},
    table,
};

/// How far back the rule looks.
pub const REMEMBERED: Windows = 4.0;
/// A connection that is still open at this age, 19 seconds by default, was admitted.
const SETTLED: Windows = 1.0 / 32.0;
/// A login and the first request take no more segments than this.
const GREETING_SEGMENTS: u32 = 8;
/// An error line has between so many bytes. The longest is PostgreSQL's, when it comes after the password.
const ERROR_LINE: (u64, u64) = (20, 400);
/// A server that ends the connection itself after this little has not served a request.
const CURT: u64 = 256;
/// A refusal is shorter than a login with its first answer by at least this much.
const SHORTER_BY: u64 = 32;
/// Over TLS, PostgreSQL refuses after the handshake, which takes more bytes than the first number. The refusal lacks
/// the list of settings that follows a login, so it is shorter than that by more than the second number.
const INSIDE_TLS: (u64, u64) = (1500, 240);
/// The spans over which refusals are counted. Clients that dial seldom need the longer ones.
pub const SPANS: [Windows; 3] = [LASTING, 1.0, 2.0];

/// The outbound groups that have lately dialled or hold connections. The table is up to half empty, so they are boxed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Admissions(pub FxHashMap<GroupKey, Box<Client>>);

/// The rates are in connections a window.
#[derive(Debug, Serialize, Deserialize)]
pub struct Client {
    /// The network namespace, for a loopback address. Each has its own.
    pub network: Option<u32>,
    /// Its established connections.
    pub held: Series,
    pub floor: Floor,
    /// How many of them are older than each of [`SPANS`].
    pub old: [u32; SPANS.len()],
    pub admitted: Series,
    pub turned_away: Series,
    /// The turned-away connections that were refused or reset, which a healthy client's short exchange never is.
    pub rejected: Series,
    /// The least that an admitted connection had received after its login and first request.
    greeting: Option<u32>,
    /// Those that opened before the previous census, and may have ended since.
    opened_before: u64,
    /// Since it last held a connection or dialled.
    absent: Windows,
}

impl Admissions {
    pub fn record(&mut self, clock: &Clock, observation: &Observation) {
        self.0.values_mut().for_each(|client| client.absent += clock.step());
        for group in observation.groups.iter().filter(|group| is_one_server(&group.key)) {
            let mut events = Events::default();
            group.events.iter().for_each(|(_, more)| events += more);
            // One connection that only lies there says nothing, and a wide fan-out has thousands of those.
            if !self.0.contains_key(&group.key) && (group.sockets.len() > 1 || events != Events::default()) {
                self.0.insert(group.key.clone(), Box::new(Client::new(network(observation, group))));
            }
            if let Some(client) = self.0.get_mut(&group.key) {
                client.absent = 0.0;
                client.record(clock, &group.sockets, &events);
            }
        }
        self.0.retain(|_, client| {
            if client.absent > 0.0 {
                client.record(clock, &[], &Events::default());
            }
            // Most groups that only come and go are of no further interest once they have gone.
            client.absent
                < if client.turned_away.peak(0.0, LASTING * 2.0) > 0.0 { REMEMBERED } else { LASTING }
        });
        table::shrink(&mut self.0);
    }
}

fn is_one_server(group: &GroupKey) -> bool {
    group.direction == Direction::Outbound
        && !matches!(group.destination, Destination::Other | Destination::Unknown)
}

fn network(observation: &Observation, group: &Group) -> Option<u32> {
    let dialler =
        || group.events.iter().find_map(|(id, _)| Some(observation.processes.get(&id.pid)?.1.network));
    let is_loopback = matches!(group.key.destination, Destination::Address(peer) if peer.ip.is_loopback());
    is_loopback.then(|| group.sockets.first().map(|socket| socket.network).or_else(dialler).unwrap_or(0))
}

impl Client {
    fn new(network: Option<u32>) -> Self {
        let series = || Series::new(REMEMBERED, 32);
        let (held, admitted, turned_away, rejected) = (series(), series(), series(), series());
        Self {
            network,
            held,
            floor: Floor::default(),
            old: [0; _],
            admitted,
            turned_away,
            rejected,
            greeting: None,
            opened_before: 0,
            absent: 0.0,
        }
    }

    fn record(&mut self, clock: &Clock, sockets: &[Socket], events: &Events) {
        let step = clock.step();
        let (mut admitted, mut turned_away, mut held) = (0, 0, 0);
        self.old = [0; _];
        for socket in sockets {
            let (is_open, weight) = (socket.state == SocketState::Established, u64::from(socket.weight));
            held += u32::from(is_open) * socket.weight;
            for (old, span) in self.old.iter_mut().zip(SPANS) {
                *old += u32::from(is_open && clock.windows_in(socket.age_ms) >= span) * socket.weight;
            }
            if !socket.age_is_exact || !(SETTLED..SETTLED + step).contains(&clock.windows_in(socket.age_ms)) {
                continue;
            }
            if is_open && socket.received.bytes > 0 && socket.sent.segments <= GREETING_SEGMENTS {
                self.greeting = Some(self.greeting.unwrap_or(u32::MAX).min(socket.received.bytes));
            }
            admitted += u64::from(is_open) * weight;
            // A client that leaks may not close the connections that were turned away either.
            let is_ended_by_server =
                socket.state == SocketState::CloseWait && self.is_refusal(socket.received.bytes.into(), true);
            turned_away += u64::from(is_ended_by_server) * weight;
        }

        // Old connections close too. So at most as many closes count as there were openings in the last two censuses.
        let opened =
            events[Event::Opened] + std::mem::replace(&mut self.opened_before, events[Event::Opened]);
        // The kernel wipes the counts of a connection that its own process aborts, so such a one tells nothing.
        let closed = events[Event::Closed].saturating_sub(events[Event::SentAbort]);
        let resets = events[Event::ReceivedError] + events[Event::ReceivedUnnoticed];
        let (brief, mut rejected) = (closed.min(opened), events[Event::ReceivedRefused]);
        let bytes = events[Event::BytesAtClose].checked_div(closed).unwrap_or(0);
        if self.is_refusal(bytes, events[Event::ClosedFirst] * 2 < closed) {
            turned_away += brief;
            rejected += if bytes <= CURT { resets.min(brief) } else { 0 };
        } else {
            admitted += brief;
        }
        turned_away += events[Event::ReceivedRefused];

        self.held.record(step, held as f32);
        self.floor.follow(step, held);
        for (series, count) in [
            (&mut self.admitted, admitted),
            (&mut self.turned_away, turned_away),
            (&mut self.rejected, rejected),
        ] {
            series.record(step, if step > 0.0 { count as f32 / step } else { 0.0 });
        }
    }

    /// Whether a connection that ended after receiving so many bytes got an error, and not what it came for.
    fn is_refusal(&self, bytes: u64, is_ended_by_server: bool) -> bool {
        let shorter_by =
            |bytes_less| self.greeting.map(|greeting| u64::from(greeting).saturating_sub(bytes_less));
        let is_error_line = (ERROR_LINE.0..=ERROR_LINE.1).contains(&bytes)
            && shorter_by(SHORTER_BY).is_none_or(|longest| bytes <= longest);
        let is_inside_tls =
            shorter_by(INSIDE_TLS.1).is_some_and(|longest| (INSIDE_TLS.0..=longest).contains(&bytes));
        is_ended_by_server && bytes <= CURT || is_error_line || is_inside_tls
    }
}
