//! Sockets that pile up: `abandoned`, `close_wait`, `dead_fd` and `half_closed`.
//!
//! A pile is found over all states together, and named after the state that most of it is in. It is then followed
//! by a few of its sockets, so that it lasts for as long as it is held, whether or not it still grows.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{
    context::{Context, about},
    exhausted,
    forecast::HEADING_FOR_LIMIT,
    growth::{self, Growth, SLOW_GAIN},
    one_look, release,
    surplus::{self, Surplus},
    unread,
};
use crate::{
    findings::{
        candidate::{Candidate, Evidence, Pace, Pile, PileState, RuleState, Slot},
        kind::FindingKind,
        sockets::Sockets,
    },
    history::{Held, OwnerView, Side, StateCounts, UNUSED_AFTER, Windows},
    snapshot::SocketState,
};

/// How many sockets a finding is followed by.
const TRACKED: u8 = 16;

/// One side of one owner, with either the sockets that `--ignore` mutes or the others.
struct Scope<'a> {
    context: &'a Context<'a>,
    view: &'a OwnerView<'a>,
    side: Side,
    muted: bool,
    surpluses: Vec<Surplus<'a>>,
}

pub fn evaluate(context: &Context, view: &OwnerView, side: Side, muted: bool) -> Option<Candidate> {
    let open = context.store.get(view.owner, &Slot::Pile { side, muted });
    let populations = view.populations.iter().filter(|population| population.side == side);
    if open.is_none() && Held::count(populations.clone().flat_map(|it| &it.sockets)) < SLOW_GAIN {
        return None;
    }
    let mut scope = Scope { context, view, side, muted, surpluses: Vec::new() };
    scope.surpluses =
        populations.map(|it| Surplus::new(context.clock, view, it, |held| scope.includes(held))).collect();
    let state = open.and_then(|open| match &open.account.candidate.state {
        RuleState::Pile(state) => Some(state),
        _ => None,
    });
    if let Some(state) = scope.grown(state).or_else(|| scope.lasting(state?)) {
        return Some(scope.followed(state));
    }
    let sockets: Vec<_> = scope.sockets().filter(|held| scope.includes(held)).collect();
    let is_exhausted =
        sockets.last().is_some_and(|held| exhausted::is_exhausted(context, view.owner, held.socket.pid));
    if context.settings.one_look {
        return scope.suggested(&sockets, is_exhausted);
    }
    let seen = match side {
        Side::InboundOpen => scope.filling(open.is_some(), &sockets),
        _ => one_look::dead_without_data(context, open.is_some(), &sockets)
            .map(|dead| scope.candidate(&dead, &dead)),
    };
    // At the limit nothing can grow, so a new agent would wait in vain to see what was there before it do so.
    seen.or_else(|| {
        let older = sockets.into_iter().filter(|held| !held.socket.age_is_exact);
        is_exhausted.then(|| scope.suggested(&older.collect::<Vec<_>>(), true))?
    })
}

impl<'a> Scope<'a> {
    fn includes(&self, held: &Held) -> bool {
        self.context.mutes(FindingKind::of_pile(held.socket.state), held) == self.muted
    }

    fn sockets(&self) -> impl Iterator<Item = &'a Held<'a>> {
        self.surpluses.iter().flat_map(|surplus| &surplus.population.sockets)
    }

    fn surpluses_of(&self, state: &PileState) -> impl Iterator<Item = &Surplus<'a>> {
        self.surpluses.iter().filter(|surplus| state.places.contains(surplus.population.place))
    }

    /// The sockets that make up the pile.
    fn leaked(&self, state: &PileState) -> Vec<&'a Held<'a>> {
        let oldest = self.context.clock.since(state.onset) + self.context.clock.step();
        let sockets = self.surpluses_of(state).flat_map(|surplus| &surplus.population.sockets);
        let is_leaked = |held: &&Held| {
            let is_tracked = || held.is_unused() && state.tracked_sockets.contains(&held.usage.inode);
            let is_alike = held.usage.is_stranded
                && held.usage.unused <= oldest
                && !(state.spares_twins && held.has_twin);
            (is_alike || is_tracked()) && self.includes(held)
        };
        sockets.filter(is_leaked).collect()
    }

    /// The pile, if it grows.
    fn grown(&self, open: Option<&PileState>) -> Option<PileState> {
        let confirmed = || self.surpluses.iter().find_map(one_look::confirmed).map(|it| (it.clone(), it));
        let (shortest, longest) = surplus::find(self.view, self.side, &self.surpluses).or_else(confirmed)?;
        let Growth { stretch, gain } = &longest;
        let is_part = |it: &&Surplus| it.stranded.within(stretch).min(it.grown(&(0.0..stretch.end))) > 0;
        let parts: Vec<_> = self.surpluses.iter().filter(is_part).collect();
        let age = parts.iter().map(|surplus| surplus.stranded.oldest_below(stretch.end)).fold(0.0, f32::max);
        let onset = self.context.clock.now.saturating_sub(self.context.clock.duration(age));
        let mut state = PileState {
            places: parts.iter().map(|surplus| surplus.population.place.clone()).collect(),
            tracked_sockets: Vec::new(),
            onset: open.map_or(onset, |open| open.onset.min(onset)),
            span: open.map_or(shortest.span(), |open| open.span.min(shortest.span())),
            rate: shortest.gain as f32 / shortest.span(),
            spares_twins: parts.iter().map(|surplus| surplus.excused(stretch)).sum::<u32>() > gain / 4,
            released_at: None,
        };
        state.tracked_sockets = pick_tracked(&self.leaked(&state), stretch.start, age);
        Some(state).filter(|state| !state.tracked_sockets.is_empty())
    }

    /// An open pile that has not been seen to grow, unless it has been released for good.
    fn lasting(&self, open: &PileState) -> Option<PileState> {
        let (clock, mut state) = (self.context.clock, open.clone());
        state.tracked_sockets.retain(|inode| !self.context.observation.has_unfollowed(*inode));
        // Those that have left the sample are replaced, while the others still speak for the pile.
        let has_lost_some = state.tracked_sockets.len() < open.tracked_sockets.len();
        // Sockets that a selector has come to match, or no longer does, now belong to the other slot.
        let held = self.sockets().filter(|held| {
            held.is_unused() && open.tracked_sockets.contains(&held.usage.inode) && self.includes(held)
        });
        if held.count() * 2 > state.tracked_sockets.len() || has_lost_some && state.tracked_sockets.is_empty()
        {
            if has_lost_some {
                state.tracked_sockets =
                    pick_tracked(&self.leaked(&state), UNUSED_AFTER, clock.since(state.onset));
            }
            return Some(PileState { released_at: None, ..state });
        }
        // A collector or a recycled worker releases everything, and the leak goes on. Its first new sockets are
        // unused half a window later.
        let since = clock.since(*state.released_at.get_or_insert(clock.now));
        let again = |surplus: &Surplus| {
            surplus.stranded.within(&(0.0..since + UNUSED_AFTER)).min(surplus.grown(&(0.0..since)))
        };
        let (again, expected) =
            (self.surpluses_of(open).map(again).sum::<u32>(), open.rate * (since - UNUSED_AFTER));
        if release::has_resumed(again, expected) {
            state.tracked_sockets = pick_tracked(&self.leaked(open), UNUSED_AFTER, since + UNUSED_AFTER);
            state.released_at = None;
        }
        release::may_resume(again, expected).then_some(state)
    }

    fn followed(&self, state: PileState) -> Candidate {
        let (clock, mut leaked) = (self.context.clock, self.leaked(&state));
        // A pool may lie among them and outnumber them. The tracked ones are typical of the leak, and name it.
        let typical: Vec<_> =
            leaked.iter().copied().filter(|held| state.tracked_sockets.contains(&held.usage.inode)).collect();
        if commonest(&typical).has_ended() {
            // The leak's own open sockets are those that are too young to have ended.
            let ended = leaked.iter().filter(|held| held.socket.state.has_ended());
            let youngest = ended.map(|held| held.usage.unused).fold(f32::INFINITY, f32::min);
            leaked.retain(|held| held.socket.state.has_ended() || held.usage.unused < youngest);
        }
        let (age, floor) = (clock.since(state.onset), &self.view.history.total(self.side).floor);
        let rate = growth::rate(floor, state.span, age, |part| {
            self.surpluses_of(&state).map(|it| it.grown(part)).sum()
        });
        let mut candidate = self.candidate(&leaked, &typical);
        if state.released_at.is_some() {
            (candidate.evidence, candidate.size, candidate.sockets) = (Evidence::Released, 0, None);
            // What is left may be a pool's, whose holder is not to blame.
            (candidate.pids, candidate.provenance) = (Vec::new(), None);
        } else {
            candidate.pace = rate.map(|rate| Pace::PerSecond(rate / clock.seconds(1.0)));
        }
        if let [surplus] = self.surpluses_of(&state).collect::<Vec<_>>()[..] {
            candidate.history = surplus.population.history.count.points(clock);
        }
        Candidate { onset: Some(state.onset), state: RuleState::Pile(state), ..candidate }
    }

    /// What one look makes of these sockets.
    fn suggested(&self, sockets: &[&Held], is_exhausted: bool) -> Option<Candidate> {
        let stale = one_look::suggested(self.context, self.side, sockets, is_exhausted)?;
        let mut candidate = self.candidate(&stale, &stale);
        if let Evidence::Pile(pile) = &mut candidate.evidence {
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
            evidence: Evidence::Filling {
                unused: Held::count(sockets.iter().copied().filter(|held| held.is_unused())) as usize,
                stale: Held::count(sockets.iter().copied().filter(|held| self.context.is_stale(held.socket)))
                    as usize,
                oldest: sockets.iter().map(|held| held.socket.age()).max().unwrap_or_default(),
            },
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
        };
        let slot = Slot::Pile { side: self.side, muted: self.muted };
        // Once a finding has its name, its summary speaks of all its sockets.
        let named_by =
            if self.context.store.get(self.view.owner, &slot).is_some() { leaked } else { typical };
        let about = about(self.view, self.side, FindingKind::of_pile(state), named_by);
        let history = self.view.history.total(self.side).count.points(self.context.clock);
        let provenance = self.context.provenance(self.side, leaked);
        Candidate {
            provenance,
            ..Candidate::new(slot, about, Evidence::Pile(pile)).holding(sockets, history)
        }
    }
}

/// The state that most are in; of equals, the later in a socket's life.
pub fn commonest(sockets: &[&Held]) -> SocketState {
    let states: StateCounts = sockets.iter().map(|held| held.socket).collect();
    SocketState::ALL.into_iter().max_by_key(|state| states[*state]).unwrap_or(SocketState::Established)
}

/// A socket from each of equal times between two ages. A pool that opened meanwhile is one moment, whatever its size.
fn pick_tracked(leaked: &[&Held], from: Windows, to: Windows) -> Vec<u32> {
    let mut slots = [None; TRACKED as usize];
    for held in leaked.iter().filter(|held| (from..=to).contains(&held.usage.unused)) {
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "rounds down, to a slot")]
        let slot = ((held.usage.unused - from) / (to - from) * f32::from(TRACKED - 1)) as usize;
        slots[slot] = Some(held.usage.inode);
    }
    slots.into_iter().flatten().collect()
}
