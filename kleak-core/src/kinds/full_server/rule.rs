//! Judges each server by all its clients on this node, since each of them alone may dial only now and then.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use rustc_hash::FxHashMap;

use super::{
    evidence::{Occupant, TurnedAway},
    history::{Admissions, Client, REMEMBERED, SPANS},
};
use crate::{
    findings::{
        candidate::{About, Candidate, Note, Reason, Slot},
        kind::FindingKind,
    },
    growth::{self, LASTING, Series, Stretch, UNUSED_AFTER, Windows, nearest},
    kinds::{
        connections::{other_ends, summary::Sockets},
        context::Context,
        limits::evidence::Forecast,
        seen::Seen,
    },
    observation::{Direction, Group, GroupKey, Socket, SocketState},
};

/// Fewer connections that were turned away are an accident.
const LEAST_TURNED_AWAY: f32 = 3.5;
/// A server that holds fewer connections from this node cannot be seen to keep the old ones.
const LEAST_HELD: f32 = 4.0;
/// A full server keeps at least this share of its connections. One that is down or restarts drops them all.
const KEPT: f32 = 0.5;
/// It has filled up if it has lately gained the first number of connections, or steadily the second.
const FILLED_BY: (u32, u32) = (3, 8);
/// If a program was admitted this often before, the change to refusals is plain.
const OFTEN: f32 = 8.0;
/// The time before the refusals is looked for in these steps, and is up to this long.
const STEP: Windows = 0.25;
const BEFORE: Windows = 1.5;
/// How many clients the server's note lists.
const MAX_OCCUPANTS: usize = 10;

type Clients<'a> = Vec<(&'a GroupKey, &'a Client)>;

pub struct FullServer<'a> {
    clients: Clients<'a>,
    /// The clients that it turns away.
    victims: Clients<'a>,
    /// The present groups of its clients.
    groups: FxHashMap<&'a GroupKey, &'a Group>,
}

pub fn find<'a>(context: &Context<'a>, admissions: &'a Admissions) -> Vec<FullServer<'a>> {
    let server = |(key, client): (&'a GroupKey, &Client)| (&key.destination, client.network);
    let all = || admissions.0.iter().map(|(key, client)| (key, &**client));
    let doubtful = all().filter(|(_, client)| client.turned_away.peak(0.0, SPANS[2]) > 0.0);
    let mut servers: BTreeMap<_, Clients> = doubtful.map(|it| (server(it), Vec::new())).collect();
    for client in all().take_while(|_| !servers.is_empty()).collect::<Vec<_>>() {
        servers.entry(server(client)).and_modify(|clients| clients.push(client));
    }
    let mut full: Vec<_> =
        servers.into_values().filter_map(|clients| judge_server(context, clients)).collect();
    let index: FxHashMap<_, _> = full
        .iter()
        .enumerate()
        .flat_map(|(at, it)| it.clients.iter().map(move |(key, _)| (*key, at)))
        .collect();
    for group in context.observation.groups.iter().take_while(|_| !index.is_empty()) {
        if let Some(at) = index.get(&group.key) {
            full[*at].groups.insert(&group.key, group);
        }
    }
    full
}

fn slot(group: &GroupKey) -> Slot {
    Slot::FullServer(group.destination.clone())
}

/// How many connections one of the rates of these clients amounts to between two ages.
fn count(clients: &[(&GroupKey, &Client)], rate: fn(&Client) -> &Series, from: Windows, to: Windows) -> f32 {
    clients.iter().map(|(_, client)| rate(client).mean(from, to) * (to - from)).sum()
}

fn turned_away(clients: &[(&GroupKey, &Client)], from: Windows, to: Windows) -> f32 {
    count(clients, |client| &client.turned_away, from, to)
}

/// The connections that these clients held so long ago.
fn held(clients: &Clients, age: Windows) -> f32 {
    clients.iter().filter(|(_, it)| age <= it.held.known()).map(|(_, it)| it.held.at(age)).sum()
}

/// Ages from `first` up to what is remembered.
fn ages(first: Windows) -> impl Iterator<Item = Windows> {
    std::iter::successors(Some(first), |age| Some(age + STEP)).take_while(|age| *age < REMEMBERED)
}

fn judge_server<'a>(context: &Context, mut clients: Clients<'a>) -> Option<FullServer<'a>> {
    // The replicas of one program behave alike, so a new one is judged by what the older ones did before.
    clients.sort_by_key(|(key, _)| (&key.owner.namespace, &key.owner.process, &key.owner));
    let programs = || {
        clients.chunk_by(|(a, _), (b, _)| {
            (&a.owner.namespace, &a.owner.process) == (&b.owner.namespace, &b.owner.process)
        })
    };
    let is_open = |(key, _): &(&GroupKey, &Client)| context.open.in_slot(&key.owner, &slot(key)).is_some();
    let is_known = clients.iter().any(is_open);
    let risen = |part: &Stretch| clients.iter().map(|(_, it)| it.floor.risen(part)).sum::<u32>();
    let known = clients.iter().map(|(_, it)| it.floor.known()).fold(0.0, f32::max);
    let has_filled =
        risen(&(LASTING..REMEMBERED)) >= FILLED_BY.0 || growth::best_gain(0.0, known, risen) >= FILLED_BY.1;

    let victims = SPANS.into_iter().enumerate().find_map(|(index, span)| {
        let old: f32 = clients.iter().map(|(_, it)| it.old[index] as f32).sum();
        if old < LEAST_HELD.max(KEPT * held(&clients, span).max(held(&clients, span + LASTING))) {
            return None;
        }
        let is_victim = |program: &&[_]| {
            // Once the server is known to be full, a client that has only just begun needs no past.
            let is_newcomer = || program.iter().all(|(_, it): &(_, &Client)| it.held.known() < span + STEP);
            is_known && (program.iter().any(is_open) || is_newcomer())
                || is_newly_turned_away(program, span, is_known || has_filled)
        };
        let victims: Vec<_> = programs().filter(is_victim).flatten().copied().collect();
        let (recent, earlier) =
            (turned_away(&victims, 0.0, span / 2.0), turned_away(&victims, span / 2.0, span));
        // A slot that comes free is taken at once, so a full server still admits a few.
        let admitted = |to| count(&victims, |client| &client.admitted, 0.0, to);
        let is_full = if is_known {
            recent > 0.0 && admitted(LASTING) <= 2.0 * turned_away(&victims, 0.0, LASTING) + 1.5
        } else {
            recent + earlier >= LEAST_TURNED_AWAY
                && recent.min(earlier) > 0.0
                && admitted(span) * 2.0 <= recent + earlier
        };
        is_full.then_some(victims)
    })?;
    let victims = victims
        .into_iter()
        .filter(|it| turned_away(&[*it], 0.0, if is_open(it) { REMEMBERED } else { 1.0 }) > 0.0)
        .collect();
    Some(FullServer { clients, victims, groups: FxHashMap::default() })
}

/// Whether a program's connections have begun to end at once. One that has always made short ones beside its pool, or
/// that begins to while nothing else has changed, is not being turned away.
fn is_newly_turned_away(program: &[(&GroupKey, &Client)], span: Windows, has_filled: bool) -> bool {
    let (recent, known) =
        (turned_away(program, 0.0, span), program.iter().map(|(_, it)| it.held.known()).fold(0.0, f32::max));
    let is_rejected = count(program, |client| &client.rejected, 0.0, span) * 2.0 > recent;
    let was_calm = |from: Windows| {
        let to = known.min(from + BEFORE);
        // At the present rate, that time would have had some.
        let expected = recent / span * (to - from);
        let was_admitted_often = || count(program, |client| &client.admitted, from, to) >= OFTEN;
        expected >= 2.0
            && turned_away(program, from, to) <= expected / 8.0
            && (has_filled || is_rejected || was_admitted_often())
    };
    recent > 0.0 && ages(span).take_while(|from| from + STEP <= known).any(was_calm)
}

impl FullServer<'_> {
    /// The groups of all its clients on this node.
    pub fn groups(&self) -> impl Iterator<Item = GroupKey> {
        self.clients.iter().map(|(key, _)| (*key).clone())
    }

    fn sockets(&self, key: &GroupKey) -> impl Iterator<Item = &Socket> + Clone {
        let sockets = self.groups.get(key).copied().into_iter().flat_map(|group| &group.sockets);
        sockets.filter(|socket| socket.state == SocketState::Established)
    }

    /// A symptom on each client that is turned away.
    pub fn candidates(&self, context: &Context) -> Vec<Candidate> {
        let candidate = |&(key, client): &(&GroupKey, &Client)| {
            let open = context.open.in_slot(&key.owner, &slot(key));
            let turned_away = match open.map(|open| &open.evidence) {
                Some(Seen::TurnedAway(open)) => {
                    open.turned_away + u64::from(nearest(client.turned_away.at(0.0) * context.clock.step()))
                }
                _ => nearest(turned_away(&[(key, client)], 0.0, SPANS[2])).into(),
            };
            let sockets = Sockets::of(Direction::Outbound, self.sockets(key));
            let seen = TurnedAway { held: sockets.states.total(), turned_away };
            let about = About::of_group(key, FindingKind::Exhausted);
            let mut candidate =
                Candidate::new(slot(key), about, seen).holding(sockets, client.held.points(context.clock));
            if candidate.size == 0 {
                let diallers =
                    self.groups.get(key).into_iter().flat_map(|group| &group.events).map(|(id, _)| id.pid);
                candidate = candidate.blaming(1, diallers.filter(|pid| *pid != 0));
            }
            Candidate {
                forecast: Forecast { server: Some(Duration::ZERO), ..Forecast::default() },
                ..candidate
            }
        };
        self.victims.iter().map(candidate).collect()
    }

    /// Where the server is on this node: a note on it that lists who fills it.
    pub fn note(&self, context: &Context) -> Option<Note> {
        let theirs = self.clients.iter().flat_map(|(key, _)| self.sockets(key));
        let (server, holders) = other_ends::server_of(context.observation, theirs)?;
        let unused_ms = context.clock.millis(UNUSED_AFTER);
        let occupant = |(key, _): &(&GroupKey, _)| Occupant {
            owner: key.owner.clone(),
            sockets: Socket::count(self.sockets(key)),
            unused: Socket::count(self.sockets(key).filter(|socket| socket.idle_ms >= unused_ms)),
        };
        let mut occupants: Vec<_> = self.clients.iter().map(occupant).filter(|it| it.sockets > 0).collect();
        occupants.sort_by_key(|it| Reverse((it.unused, it.sockets)));
        occupants.truncate(MAX_OCCUPANTS);
        let about = About::of_group(&server.key, FindingKind::Exhausted);
        Some(Note::new(about, holders, server.size(), Reason::Full(occupants)))
    }
}
