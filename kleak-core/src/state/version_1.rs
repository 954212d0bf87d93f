//! State of version 1: frozen copies of the types that have changed since, and how each becomes today's.
//!
//! The types that are imported here still read as they did. Whoever changes one so that the samples of version 1 no
//! longer load freezes its old form here.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::{
    findings::{
        self, ClearReason,
        candidate::{self, About, Pace, Slot},
        store::Snapshot,
    },
    growth::{Clock, Episode, Floor, Point, Population, SLOW_GAIN, Series, Windows},
    kinds::{
        Kinds,
        connections::{
            departures::Departures,
            evidence as connections,
            evidence::PileMembers,
            history::{self, SocketHistory},
            place::{Place, Side},
            summary::Sockets,
            usage,
        },
        descriptors::{
            evidence::{DescriptorMembers, DescriptorPile, DescriptorsTo, Grown},
            history::DescriptorHistory,
        },
        goroutines::{evidence as goroutines, history::GoHistory, rule},
        limits::{evidence as limits, evidence::Forecast, headroom::Headroom},
        seen::Seen,
        symptoms::{evidence as symptoms, tracks::Tracks},
    },
    observation::{
        DescriptorType, Direction, Owner, Process, ProcessId, TypeCounts,
        goroutines::{Group, Site},
    },
    origins::{provenance::Provenance, suspects::Suspects, traces::TraceHistory},
    selectors::pods::{Pods, Workload},
};

#[derive(Deserialize)]
pub struct FindingStore {
    open: BTreeMap<Arc<Owner>, BTreeMap<Slot, StoredFinding>>,
    cleared: VecDeque<StoredFinding>,
    pods: Pods,
    held: Vec<StoredFinding>,
}

#[derive(Deserialize)]
struct StoredFinding {
    about: About,
    muted: bool,
    is_selected: bool,
    workload: Workload,
    opened_at: Duration,
    account: Account,
    history: Vec<Point>,
    confirmed_at: Duration,
    cleared: Option<(Duration, ClearReason)>,
    height: Option<Box<Account>>,
}

#[derive(Deserialize)]
struct Account {
    candidate: Candidate,
    processes: Vec<Process>,
}

#[derive(Deserialize)]
struct Candidate {
    slot: Slot,
    about: About,
    evidence: Evidence,
    size: u32,
    pids: Vec<u32>,
    sockets: Option<Sockets>,
    provenance: Option<Box<Provenance>>,
    companions: Vec<Grown>,
    pace: Option<Pace>,
    forecast: Forecast,
    onset: Option<Duration>,
    state: RuleState,
}

#[derive(Deserialize)]
enum Evidence {
    Pile(connections::Pile),
    Released,
    Filling(connections::Filling),
    Doubling {
        period: Duration,
    },
    Unread(connections::Unread),
    WriteAfterFin(symptoms::WriteAfterFin),
    ResetStorm(symptoms::ResetStorm),
    Churn(symptoms::Churn),
    Stalled(symptoms::Stalled),
    AcceptQueue(symptoms::AcceptBacklog),
    Unanswered,
    Goroutines {
        total: u32,
        groups: Vec<LeakingGroup>,
    },
    Descriptors {
        grown: Grown,
    },
    DescriptorsReleased(DescriptorType),
    FullProcess {
        used: u32,
        limit: u64,
        types: TypeCounts,
        targets: Vec<DescriptorsTo>,
        exits: u32,
        has_exited: bool,
    },
    FullRange(limits::FullRange),
}

#[derive(Deserialize)]
enum RuleState {
    None,
    Pile(PileState),
    Doubling { place: Option<Place>, least: f32, peak: f32, grew_at: Duration, onset: Duration },
    Descriptors(DescriptorState),
    Exhausted { process: ProcessId, until: Option<Duration> },
    OutOfPorts { failed_at: Option<Duration> },
}

#[derive(Deserialize)]
struct PileState {
    places: Vec<Place>,
    tracked_sockets: Vec<u32>,
    onset: Duration,
    span: Windows,
    rate: f32,
    spares_twins: bool,
    released_at: Option<Duration>,
}

#[derive(Deserialize)]
struct DescriptorState {
    kind: DescriptorType,
    is_near_limit: bool,
    onset: Duration,
    span: Windows,
    gain: u32,
    least: u32,
    released_at: Option<Duration>,
}

#[derive(Deserialize)]
struct LeakingGroup {
    process: ProcessId,
    group: Group,
    sign: GoroutineSign,
    per_second: Option<f32>,
}

#[derive(Clone, Copy, Deserialize)]
enum GoroutineSign {
    Growth { least: u32, span: Windows, onset: Duration },
    Crowd,
    StillCrowd,
}

/// Its notes and its list of processes are left out, since the first census gives them anew.
#[derive(Deserialize)]
pub struct Detector {
    clock: Clock,
    wall: Option<Duration>,
    tracks: Tracks,
    sockets: FxHashMap<Arc<Owner>, OwnerHistory>,
    descriptors: DescriptorHistory,
    headroom: Headroom,
    traces: TraceHistory,
    suspects: Suspects,
    goroutines: Goroutines,
}

#[derive(Deserialize)]
struct OwnerHistory {
    usage: BTreeMap<(Direction, Place), Vec<Usage>>,
    populations: BTreeMap<(Side, Place), (Population, Departures)>,
    totals: [Population; 3],
    clients: Population,
    recent_clients: Series,
    unstranded: Floor,
}

/// It kept only the low bits of the kernel's counts. Those are left out, and the first census takes the counts anew.
#[derive(Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "the format has them")]
struct Usage {
    inode: u32,
    pid: u32,
    weight: u32,
    unused: Windows,
    ended: Windows,
    is_reused: Option<bool>,
    is_own: bool,
    is_stranded: bool,
    reads_late: bool,
    awaits_eof: bool,
    has_read_eof: bool,
}

#[derive(Deserialize)]
struct Goroutines {
    history: GoHistory,
    states: FxHashMap<ProcessId, FxHashMap<Site, GroupState>>,
}

#[derive(Deserialize)]
struct GroupState {
    sign: Option<GoroutineSign>,
    crowd_since: Option<Duration>,
    follows_connections: bool,
}

impl TryFrom<FindingStore> for findings::FindingStore {
    type Error = anyhow::Error;

    fn try_from(FindingStore { open, cleared, pods, held }: FindingStore) -> Result<Self> {
        let slots = |findings: BTreeMap<_, StoredFinding>| {
            findings.into_iter().map(|(slot, it)| Ok((slot, it.migrate()?))).collect::<Result<_>>()
        };
        Ok(Self {
            open: open.into_iter().map(|(owner, it)| Ok((owner, slots(it)?))).collect::<Result<_>>()?,
            cleared: cleared.into_iter().map(StoredFinding::migrate).collect::<Result<_>>()?,
            unannounced: held.into_iter().map(StoredFinding::migrate).collect::<Result<_>>()?,
            pods,
            ..Self::default()
        })
    }
}

impl StoredFinding {
    fn migrate(self) -> Result<findings::StoredFinding> {
        let Self { about, muted, is_selected, workload, opened_at, history, confirmed_at, cleared, .. } =
            self;
        let (latest, peak) =
            (self.account.migrate()?, self.height.map(|it| it.migrate()).transpose()?.map(Box::new));
        Ok(findings::StoredFinding {
            about,
            muted,
            is_selected,
            workload,
            opened_at,
            latest,
            history,
            confirmed_at,
            cleared,
            peak,
        })
    }
}

impl Account {
    fn migrate(self) -> Result<Snapshot> {
        let Candidate {
            slot,
            about,
            evidence,
            size,
            pids,
            sockets,
            provenance,
            companions,
            pace,
            forecast,
            onset,
            state,
        } = self.candidate;
        let new = candidate::Candidate::new(slot, about, evidence.migrate(state)?);
        let candidate = candidate::Candidate {
            size,
            pids,
            sockets,
            provenance,
            watch: None,
            companions,
            pace,
            forecast,
            onset,
            ..new
        };
        Ok(Snapshot { candidate, processes: self.processes })
    }
}

impl Evidence {
    /// Version 1 kept a rule's evidence and its state apart. [`Seen`] holds both.
    fn migrate(self, state: RuleState) -> Result<Seen> {
        Ok(match (self, state) {
            (Self::Pile(pile), RuleState::Pile(state)) => {
                connections::Pile { episode: Some(state.migrate()), ..pile }.into()
            }
            (Self::Pile(pile), _) => pile.into(),
            (Self::Released, RuleState::Pile(state)) => connections::Released(state.migrate()).into(),
            (Self::Filling(it), _) => it.into(),
            (Self::Doubling { period }, RuleState::Doubling { place, least, peak, grew_at, onset }) => {
                connections::Doubling { place, period, least, peak, grew_at, onset }.into()
            }
            (Self::Unread(it), _) => it.into(),
            (Self::WriteAfterFin(it), _) => it.into(),
            (Self::ResetStorm(it), _) => it.into(),
            (Self::Churn(it), _) => it.into(),
            (Self::Stalled(it), _) => it.into(),
            (Self::AcceptQueue(it), _) => it.into(),
            (Self::Unanswered, _) => symptoms::Unanswered.into(),
            (Self::Goroutines { total, groups }, _) => {
                let group = |LeakingGroup { process, group, sign, per_second }| goroutines::LeakingGroup {
                    process,
                    group,
                    sign: sign.migrate(),
                    per_second,
                };
                goroutines::LeakingGroups {
                    total,
                    groups: groups.into_iter().map(group).collect(),
                    streams: Vec::new(),
                }
                .into()
            }
            (Self::Descriptors { grown }, RuleState::Descriptors(state)) => state.migrate(grown),
            (Self::DescriptorsReleased(kind), RuleState::Descriptors(state)) => {
                state.migrate(Grown { kind, count: 0, gained: 0, targets: Vec::new() })
            }
            (
                Self::FullProcess { used, limit, types, targets, exits, has_exited },
                RuleState::Exhausted { process, until },
            ) => {
                limits::FullProcess { used, limit, types, targets, exits, has_exited, process, until }.into()
            }
            (Self::FullRange(range), RuleState::OutOfPorts { failed_at }) => {
                limits::FullRange { failed_at, ..range }.into()
            }
            _ => bail!("it is damaged: a finding has the state of another kind"),
        })
    }
}

impl PileState {
    fn migrate(self) -> Episode<PileMembers> {
        let Self { places, tracked_sockets, onset, span, rate, spares_twins, released_at } = self;
        Episode {
            released_at,
            ..Episode::new(PileMembers { places, tracked_sockets, spares_twins }, onset, span, rate)
        }
    }
}

impl DescriptorState {
    fn migrate(self, grown: Grown) -> Seen {
        let Self { kind, is_near_limit, onset, span, gain, least, released_at } = self;
        let episode =
            Episode::new(DescriptorMembers { kind, is_near_limit, least }, onset, span, gain as f32 / span);
        DescriptorPile { grown, episode: Episode { released_at, ..episode } }.into()
    }
}

impl GoroutineSign {
    fn migrate(self) -> goroutines::GoroutineSign {
        match self {
            // No rate was stored. It was at least the one that shows a leak.
            Self::Growth { least, span, onset } => {
                goroutines::GoroutineSign::Growth(Episode::new(least, onset, span, SLOW_GAIN as f32 / span))
            }
            Self::Crowd => goroutines::GoroutineSign::Crowd,
            Self::StillCrowd => goroutines::GoroutineSign::StillCrowd,
        }
    }
}

impl From<Detector> for findings::Detector {
    fn from(old: Detector) -> Self {
        let Detector { clock, wall, tracks, sockets, descriptors, headroom, traces, suspects, goroutines } =
            old;
        let mut kinds = Kinds { symptoms: tracks, descriptors, ..Kinds::default() };
        kinds.connections =
            SocketHistory(sockets.into_iter().map(|(owner, it)| (owner, it.migrate())).collect());
        kinds.goroutines.history = goroutines.history;
        for (process, groups) in goroutines.states {
            let states =
                groups.into_iter().map(|(site, GroupState { sign, crowd_since, follows_connections })| {
                    (
                        site,
                        rule::GroupState {
                            sign: sign.map(GoroutineSign::migrate),
                            crowd_since,
                            follows_connections,
                        },
                    )
                });
            kinds.goroutines.states.insert(process, states.collect());
        }
        Self { clock, wall, kinds, headroom, traces, suspects, ..Self::default() }
    }
}

impl OwnerHistory {
    fn migrate(self) -> history::OwnerHistory {
        let Self { usage, populations, totals, clients, recent_clients, unstranded } = self;
        let usage =
            usage.into_iter().map(|(place, it)| (place, it.iter().map(Usage::migrate).collect())).collect();
        history::OwnerHistory {
            usage,
            populations,
            totals,
            clients,
            recent_clients,
            unstranded,
            ..Default::default()
        }
    }
}

impl Usage {
    fn migrate(&self) -> usage::Usage {
        let &Self {
            inode,
            pid,
            weight,
            unused,
            ended,
            is_reused,
            is_own,
            is_stranded,
            reads_late,
            awaits_eof,
            has_read_eof,
        } = self;
        usage::Usage {
            inode,
            pid,
            weight,
            unused,
            ended,
            is_reused,
            is_own,
            is_stranded,
            reads_late,
            awaits_eof,
            has_read_eof,
            ..Default::default()
        }
    }
}
