//! What hurts at one destination or port, and accuses nobody: resets, broken pipes, churn, and connections that wait.

mod admission;
pub mod advice;
pub mod evidence;
mod rates;
pub mod tally;
pub mod track;
pub mod tracks;
mod view;
mod waiting;
pub mod words;

use super::{
    context::Context,
    symptoms::{
        tracks::{Present, Tracks},
        view::GroupView,
    },
};
use crate::findings::candidate::Proposals;

pub fn evaluate(context: &Context, tracks: &Tracks, present: &Present, proposals: &mut Proposals) {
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
