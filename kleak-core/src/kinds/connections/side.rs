//! All the sockets on one side of one owner, as the life cycle of a leak sees them.
//!
//! A pile is followed by a few of its sockets, so that it lasts for as long as it is held, whether or not it still grows.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{
    evidence::PileMembers, few, held::Held, history::OwnerView, one_look, place::Side, replicas::Replicas,
    surplus::Surplus,
};
use crate::{
    findings::{candidate::Slot, kind::FindingKind},
    growth::{Episode, Found, Growing, Growth, SLOW_GAIN, Stretch, UNUSED_AFTER, Windows},
    kinds::{
        context::Context,
        limits::headroom::{Gauge, Route},
    },
    observation::{GroupKey, Socket, SocketState, Speaker},
    ranking::dominates,
};

/// How many sockets a finding is followed by.
const TRACKED: u8 = 16;
/// A peer that takes this long to answer, over half a minute by default, holds its client up.
const SLOW_ANSWER: Windows = 0.0625;

/// One side of one owner, with either the sockets that a selector mutes or the others.
pub struct SideView<'a> {
    pub context: &'a Context<'a>,
    pub view: &'a OwnerView<'a>,
    pub side: Side,
    pub muted: bool,
    /// One for each place.
    pub surpluses: Vec<Surplus<'a>>,
    /// The groups that lead to a full server.
    crowded: &'a FxHashSet<GroupKey>,
    /// Its part in a leak that shows only over all the replicas of its workload.
    with_replicas: Option<Growth>,
}

impl<'a> SideView<'a> {
    /// `None` where there is nothing to judge: no finding, nothing stranded, and too few sockets for any other rule.
    pub fn new(
        context: &'a Context<'a>,
        view: &'a OwnerView<'a>,
        side: Side,
        muted: bool,
        crowded: &'a FxHashSet<GroupKey>,
        replicas: &Replicas,
    ) -> Option<Self> {
        let populations = view.populations.iter().filter(|population| population.side == side);
        let sockets = populations.clone().flat_map(|it| &it.sockets);
        if context.open.in_slot(view.owner, &Slot::Pile { side, muted }).is_none()
            && !sockets.clone().any(|held| held.usage.is_stranded)
            && Held::count(sockets) < SLOW_GAIN
        {
            return None;
        }
        let with_replicas = populations.clone().find_map(|it| replicas.part(view.owner, it.place));
        let with_replicas = with_replicas.filter(|_| side == Side::Outbound && !muted);
        let mut new = Self { context, view, side, muted, surpluses: Vec::new(), crowded, with_replicas };
        new.surpluses =
            populations.map(|it| Surplus::new(context.clock, view, it, |held| new.includes(held))).collect();
        Some(new)
    }

    /// Whether one of its processes has used over half of its descriptors, or of its ports to some address.
    fn is_near_limit(&self) -> bool {
        let (headroom, owner) = (self.context.headroom, self.view.owner);
        let fills = |held: &Held| {
            let ports = Route::of(held.socket)
                .and_then(|route| headroom.ports.get(&route))
                .filter(|it| it.group.owner == *owner);
            self.context
                .gauge(held.socket.pid)
                .into_iter()
                .chain(ports.map(|it| &it.gauge))
                .any(Gauge::is_past_half)
        };
        // Whatever fills half of a limit is among the newest sockets of some place.
        self.surpluses.iter().filter_map(|it| it.population.sockets.last()).any(fills)
    }

    pub fn includes(&self, held: &Held) -> bool {
        self.context.mutes(FindingKind::of_pile(held.socket.state), held) == self.muted
    }

    pub fn sockets(&self) -> impl Iterator<Item = &'a Held<'a>> {
        self.surpluses.iter().flat_map(|surplus| &surplus.population.sockets)
    }

    pub fn surpluses_of(&self, members: &PileMembers) -> impl Iterator<Item = &Surplus<'a>> {
        self.surpluses.iter().filter(|surplus| members.places.contains(surplus.population.place))
    }

    /// The sockets that make up a pile which has grown since `onset`.
    pub fn leaked(&self, members: &PileMembers, onset: Duration) -> Vec<&'a Held<'a>> {
        let oldest = self.context.clock.since(onset) + self.context.clock.step();
        let sockets = self.surpluses_of(members).flat_map(|surplus| &surplus.population.sockets);
        let is_leaked = |held: &&Held| {
            let is_tracked = || held.is_unused() && members.tracked_sockets.contains(&held.usage.inode);
            let is_alike = held.usage.is_stranded
                && held.usage.unused <= oldest
                && !(members.spares_twins && held.has_twin);
            (is_alike || is_tracked()) && self.includes(held)
        };
        sockets.filter(is_leaked).collect()
    }

    fn sum(&self, of: impl Fn(&Surplus) -> u32) -> u32 {
        self.surpluses.iter().map(of).fold(0, u32::saturating_add)
    }

    /// The places that have a part in this growth.
    fn parts(&self, stretch: &Stretch) -> impl Iterator<Item = &Surplus<'a>> {
        self.surpluses.iter().filter(|it| it.stranded.within(stretch).min(it.grown(&(0.0..stretch.end))) > 0)
    }

    /// Chooses the sockets that stand for `members`, among those that fell out of use between two ages.
    fn tracking(&self, members: &PileMembers, onset: Duration, from: Windows, to: Windows) -> PileMembers {
        PileMembers {
            tracked_sockets: pick_tracked(&self.leaked(members, onset), from, to),
            ..members.clone()
        }
    }
}

impl Growing for SideView<'_> {
    type Members = PileMembers;
    /// `notes` works out the reason for each place, so none is needed here.
    type Excuse = ();

    fn patiences(&self) -> impl Iterator<Item = Windows> {
        let mut patiences: Vec<_> = self.surpluses.iter().map(|surplus| surplus.patience).collect();
        patiences.sort_by(f32::total_cmp);
        patiences.dedup();
        patiences.into_iter()
    }

    fn extent(&self) -> Windows {
        // The search is costly, and fewer sockets cannot show a leak.
        let is_enough = self.sum(|surplus| surplus.stranded.total()) >= SLOW_GAIN;
        let surpluses = self.surpluses.iter().filter(|_| is_enough);
        surpluses.map(|surplus| surplus.stranded.oldest()).fold(0.0, f32::max)
    }

    fn gain(&self, part: &Stretch) -> u32 {
        self.sum(|surplus| surplus.gain(part))
    }

    fn rise_near_limit(&self, part: &Stretch) -> u32 {
        if self.is_near_limit() { self.sum(|surplus| surplus.grown(part)) } else { 0 }
    }

    fn excuse(&self, Growth { stretch, gain }: &Growth) -> Option<()> {
        let (total, is_open) = (&self.view.history.total(self.side).floor, self.side == Side::InboundOpen);
        let risen = total.risen(stretch).saturating_sub(self.sum(|surplus| surplus.excused(stretch)));
        // Connections that only move from one place to another leave the total flat.
        let has_moved = risen < gain / 2;
        // A server that fills up gains busy clients along with the silent ones. A leaking client adds only silent ones.
        let is_filling_up = is_open && !dominates(self.sum(|it| it.stranded.within(stretch)), risen);
        // Open inbound sockets are only a symptom, which must hurt now. Growth that stopped long ago does not.
        let is_over = is_open && total.risen(&(0.0..stretch.start / 2.0)) < gain / 4;
        (has_moved || is_filling_up || is_over).then_some(())
    }

    fn corroborated(&self) -> Option<Found> {
        let clock = self.context.clock;
        let few = self.surpluses.iter().filter_map(|it| {
            few::stuck_workers(it, clock).or_else(|| few::on_full_server(it, clock, self.crowded))
        });
        let small = || few.chain(self.with_replicas.clone()).find(|growth| self.excuse(growth).is_none());
        self.surpluses.iter().find_map(one_look::confirmed).or_else(small).map(Found::corroborated)
    }

    fn began(&self, Growth { stretch, .. }: &Growth) -> Windows {
        self.parts(stretch).map(|surplus| surplus.stranded.oldest_below(stretch.end)).fold(0.0, f32::max)
    }

    fn select(&self, Found { longest, .. }: &Found, onset: Duration) -> Option<PileMembers> {
        let stretch = &longest.stretch;
        let members = PileMembers {
            places: self.parts(stretch).map(|surplus| surplus.population.place.clone()).collect(),
            tracked_sockets: Vec::new(),
            spares_twins: self.parts(stretch).map(|surplus| surplus.excused(stretch)).sum::<u32>()
                > longest.gain / 4,
        };
        Some(self.tracking(&members, onset, stretch.start, self.began(longest)))
            .filter(|it| !it.tracked_sockets.is_empty())
    }

    fn remaining(&self, open: &Episode<PileMembers>) -> Option<PileMembers> {
        let tracked = &open.members.tracked_sockets;
        let followed =
            tracked.iter().filter(|inode| !self.context.observation.has_unfollowed(**inode)).count();
        // Sockets that a selector has come to match, or no longer does, now belong to the other slot.
        let is_held =
            |held: &&Held| held.is_unused() && tracked.contains(&held.usage.inode) && self.includes(held);
        let remains = self.sockets().filter(is_held).count() * 2 > followed;
        if followed == tracked.len() {
            return remains.then(|| open.members.clone());
        }
        // Those that have left the sample are replaced, while the others still speak for the pile.
        let age = self.context.clock.since(open.onset);
        (remains || followed == 0).then(|| self.tracking(&open.members, open.onset, UNUSED_AFTER, age))
    }

    fn regained(&self, open: &Episode<PileMembers>, since: Windows) -> (u32, PileMembers) {
        let oldest = since + UNUSED_AFTER;
        let again = |it: &Surplus| it.stranded.within(&(0.0..oldest)).min(it.grown(&(0.0..since)));
        let members = self.tracking(&open.members, open.onset, UNUSED_AFTER, oldest);
        (self.surpluses_of(&open.members).map(again).sum(), members)
    }

    /// A process leaks one socket for each request, so it leaks slowly while its peer answers slowly.
    fn is_held_up(&self, open: &Episode<PileMembers>, since: Windows) -> bool {
        let clock = self.context.clock;
        let is_slow = |socket: &Socket| {
            let waited = if socket.last_word == Some(Speaker::Us) {
                socket.silent_ms
            } else {
                socket.silent_ms.saturating_sub(socket.idle_ms)
            };
            socket.state == SocketState::Established
                && clock.windows_in(socket.silent_ms) < since + UNUSED_AFTER
                && clock.windows_in(waited) > SLOW_ANSWER
        };
        let mut sockets = self.surpluses_of(&open.members).flat_map(|surplus| &surplus.population.sockets);
        self.side == Side::Outbound && sockets.any(|held| is_slow(held.socket))
    }
}

/// Cuts the time between two ages into equal parts, and picks a socket from each. So a pool that opened in that time
/// gives only one, whatever its size.
fn pick_tracked(leaked: &[&Held], from: Windows, to: Windows) -> Vec<u32> {
    let mut slots = [None; TRACKED as usize];
    for held in leaked.iter().filter(|held| (from..=to).contains(&held.usage.unused)) {
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "rounds down, to a slot")]
        let slot = ((held.usage.unused - from) / (to - from) * f32::from(TRACKED - 1)) as usize;
        slots[slot] = Some(held.usage.inode);
    }
    slots.into_iter().flatten().collect()
}
