//! The rules. Each sees one group or one owner, and proposes candidates; none opens a finding.

mod context;
pub mod descriptors;
mod doubling;
pub mod exhausted;
mod exponential;
pub mod forecast;
pub mod goroutines;
mod growth;
mod lasting;
mod notes;
mod one_look;
mod pile;
mod rates;
mod release;
mod surplus;
mod suspicion;
mod unread;
mod waiting;

pub use context::Context;
use context::GroupView;

use super::candidate::Proposals;
use crate::history::{OwnerView, Present, Side, Tracks};

/// The symptoms, which are judged by destination.
pub fn of_groups(context: &Context, tracks: &Tracks, present: &Present, proposals: &mut Proposals) {
    let rules = [
        rates::write_after_fin,
        rates::reset_storm,
        rates::churn,
        waiting::stalled,
        waiting::unanswered,
        waiting::accept_queue,
    ];
    // A group that has gone can still have a rate.
    let gone = tracks.iter().filter(|(_, track)| track.absent > 0.0).map(|(key, _)| (key, &[][..]));
    for (key, groups) in present.iter().chain(gone) {
        if let Some(track) = tracks.get(key) {
            let view = GroupView { context, key, track, groups, tracks };
            proposals.candidates.extend(rules.iter().filter_map(|rule| rule(&view)));
        }
    }
}

/// The leaks of sockets, and the notes on those that are none.
pub fn of_owner(context: &Context, view: &OwnerView, proposals: &mut Proposals) {
    proposals.growing.extend(suspicion::evaluate(view));
    let first = proposals.candidates.len();
    let may_mute = context.store.pods.may_mute(context.settings, view.owner);
    for muted in [false, true].into_iter().filter(|muted| !muted || may_mute) {
        for side in Side::ALL {
            doubling::evaluate(context, view, side, muted, proposals);
            proposals.candidates.extend(pile::evaluate(context, view, side, muted));
        }
        proposals.candidates.extend(unread::evaluate(context, view, muted));
    }
    let found = &proposals.candidates[first..];
    let others =
        view.populations.iter().filter(|it| !found.iter().any(|found| found.covers(it.side, it.place)));
    proposals.remarks.extend(others.filter_map(|population| notes::evaluate(view, population)));
}
