//! The life cycle of every leak: it opens when it grows, lasts while its members are held, and waits after a release.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    clock::{Clock, Windows},
    floor::Floor,
    population::UNUSED_AFTER,
    stretches::{self, GAIN, Growth, PROOF, SHORTEST, SLOW_GAIN, Stretch},
};

/// After a release, a leak stays open until it would have gained this many members at its old rate. Even if they come
/// at random, a leak that goes on has gained at least one by then.
const AWAITED: f32 = 8.0;
/// A leak may pause for this long after a release, if it is known to come back or its process is held up.
const LONGEST_LULL: Windows = 3.0;

/// A population, as [`judge`] sees it. All times are ages, counted back from the present census.
pub trait Growing {
    /// What tells the members of a leak from the others at later censuses.
    type Members: Clone;
    type Excuse;

    /// How long a member must have been unused before it counts. Several are tried in turn.
    fn patiences(&self) -> impl Iterator<Item = Windows> {
        std::iter::once(UNUSED_AFTER)
    }

    /// How far back any growth can reach.
    fn extent(&self) -> Windows;

    /// How many members fell out of use in this part of the past, are still held, and added to the population.
    fn gain(&self, part: &Stretch) -> u32;

    /// How many members this part of the past added, used or not. It is 0 unless the process has used over half of a
    /// limit that they count against.
    fn rise_near_limit(&self, _part: &Stretch) -> u32 {
        0
    }

    /// What explains this growth, if anything does.
    fn excuse(&self, growth: &Growth) -> Option<Self::Excuse>;

    /// Growth that is too small or too young to count alone, but that other evidence shows to be a leak.
    fn corroborated(&self) -> Option<Found> {
        None
    }

    /// The age of the first member that this growth gained.
    fn began(&self, growth: &Growth) -> Windows;

    /// The members of a leak that has grown since `onset`.
    fn select(&self, found: &Found, onset: Duration) -> Option<Self::Members>;

    /// The members of an open leak, unless most of them have been released or used again.
    fn remaining(&self, open: &Episode<Self::Members>) -> Option<Self::Members>;

    /// How many members an open leak has gained since its release, and those members.
    fn regained(&self, open: &Episode<Self::Members>, since: Windows) -> (u32, Self::Members);

    /// Whether something has slowed the process since the release, so that a leak which goes on would gain little.
    fn is_held_up(&self, _open: &Episode<Self::Members>, _since: Windows) -> bool {
        false
    }
}

/// The shortest and the longest growth that show a leak.
pub struct Found {
    pub shortest: Growth,
    pub longest: Growth,
    /// The growth is too small to count alone, and comes from [`Growing::corroborated`].
    pub is_corroborated: bool,
}

/// One leak, from its opening to its end. Times are since boot.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Episode<Members> {
    pub members: Members,
    pub onset: Duration,
    /// The shortest span that has ever shown the growth.
    pub span: Windows,
    /// The members a window that it gained when it was last seen to grow.
    pub rate: f32,
    /// When most of its members were released. It is set only while we wait to see whether new ones come.
    pub released_at: Option<Duration>,
    /// It has gone on after a release before.
    pub has_resumed: bool,
}

pub enum Outcome<Members, Excuse> {
    Quiet,
    /// The population grows, and this explains it.
    Note(Excuse),
    Leak(Episode<Members>),
}

impl Found {
    pub fn corroborated(growth: Growth) -> Self {
        Self { shortest: growth.clone(), longest: growth, is_corroborated: true }
    }
}

impl<Members> Episode<Members> {
    pub fn new(members: Members, onset: Duration, span: Windows, rate: f32) -> Self {
        Self { members, onset, span, rate, released_at: None, has_resumed: false }
    }

    pub fn has_been_released(&self) -> bool {
        self.released_at.is_some() || self.has_resumed
    }

    /// How fast it grows now, if it does. `gain` tells what a part of the past has added to `floor`.
    pub fn per_second(&self, floor: &Floor, clock: &Clock, gain: impl Fn(&Stretch) -> u32) -> Option<f32> {
        Some(stretches::rate(floor, self.span, clock.since(self.onset), gain)? / clock.seconds(1.0))
    }
}

impl<Members, Excuse> Outcome<Members, Excuse> {
    pub fn leak(self) -> Option<Episode<Members>> {
        if let Self::Leak(episode) = self { Some(episode) } else { None }
    }
}

/// Judges a population at one census. `open` is its leak as of the census before, if it had one.
pub fn judge<G: Growing>(
    population: &G,
    open: Option<&Episode<G::Members>>,
    clock: &Clock,
) -> Outcome<G::Members, G::Excuse> {
    let mut excuse = None;
    let grown = population.patiences().find_map(|patience| {
        let all = stretches::find(patience, population.extent(), |part| population.gain(part));
        let mut unexcused =
            all.filter(|growth| population.excuse(growth).map(|it| _ = excuse.get_or_insert(it)).is_none());
        let shortest = unexcused.next()?;
        let longest = unexcused.last().unwrap_or_else(|| shortest.clone());
        Some(Found { shortest, longest, is_corroborated: false })
    });
    let renewed = grown
        .or_else(|| urgent(population))
        .or_else(|| population.corroborated())
        .and_then(|it| renew(population, &it, open, clock));
    match renewed.or_else(|| outlast(population, open?, clock)) {
        Some(episode) => Outcome::Leak(episode),
        None => excuse.map_or(Outcome::Quiet, Outcome::Note),
    }
}

/// Past half of a limit there is no time to see whether old members leave. It is enough that the count has risen
/// steadily for longer than a warm-up, and that most of the new members which are old enough to tell are unused.
fn urgent<G: Growing>(population: &G) -> Option<Found> {
    let rise = |part: &Stretch| population.rise_near_limit(part);
    if stretches::steady(&(0.0..SHORTEST), rise) < GAIN {
        return None;
    }
    let growth =
        |end: Windows| Growth { stretch: UNUSED_AFTER..end, gain: population.gain(&(UNUSED_AFTER..end)) };
    let (shortest, longest) =
        (growth(SHORTEST), growth(population.extent().clamp(SHORTEST, PROOF).next_up()));
    let is_unused = shortest.gain >= SLOW_GAIN && shortest.gain >= rise(&shortest.stretch) / 2;
    (is_unused && population.excuse(&shortest).is_none()).then_some(Found {
        shortest,
        longest,
        is_corroborated: false,
    })
}

/// Opens a leak that has been found growing, or brings the open one up to date.
fn renew<G: Growing>(
    population: &G,
    found: &Found,
    open: Option<&Episode<G::Members>>,
    clock: &Clock,
) -> Option<Episode<G::Members>> {
    let (began, span) = (clock.ago(population.began(&found.longest)), found.shortest.span());
    let onset = open.map_or(began, |open| open.onset.min(began));
    Some(Episode {
        members: population.select(found, onset)?,
        onset,
        span: open.map_or(span, |open| open.span.min(span)),
        rate: found.shortest.gain as f32 / span,
        released_at: None,
        has_resumed: open.is_some_and(Episode::has_been_released),
    })
}

/// Keeps a leak open that no longer grows. It ends once its members have been released and no new ones come.
fn outlast<G: Growing>(
    population: &G,
    open: &Episode<G::Members>,
    clock: &Clock,
) -> Option<Episode<G::Members>> {
    if let Some(members) = population.remaining(open) {
        return Some(Episode { members, released_at: None, ..*open });
    }
    // A garbage collector or a recycled worker releases everything while the leak goes on. The first members that
    // are leaked after that count as unused only half a window later.
    let released_at = open.released_at.unwrap_or(clock.now);
    let since = clock.since(released_at);
    let ((regained, members), expected) =
        (population.regained(open, since), open.rate * (since - UNUSED_AFTER));
    // It has leaked before, so half of the gain that shows a new leak will do.
    if regained >= SLOW_GAIN / 2 {
        return Some(Episode { members, released_at: None, has_resumed: true, ..*open });
    }
    let may_resume = expected < AWAITED
        || regained as f32 >= expected / AWAITED
        || since < LONGEST_LULL && (open.has_resumed || population.is_held_up(open, since));
    may_resume.then(|| Episode { released_at: Some(released_at), ..open.clone() })
}
