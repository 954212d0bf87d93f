//! What one side of an owner has stranded, less what its other connections explain.

use super::{
    held::Held,
    history::{OwnerView, PopulationView},
    place::Side,
};
use crate::{
    growth::{self, Ages, Clock, HORIZON, Stretch, UNUSED_AFTER, Windows},
    observation::GroupKey,
    ranking::heaviest,
};

/// A server cannot tell a silent client from a leaking one, so it waits for longer than most visits last.
const INBOUND_PATIENCE: Windows = 4.5;

/// One population, as the growth rule sees it.
pub struct Surplus<'a> {
    owner: &'a OwnerView<'a>,
    pub population: &'a PopulationView<'a>,
    /// By how long they have been unused.
    pub stranded: Ages,
    /// The stranded sockets that have a twin.
    stranded_twins: Ages,
    /// All the sockets that have a twin, by age.
    twins: Ages,
    pub patience: Windows,
}

impl<'a> Surplus<'a> {
    /// A stranded socket is counted only if `counts` accepts it.
    pub fn new(
        clock: &Clock,
        owner: &'a OwnerView<'a>,
        population: &'a PopulationView<'a>,
        counts: impl Fn(&Held) -> bool,
    ) -> Self {
        let stranded = population.sockets.iter().filter(|held| held.usage.is_stranded && counts(held));
        let ages = |held: &Held| (held.usage.unused, held.socket.weight);
        let least = if population.side == Side::InboundOpen { INBOUND_PATIENCE } else { UNUSED_AFTER };
        let patience = growth::patience(population.history, &stranded.clone().map(ages).collect()).max(least);
        // A pool's spare connections are never used, so they count only once its busiest one is unused for as long.
        let stranded = stranded.filter(|held| held.peer_unused.is_none_or(|unused| unused >= patience));
        // Sockets that reach a state late in life have been unused for long when they first count. So where the
        // younger ones are muted, growth is looked for from the youngest of the rest.
        let is_muted = |held: &Held| held.usage.is_stranded && !counts(held);
        let youngest = stranded.clone().map(|held| held.usage.unused).min_by(f32::total_cmp);
        let patience = youngest
            .filter(|_| population.sockets.iter().any(is_muted))
            .map_or(patience, |it| it.max(patience));
        let stranded_twins = stranded.clone().filter(|held| held.has_twin).map(ages).collect();
        let stranded = stranded.map(ages).collect();
        let twins =
            population.sockets.iter().filter(|held| held.has_twin && population.side != Side::InboundEnded);
        let twins = twins.map(|held| (clock.windows_in(held.socket.age_ms), held.socket.weight)).collect();
        Self { owner, population, stranded, stranded_twins, twins, patience }
    }

    /// Each new connection in the other direction excuses one twin.
    pub fn excused(&self, part: &Stretch) -> u32 {
        let (history, side) = (self.owner.history, self.population.side);
        let twins =
            self.twins.within(part) + if side == Side::Outbound { history.clients_leaving() } else { 0 };
        if twins == 0 {
            return 0;
        }
        // Clients that leave one port take nothing from the growth on another.
        let ports =
            self.owner.populations.iter().filter(|it| (side, it.side) == (Side::Outbound, Side::InboundOpen));
        let by_port = ports
            .filter(|it| it.sockets.first().is_some_and(Held::has_live_client))
            .map(|it| it.history.floor.risen(part));
        twins.min(history.counterpart(side).floor.risen(part).max(by_port.sum()))
    }

    /// How many stranded sockets of each group have outstayed the healthy ones, and have no client to explain them.
    pub fn unexplained_by_group(&self) -> impl Iterator<Item = (GroupKey, u32)> {
        let is_relaying =
            self.stranded_twins.total() > 0 && self.excused(&(0.0..HORIZON)) > self.stranded.total() / 4;
        let counts = |held: &&Held| {
            held.usage.is_stranded
                && held.peer_unused.unwrap_or(held.usage.unused) >= self.patience
                && !(is_relaying && held.has_twin)
        };
        let sockets =
            self.population.sockets.iter().filter(counts).map(|held| (held.group, held.socket.weight));
        heaviest(sockets).into_iter().map(|(group, count)| (group.clone(), count))
    }

    /// What the population has grown by, less the twins that are excused.
    pub fn grown(&self, part: &Stretch) -> u32 {
        self.population.history.floor.risen(part).saturating_sub(self.excused(part))
    }

    /// Sockets that were stranded while the population grew. A pool that falls idle strands sockets without growing,
    /// and a pool that follows its load grows without stranding any.
    pub fn gain(&self, part: &Stretch) -> u32 {
        let stranded = if part.start >= self.patience { self.stranded.within(part) } else { 0 };
        if stranded == 0 {
            return 0;
        }
        (stranded - self.stranded_twins.within(part).min(self.excused(part))).min(self.grown(part))
    }
}
