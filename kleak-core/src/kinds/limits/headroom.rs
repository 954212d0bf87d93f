//! How near each process is to its descriptor limit, and each network namespace to the end of its ports.

use std::{sync::Arc, time::Duration};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    growth::{Clock, Floor, Series, Windows},
    observation::{
        Direction, Endpoint, Group, GroupKey, Observation, Owner, Process, ProcessId, Socket, SocketState,
    },
    table,
};

/// A smaller count is not followed, since it is far from any limit and shows no trend.
const NOTABLE: u32 = 12;

/// At its limit a process still closes one now and then, or fails to open the several that one step needs. So the
/// limit is reached when no more are free than one in this many, or this few.
const AT_LIMIT: u64 = 100;
const LAST_FEW: u64 = 3;
/// A process that is past half of its descriptors is heading for the rest if it takes no longer than this.
pub const HEADING_FOR_LIMIT: Windows = 12.0;

/// How much of something is in use.
#[derive(Debug, Serialize, Deserialize)]
pub struct Gauge {
    pub limit: u64,
    pub floor: Floor,
    /// For a plot.
    pub count: Series,
    /// Per second, since the census before. At first sight: since its process began.
    pub latest_rate: f32,
}

/// Connections compete for ports if they agree in all but the local port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Route {
    network: u32,
    /// With port 0.
    local: Endpoint,
    pub peer: Endpoint,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ports {
    pub gauge: Gauge,
    /// The group that holds the most of them.
    pub group: GroupKey,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Headroom {
    pub descriptors: FxHashMap<ProcessId, (Arc<Owner>, Gauge)>,
    pub ports: FxHashMap<Route, Ports>,
}

impl Route {
    /// The range that an outbound socket takes its port from. A dead socket has given its port back, and has none.
    pub fn of(socket: &Socket) -> Option<Self> {
        let route =
            Self { network: socket.network, local: Endpoint { port: 0, ..socket.local }, peer: socket.peer };
        (socket.state != SocketState::Dead).then_some(route)
    }
}

impl Gauge {
    fn new() -> Self {
        Self { limit: 0, floor: Floor::default(), count: Series::new(12.0, 32), latest_rate: 0.0 }
    }

    fn record(&mut self, clock: &Clock, used: u32, limit: u64, age: Duration) {
        let elapsed = if self.floor.has_begun() { clock.elapsed } else { age };
        self.latest_rate = (used as f32 - self.used() as f32) / elapsed.as_secs_f32().max(0.01);
        self.floor.follow(clock.step(), used);
        self.count.record(clock.step(), used as f32);
        self.limit = limit;
    }

    pub fn used(&self) -> u32 {
        self.floor.count()
    }

    pub fn share(&self) -> f32 {
        self.used() as f32 / self.limit as f32
    }

    pub fn is_at_limit(&self) -> bool {
        self.free() <= (self.limit / AT_LIMIT).max(LAST_FEW) as f32
    }

    pub fn is_past_half(&self) -> bool {
        self.share() > 0.5
    }

    /// Whether it is past half of its limit, and would soon reach it at `rate` more a window.
    pub fn is_heading_for_limit(&self, rate: f32) -> bool {
        self.is_past_half() && self.free() < rate * HEADING_FOR_LIMIT
    }

    pub fn free(&self) -> f32 {
        self.limit.saturating_sub(self.used().into()) as f32
    }
}

impl Headroom {
    pub fn record(&mut self, clock: &Clock, observation: &Observation) {
        self.descriptors.retain(|id, _| observation.lives(*id));
        table::shrink(&mut self.descriptors);
        for (owner, process) in observation.processes.values().filter(|(_, it)| it.usage_ratio().is_some()) {
            if process.descriptors >= NOTABLE || self.descriptors.contains_key(&process.id) {
                let known =
                    self.descriptors.entry(process.id).or_insert_with(|| (owner.clone(), Gauge::new()));
                known.0.clone_from(owner);
                known.1.record(
                    clock,
                    process.descriptors,
                    process.descriptor_limit,
                    process.id.age(clock.now),
                );
            }
        }
        let routes = count_ports(observation);
        self.ports.retain(|route, _| routes.contains_key(route));
        table::shrink(&mut self.ports);
        for (route, (used, process, group)) in routes {
            let new = || Ports { gauge: Gauge::new(), group: group.key.clone() };
            let ports = self.ports.entry(route).or_insert_with(new);
            ports.gauge.record(clock, used, process.port_count().into(), Duration::MAX);
            ports.group.clone_from(&group.key);
        }
    }

    pub fn of_pid(&self, observation: &Observation, pid: u32) -> Option<&Gauge> {
        self.descriptors.get(&observation.processes.get(&pid)?.1.id).map(|(_, gauge)| gauge)
    }
}

/// For each route on which some group has many sockets: the ports in use, a process in its namespace, which knows
/// the range, and the group that has the most.
fn count_ports(observation: &Observation) -> FxHashMap<Route, (u32, &Process, &Group)> {
    let processes = observation.processes.values().map(|(_, it)| it).filter(|it| it.port_count() > 0);
    let networks: FxHashMap<u32, &Process> = processes.map(|it| (it.network, it)).collect();
    let outbound = observation.groups.iter().filter(|it| it.key.direction == Direction::Outbound);
    let mut groups: Vec<_> = outbound.map(|group| (group.size(), group)).collect();
    // Largest first, so that the first group on a route has the most, and small ones only add to routes that are known.
    groups.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
    let mut routes = FxHashMap::default();
    for (size, group) in groups {
        let is_notable = size >= NOTABLE;
        for same in group.sockets.chunk_by(|a, b| Route::of(a) == Route::of(b)) {
            let Some((route, process)) =
                Route::of(&same[0]).and_then(|it| Some((it, *networks.get(&it.network)?)))
            else {
                continue;
            };
            if is_notable || routes.contains_key(&route) {
                let in_range =
                    same.iter().filter(|it| (process.ports[0]..=process.ports[1]).contains(&it.local.port));
                routes.entry(route).or_insert((0, process, group)).0 += Socket::count(in_range);
            }
        }
    }
    routes.retain(|_, (used, ..)| *used >= NOTABLE);
    routes
}
