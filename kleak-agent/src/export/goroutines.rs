//! The goroutine metrics.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use kleak_core::{
    code::Reason,
    fair,
    kinds::goroutines::rule::Goroutines,
    observation::{Owner, PodKey},
};
use prometheus::proto::{MetricFamily, MetricType::GAUGE};

use super::family::{family, owner_labels};

/// The largest groups of each process name. Those in a finding come on top.
const GROUPS_PER_OWNER: usize = 5;

/// What one series counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Counted {
    Total,
    Unsupported(Reason),
    Group { function: Arc<str>, created_by: Arc<str> },
}

#[derive(Debug)]
struct Row {
    owner: Arc<Owner>,
    counted: Counted,
    value: u32,
    is_leaking: bool,
}

/// The series of one pass.
#[derive(Debug, Default)]
pub struct GoroutineSeries(Vec<Row>);

impl GoroutineSeries {
    /// Leaves out what was last read before `since`: a reader that hangs must not look like a flat line.
    pub fn new(goroutines: &Goroutines, since: Duration) -> Self {
        let mut owners = BTreeMap::<_, BTreeMap<Counted, (u32, bool)>>::new();
        for (id, process) in goroutines.history.iter().filter(|(_, process)| process.read_at >= since) {
            let sums = owners.entry(&process.owner).or_default();
            let mut add = |counted, value, is_leaking| {
                let sum = sums.entry(counted).or_default();
                *sum = (sum.0.saturating_add(value), sum.1 || is_leaking);
            };
            match &process.total {
                Err(unsupported) => add(Counted::Unsupported(unsupported.reason), 1, false),
                Ok(total) => {
                    add(Counted::Total, *total, false);
                    for (site, track) in &process.groups {
                        let (function, created_by) =
                            (site.blocked_in.function.clone(), site.created_by.function.clone());
                        add(
                            Counted::Group { function, created_by },
                            track.now(),
                            goroutines.is_leaking(*id, site),
                        );
                    }
                }
            }
        }
        let mut rows = Vec::new();
        for (owner, sums) in owners {
            let own = sums.into_iter().map(|(counted, (value, is_leaking))| Row {
                owner: Arc::clone(owner),
                counted,
                value,
                is_leaking,
            });
            let (mut optional, kept): (Vec<_>, Vec<_>) = own.partition(Row::is_optional);
            optional.sort_by_key(|row| Reverse(row.value));
            rows.extend(kept.into_iter().chain(optional.into_iter().take(GROUPS_PER_OWNER)));
        }
        Self(rows)
    }

    /// Keeps the groups in a finding, then the totals, then the largest groups. Within each, the pods take turns.
    /// Gives the number of series that it cut, not counting the last kind.
    pub fn limit(&mut self, budget: usize) -> usize {
        self.0.sort_by_key(|row| (!row.is_leaking, row.is_optional(), Reverse(row.value)));
        fair::take_turns(&mut self.0, |row| PodKey::of(&row.owner));
        self.0.sort_by_key(|row| (!row.is_leaking, row.is_optional()));
        self.0.drain(budget.min(self.0.len())..).filter(|row| !row.is_optional()).count()
    }

    pub fn families(&self) -> [MetricFamily; 3] {
        let (mut totals, mut groups, mut unsupported) = (Vec::new(), Vec::new(), Vec::new());
        for row in &self.0 {
            let (samples, more) = match &row.counted {
                Counted::Total => (&mut totals, Vec::new()),
                Counted::Unsupported(reason) => (&mut unsupported, vec![("reason", reason.as_str())]),
                Counted::Group { function, created_by } => {
                    (&mut groups, vec![("function", &**function), ("created_by", &**created_by)])
                }
            };
            samples.push(([owner_labels(&row.owner), more].concat(), f64::from(row.value)));
        }
        [
            family("kleak_goroutines", "Live goroutines, without the Go runtime's own.", GAUGE, totals),
            family(
                "kleak_goroutine_group",
                "Goroutines by the function that they wait in and their creator, for the largest groups.",
                GAUGE,
                groups,
            ),
            family(
                "kleak_goroutines_unsupported",
                "Processes whose goroutines cannot be counted, by reason.",
                GAUGE,
                unsupported,
            ),
        ]
    }
}

impl Row {
    fn is_optional(&self) -> bool {
        matches!(self.counted, Counted::Group { .. }) && !self.is_leaking
    }
}
