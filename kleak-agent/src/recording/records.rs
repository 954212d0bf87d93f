//! The records of version 1, in postcard's encoding: the settings, and then one for each census.
//!
//! The types here are the stored format, and are kept apart from the agent's own so that those can change. Their
//! fields and variants are known by position only. A recording may come from anyone, so reading it checks every
//! number that later stages trust, and makes every name plain again.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::sockets::{self, Columns};
use crate::{
    findings,
    goroutines::{self, Cohort},
    naming::{self, GroupKey, Owner},
    observation::Observation,
    snapshot::{AcceptQueue, Direction, Endpoint, Events, Process, ProcessId},
    symbols::{Reason, Unsupported},
    text,
};

/// No clock reads more than this, since boot or since 1970.
const LATEST: Duration = Duration::from_hours(24 * 365 * 1000);
/// The reader gives up a process with a quarter as many goroutines.
const MAX_GOROUTINES: u64 = 1 << 24;
/// The kinds of event that version 1 stores. The later ones are in [`super::descriptors`].
const EVENTS: usize = 18;

/// The order of the reasons in a recording.
const REASONS: [Reason; 6] = [
    Reason::Permission,
    Reason::GoVersion,
    Reason::Architecture,
    Reason::Binary,
    Reason::Memory,
    Reason::TooLarge,
];

#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// The release that made the recording.
    release: String,
    node: String,
    /// The window, the interval, `--stale-after` and `--watch-timeout`.
    times: [Duration; 4],
    ignore: Vec<String>,
}

impl Settings {
    pub fn new(settings: &findings::Settings) -> Self {
        Self {
            release: env!("CARGO_PKG_VERSION").into(),
            node: settings.node.clone(),
            times: [settings.window, settings.interval, settings.stale_after, settings.watch_timeout],
            ignore: settings.ignore.iter().map(ToString::to_string).collect(),
        }
    }

    pub fn restore(self) -> Result<findings::Settings> {
        let [window, interval, stale_after, watch_timeout] = self.times;
        let is_possible = window >= Duration::from_secs(1) && self.times.iter().all(|time| *time < LATEST);
        ensure!(is_possible, "its settings are impossible");
        let ignore = self
            .ignore
            .iter()
            .map(|text| findings::Selector::well_formed(text).map_err(|_| anyhow!("a selector is wrong")));
        let ignore = ignore.collect::<Result<_>>()?;
        Ok(findings::Settings {
            window,
            interval,
            stale_after,
            watch_timeout,
            ignore,
            node: plain(&self.node),
            one_look: false,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Census {
    /// How many censuses before this one the recorder had to leave out.
    pub skipped: u64,
    at: Duration,
    wall: Duration,
    /// Namespace, pod, container and process. Elsewhere an owner is an index into this.
    owners: Vec<[String; 4]>,
    /// The unit of each owner. Version 4 added them, so they are stored after what version 3 has, and not here.
    #[serde(skip)]
    pub units: Vec<String>,
    /// Owner, pid and start, descriptors, and their limit.
    processes: Vec<(usize, [u32; 2], u32, u64)>,
    groups: Vec<Group>,
    /// Those of all groups, in their order.
    sockets: Columns,
    /// When the pass was asked for, and its readings.
    goroutines: Option<(Duration, Vec<Reading>)>,
}

#[derive(Serialize, Deserialize)]
struct Group {
    owner: usize,
    inbound: bool,
    destination: Destination,
    sockets: usize,
    /// Pid and start, and a count for each of the first [`EVENTS`] kinds of event.
    events: Vec<([u32; 2], [u32; EVENTS])>,
    /// Pid, length and backlog, whether it is full, and the longest wait in milliseconds.
    listener: Option<([u32; 3], bool, u64)>,
}

#[derive(Serialize, Deserialize)]
enum Destination {
    ApiServer,
    Kubelet,
    Service(String, u16),
    Address([u64; 2], u16),
    Port(u16),
    Other,
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct Reading {
    owner: usize,
    process: [u32; 2],
    /// The total and the groups.
    census: Result<(u32, Vec<Goroutines>), StoredUnsupported>,
}

/// Why the memory of a process could not be read.
#[derive(Serialize, Deserialize)]
pub struct StoredUnsupported {
    /// An index into [`REASONS`].
    reason: usize,
    detail: String,
}

impl StoredUnsupported {
    pub fn new(Unsupported { reason, detail }: &Unsupported) -> Self {
        Self { reason: REASONS.iter().take_while(|known| *known != reason).count(), detail: detail.clone() }
    }

    pub fn restore(self) -> Result<Unsupported> {
        let reason = *REASONS.get(self.reason).context("a reason is unknown")?;
        Ok(Unsupported { reason, detail: plain(&self.detail) })
    }
}

/// Function, file and line.
type Frame = (String, String, u32);

#[derive(Serialize, Deserialize)]
struct Goroutines {
    created_by: Frame,
    wait_reason: String,
    blocked_in: Frame,
    stack: Vec<Frame>,
    count: u32,
    resumed: u32,
    /// Milliseconds and count, as in `departed`.
    ages: Vec<(u64, u32)>,
    departed: Vec<(u64, u32)>,
}

/// Gives each owner of one census its index.
#[derive(Default)]
struct Indexes<'a> {
    by_owner: BTreeMap<&'a Owner, usize>,
    in_order: Vec<&'a Owner>,
}

impl<'a> Indexes<'a> {
    fn of(&mut self, owner: &'a Owner) -> usize {
        *self.by_owner.entry(owner).or_insert_with(|| {
            self.in_order.push(owner);
            self.in_order.len() - 1
        })
    }
}

impl Census {
    /// `previous` is the observation that was recorded last.
    pub fn new(observation: &Observation, previous: &Observation, skipped: u64) -> Result<Self> {
        let mut owners = Indexes::default();
        let mut processes: Vec<_> = observation.processes.values().collect();
        processes.sort_unstable_by_key(|(_, process)| process.id);
        let processes =
            processes.into_iter().map(|(owner, Process { id, descriptors, descriptor_limit, .. })| {
                (owners.of(owner), [id.pid, id.start], *descriptors, *descriptor_limit)
            });
        Ok(Self {
            skipped,
            at: observation.at,
            wall: observation.wall,
            processes: processes.collect(),
            groups: observation.groups.iter().map(|group| Group::new(group, &mut owners)).collect(),
            sockets: sockets::encode(&observation.groups, &previous.groups)?,
            goroutines: observation.goroutines.as_ref().map(|pass| {
                (pass.at, pass.readings.iter().map(|reading| Reading::new(reading, &mut owners)).collect())
            }),
            owners: (owners.in_order.iter())
                .map(|it| [&it.namespace, &it.pod, &it.container, &it.process].map(String::clone))
                .collect(),
            units: owners.in_order.iter().map(|owner| owner.unit.clone()).collect(),
        })
    }

    pub fn restore(self, previous: &Observation) -> Result<Observation> {
        ensure!(
            (previous.at..LATEST).contains(&self.at) && self.wall < LATEST,
            "a census has an impossible time"
        );
        let owners = self.owners.iter().enumerate().map(|(index, names)| {
            let [namespace, pod, container, process] = names.each_ref().map(|name| plain(name));
            let unit = self.units.get(index).map(|unit| plain(unit)).unwrap_or_default();
            Arc::new(Owner { namespace, pod, container, unit, process })
        });
        let owners: Vec<_> = owners.collect();
        let owner = |index: usize| owners.get(index).cloned().context("an owner is missing");

        let mut observation = Observation { at: self.at, wall: self.wall, ..Observation::default() };
        for (index, [pid, start], descriptors, descriptor_limit) in self.processes {
            let process =
                Process { id: ProcessId { pid, start }, descriptors, descriptor_limit, ..Process::default() };
            observation.processes.insert(pid, (owner(index)?, process));
        }
        let mut sockets = sockets::Decoder::new(&self.sockets, &previous.groups);
        for group in self.groups {
            observation.groups.push(group.restore(&owner, &mut sockets)?);
        }
        if let Some((at, readings)) = self.goroutines {
            ensure!(at <= self.at, "a count of goroutines lies in the future");
            let readings =
                readings.into_iter().map(|reading| reading.restore(&owner)).collect::<Result<_>>()?;
            observation.goroutines = Some(goroutines::Pass { at, readings, is_only_look: false });
        }
        Ok(observation)
    }
}

type Owners<'a> = &'a dyn Fn(usize) -> Result<Arc<Owner>>;

impl Group {
    fn new<'a>(group: &'a naming::Group, owners: &mut Indexes<'a>) -> Self {
        let counts =
            |events: &Events| std::array::from_fn(|index| events.0[index].try_into().unwrap_or(u32::MAX));
        Self {
            owner: owners.of(&group.key.owner),
            inbound: group.key.direction == Direction::Inbound,
            destination: match &group.key.destination {
                naming::Destination::ApiServer => Destination::ApiServer,
                naming::Destination::Kubelet => Destination::Kubelet,
                naming::Destination::Service(name, port) => Destination::Service(name.to_string(), *port),
                naming::Destination::Address(peer) => {
                    Destination::Address(sockets::halves(peer.ip), peer.port)
                }
                naming::Destination::Port(port) => Destination::Port(*port),
                naming::Destination::Unknown => Destination::Unknown,
                // The sums of several destinations are made later, and are in no observation.
                naming::Destination::Other | naming::Destination::All | naming::Destination::AllOn(_) => {
                    Destination::Other
                }
            },
            sockets: group.sockets.len(),
            events: group.events.iter().map(|(id, events)| ([id.pid, id.start], counts(events))).collect(),
            listener: (group.listener)
                .map(|(pid, queue)| ([pid, queue.length, queue.backlog], queue.full, queue.waiting_ms)),
        }
    }

    fn restore(self, owner: Owners, sockets: &mut sockets::Decoder) -> Result<naming::Group> {
        let direction = if self.inbound { Direction::Inbound } else { Direction::Outbound };
        let destination = match self.destination {
            Destination::ApiServer => naming::Destination::ApiServer,
            Destination::Kubelet => naming::Destination::Kubelet,
            Destination::Service(name, port) => naming::Destination::Service(plain(&name), port),
            Destination::Address(ip, port) => {
                naming::Destination::Address(Endpoint { ip: sockets::address(ip), port })
            }
            Destination::Port(port) => naming::Destination::Port(port),
            Destination::Other => naming::Destination::Other,
            Destination::Unknown => naming::Destination::Unknown,
        };
        let events = |([pid, start], counts): ([u32; 2], [u32; EVENTS])| {
            (
                ProcessId { pid, start },
                Events(std::array::from_fn(|index| counts.get(index).map_or(0, |count| (*count).into()))),
            )
        };
        Ok(naming::Group {
            key: GroupKey { owner: owner(self.owner)?, direction, destination },
            sockets: (0..self.sockets).map(|_| sockets.socket()).collect::<Result<_>>()?,
            events: self.events.into_iter().map(events).collect(),
            listener: self.listener.map(|([pid, length, backlog], full, waiting_ms)| {
                (pid, AcceptQueue { length, backlog, full, waiting_ms })
            }),
        })
    }
}

impl Reading {
    fn new<'a>(reading: &'a goroutines::Reading, owners: &mut Indexes<'a>) -> Self {
        let census = match &reading.census {
            Ok(census) => Ok((census.total, census.groups.iter().map(Goroutines::new).collect())),
            Err(unsupported) => Err(StoredUnsupported::new(unsupported)),
        };
        Self {
            owner: owners.of(&reading.owner),
            process: [reading.process.pid, reading.process.start],
            census,
        }
    }

    fn restore(self, owner: Owners) -> Result<goroutines::Reading> {
        let census = match self.census {
            Ok((total, groups)) => {
                let counts = groups.iter().flat_map(|group| {
                    group.ages.iter().chain(&group.departed).map(|(_, count)| *count).chain([group.count])
                });
                ensure!(
                    counts.chain([total]).map(u64::from).sum::<u64>() <= MAX_GOROUTINES,
                    "too many goroutines"
                );
                Ok(goroutines::Census {
                    total,
                    groups: groups.into_iter().map(Goroutines::restore).collect(),
                })
            }
            Err(unsupported) => Err(unsupported.restore()?),
        };
        let [pid, start] = self.process;
        Ok(goroutines::Reading { process: ProcessId { pid, start }, owner: owner(self.owner)?, census })
    }
}

impl Goroutines {
    fn new(group: &goroutines::Group) -> Self {
        let frame =
            |frame: &crate::symbols::Frame| (frame.function.to_string(), frame.file.to_string(), frame.line);
        let cohort = |cohort: &Cohort| (cohort.age.as_millis().try_into().unwrap_or(u64::MAX), cohort.count);
        Self {
            created_by: frame(&group.site.created_by),
            wait_reason: group.site.wait_reason.to_string(),
            blocked_in: frame(&group.site.blocked_in),
            stack: group.stack.iter().map(frame).collect(),
            count: group.count,
            resumed: group.resumed,
            ages: group.ages.iter().map(cohort).collect(),
            departed: group.departed.iter().map(cohort).collect(),
        }
    }

    fn restore(self) -> goroutines::Group {
        let frame = |(function, file, line): Frame| crate::symbols::Frame {
            function: plain(&function),
            file: plain(&file),
            line,
        };
        let cohort = |(millis, count)| Cohort { age: Duration::from_millis(millis), count };
        goroutines::Group {
            site: goroutines::Site {
                created_by: frame(self.created_by),
                wait_reason: plain(&self.wait_reason),
                blocked_in: frame(self.blocked_in),
            },
            count: self.count,
            stack: self.stack.into_iter().map(frame).collect(),
            ages: self.ages.into_iter().map(cohort).collect(),
            resumed: self.resumed,
            departed: self.departed.into_iter().map(cohort).collect(),
        }
    }
}

pub fn plain<T: From<String>>(name: &str) -> T {
    text::plain(name.as_bytes()).into()
}
