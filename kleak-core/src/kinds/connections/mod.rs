//! TCP connections that pile up, double or hold unread responses.
//!
//! `usage` tells whether one socket is used, `stranding` whether it was left behind, and `history` keeps each owner's
//! populations. `pile`, `doubling` and `unread` are the rules, `few` and `replicas` find small piles, and `notes`
//! says why the rest is no leak.

pub mod advice;
pub mod departures;
mod doubling;
pub mod ends;
pub mod evidence;
mod few;
pub mod held;
pub mod history;
pub mod links;
pub mod neighbours;
mod notes;
mod one_look;
pub mod other_ends;
mod pile;
pub mod place;
pub mod relaying;
pub mod replicas;
mod rhythm;
mod side;
mod stranding;
pub mod summary;
pub mod surplus;
mod suspicion;
pub mod traffic;
mod twins;
mod unread;
pub mod usage;
pub mod words;

use rustc_hash::FxHashSet;

use super::{
    connections::{history::OwnerView, place::Side, replicas::Replicas, side::SideView},
    context::Context,
};
use crate::{findings::candidate::Proposals, observation::GroupKey};

/// Proposes one owner's leaks of sockets, and notes on the populations that are none.
/// The `crowded` groups lead to a server that is full.
pub fn evaluate(
    context: &Context,
    view: &OwnerView,
    crowded: &FxHashSet<GroupKey>,
    replicas: &mut Replicas,
    proposals: &mut Proposals,
) {
    proposals.growing.extend(suspicion::evaluate(view));
    let first = proposals.candidates.len();
    let may_mute = context.pods.may_mute(context.settings, view.owner);
    for muted in [false, true].into_iter().filter(|muted| !muted || may_mute) {
        for side in Side::ALL {
            doubling::evaluate(context, view, side, muted, proposals);
            let Some(scope) = SideView::new(context, view, side, muted, crowded, replicas) else {
                continue;
            };
            proposals.candidates.extend(pile::evaluate(&scope));
            let surpluses = scope.surpluses;
            for surplus in surpluses.iter().filter(|_| side == Side::Outbound && !muted) {
                replicas.add(view.owner, surplus, &context.settings.node);
                proposals.stranded.extend(surplus.unexplained_by_group());
            }
        }
        proposals.candidates.extend(unread::evaluate(context, view, muted));
    }
    let found = &proposals.candidates[first..];
    let others =
        view.populations.iter().filter(|it| !found.iter().any(|found| found.covers(it.side, it.place)));
    proposals.notes.extend(others.filter_map(|population| notes::evaluate(view, population)));
}
