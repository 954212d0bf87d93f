//! TCP connections that pile up, double or hold unread responses.
//!
//! `usage` tells whether one socket is used, `stranding` whether it was left behind, and `history` keeps each owner's
//! populations. `pile`, `doubling` and `unread` are the rules, and `notes` says why the rest is no leak.

pub mod advice;
pub mod departures;
mod doubling;
pub mod ends;
pub mod evidence;
pub mod held;
pub mod history;
pub mod neighbours;
mod notes;
mod one_look;
pub mod other_ends;
mod pile;
pub mod place;
pub mod relaying;
mod rhythm;
mod side;
mod stranding;
pub mod summary;
mod surplus;
mod suspicion;
pub mod traffic;
mod twins;
mod unread;
pub mod usage;
pub mod words;

use super::{
    connections::{history::OwnerView, place::Side},
    context::Context,
};
use crate::findings::candidate::Proposals;

/// Proposes one owner's leaks of sockets, and notes on the populations that are none.
pub fn evaluate(context: &Context, view: &OwnerView, proposals: &mut Proposals) {
    proposals.growing.extend(suspicion::evaluate(view));
    let first = proposals.candidates.len();
    let may_mute = context.pods.may_mute(context.settings, view.owner);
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
    proposals.notes.extend(others.filter_map(|population| notes::evaluate(view, population)));
}
