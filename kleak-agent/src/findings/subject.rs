//! What a rule is given to judge.

use std::{cell::OnceCell, collections::BTreeSet, time::Duration};

use super::{
    Settings,
    pile::Pile,
    trend::{self, LASTING},
};
use crate::{
    history::{Clock, History, Series, Track},
    naming::{Destination, Group, GroupKey},
    snapshot::{Direction, Event, Socket},
};

/// One group at one census, or with [`Destination::All`] all the outbound groups of one owner.
pub struct Subject<'a> {
    pub key: &'a GroupKey,
    pub track: &'a Track,
    pub groups: &'a [&'a Group],
    pub clock: &'a Clock,
    pub settings: &'a Settings,
    pub history: &'a History,
    /// When a finding about its growth last cleared with the sockets still held. They are old news.
    pub acquitted: Option<Duration>,
    /// Several rules ask for this, and it is looked for once.
    pub pile: OnceCell<Option<Pile>>,
}

/// Up to this many destinations of a process are named one by one; more are `*`.
const MAX_NAMED: usize = 8;

impl<'a> Subject<'a> {
    pub fn is_inbound(&self) -> bool {
        self.key.direction == Direction::Inbound
    }

    /// Whether this is about all of a process's destinations.
    pub fn is_spread(&self) -> bool {
        self.key.destination == Destination::All
    }

    pub fn sockets(&self) -> impl Iterator<Item = &'a Socket> + Clone + use<'a> {
        self.groups.iter().flat_map(|group| &group.sockets)
    }

    /// The sockets to destinations other than `named`.
    pub fn sockets_except<'b>(
        &self,
        named: &'b [Destination],
    ) -> impl Iterator<Item = &'a Socket> + Clone + use<'a, 'b> {
        let thin = self.groups.iter().filter(|group| !named.contains(&group.key.destination));
        thin.flat_map(|group| &group.sockets)
    }

    /// For `*`, the destinations that are judged on their own, since each has `enough` suspects or most of them.
    ///
    /// Otherwise `*` would repeat their findings, or add up a few healthy pools to a leak.
    pub fn named(&self, enough: u32, suspect: impl Fn(&Socket) -> bool) -> Vec<Destination> {
        if !self.is_spread() {
            return Vec::new();
        }
        let suspects = |group: &&Group| group.sockets.iter().filter(|socket| suspect(socket)).count();
        let counts: Vec<usize> = self.groups.iter().map(suspects).collect();
        let enough = (enough as usize).min(counts.iter().sum::<usize>() * 2 / 3 + 1);
        let large =
            self.groups.iter().zip(counts).filter(|(_, count)| *count >= enough).map(|(group, _)| group);
        let named: Vec<_> = large.take(MAX_NAMED + 1).map(|group| group.key.destination.clone()).collect();
        if named.len() > MAX_NAMED { Vec::new() } else { named }
    }

    pub fn is_stale(&self, socket: &Socket) -> bool {
        socket.idle() >= self.clock.stale_after
    }

    /// `to apiserver` or `on :8080`, for a summary.
    pub fn place(&self) -> String {
        match &self.key.destination {
            Destination::All => "to many destinations".to_owned(),
            Destination::Unknown => "to an unknown address".to_owned(),
            destination if self.is_inbound() => format!("on {destination}"),
            destination => format!("to {destination}"),
        }
    }

    /// The rate of an outbound `series`, if it has been at `per_second` for half a window or, with a finding
    /// `open`, is still about there.
    pub fn outbound_rate(&self, series: &Series, per_second: f32, open: bool) -> Option<f32> {
        if self.is_inbound() || self.is_spread() || !(open || trend::sustained(series, LASTING, per_second)) {
            return None;
        }
        let rate = series.mean(0.0, LASTING);
        let lasts = if open {
            trend::persists(rate, per_second, self.clock.seconds(LASTING))
        } else {
            series.known() >= LASTING
        };
        lasts.then_some(rate)
    }

    /// The processes to which any of `events` happened since the previous census.
    pub fn actors(&self, events: &[Event]) -> BTreeSet<u32> {
        let all = self.groups.iter().flat_map(|group| &group.events);
        let actors = all.filter(|(id, counts)| id.pid != 0 && events.iter().any(|event| counts[*event] > 0));
        actors.map(|(id, _)| id.pid).collect()
    }

    /// For an inbound group: whether its growth over the last `span` is that of its clients.
    ///
    /// A fleet that scales out brings more addresses, each with as many busy connections as before.
    pub fn clients_scale_out(&self, span: f32) -> bool {
        let track = self.track;
        let (count, clients) = (track.count.at(span), track.clients.at(span));
        let explained = (track.clients.at(0.0) - clients) * count / clients.max(1.0);
        let grown = track.count.at(0.0) - count;
        // Those that were there before may be idle; those that came since are not yet all stale if leaked.
        let active = track.tally.sockets.total() - track.tally.stale.total();
        let young = self.clock.stale_after;
        let (mut settled, mut settled_active) = (0_u32, 0_u32);
        for socket in self.sockets().filter(|socket| socket.age() >= young && socket.age_is_exact) {
            settled += 1;
            settled_active += u32::from(!self.is_stale(socket));
        }
        let busy = settled_active * 2 >= settled || (settled_active > 0 && active as f32 >= grown);
        self.is_inbound() && explained >= grown / 2.0 && busy
    }
}
