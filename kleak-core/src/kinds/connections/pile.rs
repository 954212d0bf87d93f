//! Sockets that pile up: `abandoned`, `close_wait`, `dead_fd` and `half_closed`.
//!
//! A pile is found over all states together, and named after the state that most of it is in.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{
    evidence::{Filling, Pile, PileMembers, Released},
    held::Held,
    one_look,
    place::Side,
    side::SideView,
    summary::Sockets,
    unread,
};
use crate::{
    findings::{
        candidate::{Candidate, Pace, Slot},
        kind::FindingKind,
    },
    growth::{self, Episode, SLOW_GAIN, Stretch, UNUSED_AFTER, judge},
    kinds::{
        context::about,
        limits::{exhausted, headroom::HEADING_FOR_LIMIT},
        seen::Seen,
        symptoms::tally::StateCounts,
    },
    observation::SocketState,
};

pub fn evaluate(scope: &SideView) -> Option<Candidate> {
    let &SideView { context, view, side, muted, .. } = scope;
    let open = context.open_evidence(view.owner, &Slot::Pile { side, muted });
    if let Some(episode) = judge(scope, open.and_then(Seen::pile), context.clock).leak() {
        return Some(scope.followed(episode));
    }
    let sockets: Vec<_> = scope.sockets().filter(|held| scope.includes(held)).collect();
    let is_exhausted =
        exhausted::is_exhausted(context, view.owner, sockets.iter().map(|held| held.socket.pid));
    if context.settings.one_look {
        return scope.suggested(&sockets, is_exhausted);
    }
    let seen = match side {
        Side::InboundOpen => scope.filling(open.is_some(), &sockets),
        _ => one_look::dead_without_data(context, open.is_some(), &sockets)
            .map(|dead| scope.candidate(&dead, &dead)),
    };
    // At the limit nothing can grow. So the sockets from before the agent started are judged as `scan` would.
    seen.or_else(|| {
        let older = sockets.into_iter().filter(|held| !held.socket.age_is_exact);
        is_exhausted.then(|| scope.suggested(&older.collect::<Vec<_>>(), true))?
    })
}

impl SideView<'_> {
    /// The candidate of a pile that has been seen to grow.
    fn followed(&self, episode: Episode<PileMembers>) -> Candidate {
        let (clock, members) = (self.context.clock, &episode.members);
        let mut leaked = self.leaked(members, episode.onset);
        // An idle pool may be among them and outnumber them. So the finding is named after the tracked ones, which
        // are spread over the whole time of the leak.
        let typical: Vec<_> = leaked
            .iter()
            .copied()
            .filter(|held| members.tracked_sockets.contains(&held.usage.inode))
            .collect();
        if commonest(&typical).has_ended() {
            // The leak's sockets end after a while, so an open one that is older than that belongs to a pool.
            let ended = leaked.iter().filter(|held| held.socket.state.has_ended());
            let youngest = ended.map(|held| held.usage.unused).fold(f32::INFINITY, f32::min);
            leaked.retain(|held| held.socket.state.has_ended() || held.usage.unused < youngest);
        }
        let mut candidate = Candidate { onset: Some(episode.onset), ..self.candidate(&leaked, &typical) };
        if let [surplus] = self.surpluses_of(members).collect::<Vec<_>>()[..] {
            candidate.history = surplus.population.history.count.points(clock);
        }
        if episode.released_at.is_some() {
            // What is left may be a pool's, whose holder is not to blame.
            let Candidate { slot, about, onset, history, .. } = candidate;
            return Candidate { onset, history, ..Candidate::new(slot, about, Released(episode)) };
        }
        let grown = |part: &Stretch| self.surpluses_of(members).map(|it| it.grown(part)).sum();
        let floor = &self.view.history.total(self.side).floor;
        candidate.pace = episode.per_second(floor, clock, grown).map(Pace::PerSecond);
        if let Seen::Pile(pile) = &mut candidate.evidence {
            pile.episode = Some(episode);
        }
        candidate
    }

    /// What one look makes of these sockets.
    fn suggested(&self, sockets: &[&Held], is_exhausted: bool) -> Option<Candidate> {
        let stale = one_look::suggested(self.context, self.side, sockets, is_exhausted)?;
        let mut candidate = self.candidate(&stale, &stale);
        if let Seen::Pile(pile) = &mut candidate.evidence {
            pile.one_look = true;
        }
        Some(candidate)
    }

    /// Inbound connections that grow, whatever their use, in a process that is running out of descriptors.
    fn filling(&self, is_open: bool, sockets: &[&Held]) -> Option<Candidate> {
        let floor = &self.view.history.total(self.side).floor;
        let processes = sockets
            .iter()
            .filter_map(|held| Some(self.context.observation.processes.get(&held.socket.pid)?.1));
        let mut crowded =
            processes.filter(|it| u64::from(it.descriptors) * 2 > it.descriptor_limit).peekable();
        crowded.peek()?;
        let free = crowded.map(|it| it.descriptor_limit.saturating_sub(it.descriptors.into())).min()? as f32;
        let found = growth::find(UNUSED_AFTER, floor.known(), |part| floor.risen(part)).next();
        let rate =
            found.and_then(|it| growth::rate(floor, it.span(), it.stretch.end, |part| floor.risen(part)));
        let is_heading = rate.is_some_and(|rate| free < rate * HEADING_FOR_LIMIT);
        let pace = rate.map(|rate| Pace::PerSecond(rate / self.context.clock.seconds(1.0)));
        // At the limit nothing can grow any more.
        (is_heading || is_open && free < SLOW_GAIN as f32).then(|| Candidate {
            evidence: Seen::Filling(Filling {
                unused: Held::count(sockets.iter().copied().filter(|held| held.is_unused())),
                stale: Held::count(sockets.iter().copied().filter(|held| self.context.is_stale(held.socket))),
                oldest: sockets.iter().map(|held| held.socket.age()).max().unwrap_or_default(),
            }),
            pace,
            ..self.candidate(sockets, sockets)
        })
    }

    fn candidate(&self, leaked: &[&Held], typical: &[&Held]) -> Candidate {
        let sockets = Sockets::of(self.side.direction(), leaked.iter().map(|held| held.socket));
        let state = commonest(typical);
        // Each group has one key, so its address tells it apart.
        let groups: FxHashSet<_> = leaked.iter().map(|held| std::ptr::from_ref(held.group)).collect();
        let all = self.view.populations.iter().flat_map(|population| &population.sockets);
        let held = all.filter(|held| groups.contains(&std::ptr::from_ref(held.group)));
        let closed = held.clone().filter(|held| held.socket.state == SocketState::CloseWait);
        let pile = Pile {
            state,
            held: held.clone().map(|held| held.socket).collect(),
            stale: Held::count(held.filter(|held| self.context.is_stale(held.socket))),
            oldest: leaked.iter().map(|held| held.socket.age()).max().unwrap_or(Duration::ZERO),
            eof_read: Held::count(closed.clone().filter(|held| held.usage.has_read_eof)),
            eof_unread: Held::count(closed.filter(|held| !held.socket.fin_consumed)),
            unread_bytes: unread::bytes(
                leaked.iter().copied().filter(|held| unread::is_unread(self.context, held)),
            ),
            one_look: false,
            episode: None,
        };
        let slot = Slot::Pile { side: self.side, muted: self.muted };
        // Once a finding has its name, its summary speaks of all its sockets.
        let named_by =
            if self.context.open.in_slot(self.view.owner, &slot).is_some() { leaked } else { typical };
        let about = about(self.view, self.side, FindingKind::of_pile(state), named_by);
        let history = self.view.history.total(self.side).count.points(self.context.clock);
        let provenance = self.context.provenance(self.side, leaked);
        Candidate { provenance, ..Candidate::new(slot, about, pile).holding(sockets, history) }
    }
}

/// The state that most are in. In a tie it is the one that comes later in a socket's life.
pub fn commonest(sockets: &[&Held]) -> SocketState {
    let states: StateCounts = sockets.iter().map(|held| held.socket).collect();
    SocketState::ALL.into_iter().max_by_key(|state| states[*state]).unwrap_or(SocketState::Established)
}
