//! Goroutines that pile up: a group that grows and never shrinks, or a crowd stuck in a channel send.

mod report;
#[cfg(test)]
mod tests;
mod wording;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

pub use self::{
    report::{GoDetail, GoGroupDetail},
    wording::GroupEvidence,
};
use super::{Family, Rule, Test};
use crate::{
    findings::{
        Class, FindingKind,
        docket::{Docket, Pass},
        trend::{self, LASTING, MIN_GROWTH, QUIET, SCALES},
    },
    goroutines::{Group, Site},
    history::{Clock, GoHistory, GoProcess, GroupTrack, Stays, Windows},
    snapshot::ProcessId,
};

pub const RULE: Rule = Rule {
    test: Test::Process,
    family: Family::Alone,
    class: Class::Leak,
    inbound_class: Class::Leak,
    meaning: "Goroutines with one creator pile up, blocked in one place.",
    causes: &[
        "In a channel send: the receiver has gone, as when a watch is stopped and not drained, \
         or a result is sent unbuffered after its caller timed out.",
        "In a receive or select: an event handler, ticker or context is set up again and again, and never stopped.",
        "On a lock or in I/O: one holder or peer hangs, and nothing has a deadline.",
    ],
    next_step: "Open the line that they are blocked in, and find what should end that wait.",
};

/// A goroutine is long-lived once it has outlasted the longest healthy sawtooth, as a socket is.
pub const LONG_LIVED: Windows = Stays::AGES[0];
/// So many blocked senders at one place are a leak even when their number is flat, as spdystream's is once it
/// starts to release each after ten minutes.
const CROWD: u32 = 500;
/// "Never shrinks" allows one long-lived goroutine to end for this many that are added.
const STAYING: f32 = 25.0;
/// A server can have up to this many goroutines of one group for each connection: two, and a margin.
const PER_CONNECTION: f32 = 2.5;
/// A group that may belong to some of a filling server's connections is judged from this scale on,
/// by when a stay of two windows has ended.
const FILLING_SCALE: Windows = 2.0;
/// A finding outlasts this long a failure to read its process, and then has nothing left to stand on.
const UNREAD: Windows = 2.0;

/// Whether enough goroutines are blocked in one send, and not taking turns, to be a leak if they stay.
pub fn is_crowd(group: &Group) -> bool {
    stuck(group) >= CROWD
}

fn stuck(group: &Group) -> u32 {
    if group.site.is_channel_send() { group.count.saturating_sub(group.resumed) } else { 0 }
}

/// Why a group is part of a finding.
#[derive(Clone, Copy, Debug)]
enum Charge {
    /// It stands while the count is at `held` or more.
    Growth {
        scale: Windows,
        held: u32,
    },
    Crowd,
    /// A crowd that did not move between two looks.
    StillCrowd,
}

#[derive(Clone, Copy, Debug, Default)]
struct Suspicion {
    charge: Option<Charge>,
    crowd_since: Option<Duration>,
}

/// The history of the Go processes, and what the rule holds against their groups.
#[derive(Debug, Default)]
pub struct Goroutines {
    pub history: GoHistory,
    suspicions: FxHashMap<ProcessId, FxHashMap<Site, Suspicion>>,
}

/// A group that is part of a finding.
struct Culprit<'a> {
    pid: u32,
    track: &'a GroupTrack,
    charge: Charge,
}

impl Goroutines {
    /// Records one census, and gives each owner with a guilty group its one finding.
    pub(in crate::findings) fn hear(&mut self, docket: &mut Docket, pass: &Pass) {
        self.history.record(&pass.clock, pass.observation);
        if let Some(goroutines) = &pass.observation.goroutines {
            self.review(&pass.clock, goroutines.is_only_look);
        }
        let mut by_owner = BTreeMap::<_, (u32, Vec<Culprit>)>::new();
        let is_recent = |at| pass.clock.since(at) < UNREAD;
        for (id, process) in
            self.history.iter().filter(|(_, process)| process.counted_at.is_some_and(is_recent))
        {
            for (site, suspicion) in self.suspicions.get(id).into_iter().flatten() {
                if let (Some(charge), Some(track)) = (suspicion.charge, process.groups.get(site)) {
                    let (total, culprits) = by_owner.entry(Arc::clone(&process.owner)).or_default();
                    if culprits.last().is_none_or(|last| last.pid != id.pid) {
                        *total += process.total.as_ref().unwrap_or(&0);
                    }
                    culprits.push(Culprit { pid: id.pid, track, charge });
                }
            }
        }
        for (owner, (total, culprits)) in by_owner {
            let verdict = wording::verdict(&pass.clock, total, culprits);
            docket.settle(pass, &owner, None, FindingKind::Goroutines, verdict);
        }
    }

    /// Whether the group is part of a finding.
    pub fn accuses(&self, process: ProcessId, site: &Site) -> bool {
        self.suspicions.get(&process).and_then(|sites| sites.get(site)?.charge).is_some()
    }

    fn review(&mut self, clock: &Clock, is_only_look: bool) {
        let earlier = std::mem::take(&mut self.suspicions);
        for (id, process) in self.history.iter() {
            let Some(counted_at) = process.counted_at else { continue };
            // No smaller group can be charged, or stay so.
            for (site, track) in
                process.groups.iter().filter(|(_, track)| track.floor.count() >= MIN_GROWTH / 2)
            {
                let old = earlier.get(id).and_then(|sites| sites.get(site)).copied().unwrap_or_default();
                let crowd_since = is_crowd(&track.latest).then(|| old.crowd_since.unwrap_or(counted_at));
                let lasted = crowd_since.map(|since| clock.windows(counted_at.saturating_sub(since)));
                let charge = old
                    .charge
                    .filter(|charge| stands(clock, track, *charge))
                    .or_else(|| growth(clock, process, track))
                    .or_else(|| (lasted? >= LASTING).then_some(Charge::Crowd))
                    .or_else(|| {
                        (is_only_look && lasted.is_some() && track.latest.resumed == 0)
                            .then_some(Charge::StillCrowd)
                    });
                if charge.is_some() || crowd_since.is_some() {
                    self.suspicions
                        .entry(*id)
                        .or_default()
                        .insert(site.clone(), Suspicion { charge, crowd_since });
                }
            }
        }
    }
}

fn has_grown_lately(clock: &Clock, track: &GroupTrack) -> bool {
    clock.since(track.record.1) < QUIET
}

/// A charge outlasts the sign that brought it, until half of the goroutines behind it have gone.
fn stands(clock: &Clock, track: &GroupTrack, charge: Charge) -> bool {
    match charge {
        Charge::Growth { held, .. } => track.floor.count() >= held && has_grown_lately(clock, track),
        Charge::Crowd | Charge::StillCrowd => {
            track.floor.count().saturating_sub(track.latest.resumed) >= CROWD / 2
        }
    }
}

fn growth(clock: &Clock, process: &GoProcess, track: &GroupTrack) -> Option<Charge> {
    if !has_grown_lately(clock, track) {
        return None;
    }
    SCALES.into_iter().find_map(|scale| {
        if !trend::grows_steadily(&track.floor, scale) {
            return None;
        }
        let span = 2.0 * scale;
        let grown = track.floor.risen_within(span);
        let old_ones_leave = track.departures.mean(0.0, span) * span * STAYING > grown as f32;
        let is_leak = !old_ones_leave && !serves_connections(process, track, scale, grown);
        is_leak.then_some(Charge::Growth { scale, held: track.floor.count() - grown / 2 })
    })
}

/// Whether a server's new clients account for the growth. Then the socket rules judge it, which know each
/// client's address and that the server may be the victim.
fn serves_connections(process: &GoProcess, track: &GroupTrack, scale: Windows, grown: u32) -> bool {
    let group = &track.latest;
    // An idle connection's goroutines read or receive. They do not rest in a send.
    if stuck(group) > group.count / 2 {
        return false;
    }
    let span = 2.0 * scale;
    // Connections that come with an outbound one each are of the process's own making.
    let clients = process.inbound.risen_within(span).saturating_sub(process.outbound.risen_within(span));
    let is_one_for_each = grown * 2 >= clients || &*group.site.wait_reason == "IO wait";
    grown as f32 <= clients as f32 * PER_CONNECTION && (is_one_for_each || scale < FILLING_SCALE)
}
