//! A process that is at or near its descriptor limit, or has nearly used up the ports to one destination.
//!
//! Neither needs a trend, so one look can tell.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    evidence::{Forecast, FullProcess, FullRange},
    headroom::{Gauge, Headroom, Route},
};
use crate::{
    findings::{
        candidate::{About, Candidate, Slot},
        kind::FindingKind,
    },
    growth::{LASTING, Windows},
    kinds::{
        connections::summary::Sockets,
        context::Context,
        descriptors::evidence::{DescriptorsTo, MAX_TARGETS},
        seen::Seen,
    },
    observation::{
        DescriptorType, Direction, Event, GroupKey, Observation, Owner, Process, ProcessId, Socket,
    },
};

/// The share of a limit at which a finding opens, and that below which it ends.
const NEAR: f32 = 0.9;
pub const STILL_NEAR: f32 = 0.8;
/// If a process dies at its limit, its finding stays open for this long, which covers Kubernetes' back-off. It then
/// also waits for the next process to fill up, for as long as the last one lived but at most twice this.
const BACK_OFF: Windows = 1.0;
/// Start-up opens descriptors fast, and a process is only watched closely once it is past this share of its limit.
const WATCHED: f32 = 0.25;

/// In how long a process that is not yet near its limit will be midway between that and the limit, at its latest pace.
pub fn next_crisis(headroom: &Headroom) -> Option<Duration> {
    let gauges = headroom.descriptors.values().map(|(_, gauge)| gauge);
    let rising = gauges.filter(|gauge| (WATCHED..NEAR).contains(&gauge.share()));
    let left =
        |gauge: &Gauge| (f32::midpoint(NEAR, 1.0) - gauge.share()) * gauge.limit as f32 / gauge.latest_rate;
    rising.filter_map(|gauge| Duration::try_from_secs_f32(left(gauge)).ok()).min()
}

/// Whether any of these processes of an owner is out of descriptors, or the owner out of ports.
pub fn is_exhausted(context: &Context, owner: &Owner, mut pids: impl Iterator<Item = u32>) -> bool {
    // Neighbouring sockets mostly have one holder, which is then looked up once.
    let mut previous = None;
    pids.any(|pid| {
        previous.replace(pid) != Some(pid) && context.gauge(pid).is_some_and(|it| it.share() >= NEAR)
    }) || context
        .open
        .each(Some(owner))
        .iter()
        .any(|(_, open)| matches!(open.evidence, Seen::FullProcess(_) | Seen::FullRange(_)))
}

pub fn descriptors(context: &Context) -> Vec<Candidate> {
    let mut owners = BTreeMap::<&Arc<Owner>, Vec<(&ProcessId, &Gauge)>>::new();
    for (id, (owner, gauge)) in
        context.headroom.descriptors.iter().filter(|(_, (_, it))| it.share() >= STILL_NEAR)
    {
        if gauge.share() >= NEAR || context.open.in_slot(owner, &Slot::Exhausted).is_some() {
            owners.entry(owner).or_default().push((id, gauge));
        }
    }
    for (about, _) in context.open.each(None).into_iter().filter(|(_, open)| open.slot == Slot::Exhausted) {
        owners.entry(&about.owner).or_default();
    }
    let candidate = |(owner, mut full): (&Arc<Owner>, Vec<(&ProcessId, &Gauge)>)| {
        full.sort_by(|a, b| b.1.share().total_cmp(&a.1.share()).then(a.0.cmp(b.0)));
        let last =
            context.open.in_slot(owner, &Slot::Exhausted).map(|open| after_exit(context, open.clone()));
        let Some((id, gauge)) = full.first() else {
            let outlasts = |full: &FullProcess| full.has_exited && Some(context.clock.now) < full.until;
            return last.filter(|it| matches!(&it.evidence, Seen::FullProcess(full) if outlasts(full)));
        };
        let exits = match last.map(|it| it.evidence) {
            Some(Seen::FullProcess(last)) => last.exits,
            _ => 0,
        };
        let (_, process) = context.observation.processes.get(&id.pid)?;
        Some(
            full_process(context, owner, process, gauge, exits)
                .blaming(gauge.used(), full.iter().map(|(id, _)| id.pid)),
        )
    };
    owners.into_iter().filter_map(candidate).collect()
}

/// An open finding, brought up to date if its process has died at the limit.
fn after_exit(context: &Context, mut open: Candidate) -> Candidate {
    if let Seen::FullProcess(full) = &mut open.evidence
        && full.until.is_some()
        && !full.has_exited
        && !context.observation.lives(full.process)
    {
        (full.exits, full.has_exited) = (full.exits + 1, true);
        open.forecast.fds = Some(Duration::ZERO);
    }
    open
}

fn full_process(
    context: &Context,
    owner: &Arc<Owner>,
    process: &Process,
    gauge: &Gauge,
    exits: u32,
) -> Candidate {
    let (clock, targets) = (context.clock, targets(context.observation, process.id.pid));
    // One that ends while it rests short of the limit has not died of it.
    let is_reaching_limit = gauge.is_at_limit() || gauge.latest_rate * clock.seconds(LASTING) >= gauge.free();
    let back_off = clock.duration(BACK_OFF);
    let until = is_reaching_limit.then(|| clock.now + back_off + process.id.age(clock.now).min(2 * back_off));
    let (used, limit, types, process) = (gauge.used(), gauge.limit, process.types, process.id);
    let full = FullProcess { used, limit, types, targets, exits, has_exited: false, process, until };
    let about = About::new(owner, None, FindingKind::Exhausted);
    Candidate {
        forecast: Forecast { fds: gauge.is_at_limit().then_some(Duration::ZERO), ..Forecast::default() },
        history: gauge.count.points(clock),
        ..Candidate::new(Slot::Exhausted, about, full)
    }
}

/// What most of a process's descriptors lead to, connections included.
fn targets(observation: &Observation, pid: u32) -> Vec<DescriptorsTo> {
    let connections = observation.groups.iter().map(|group| DescriptorsTo {
        kind: DescriptorType::Tcp,
        name: group.key.destination.to_string().into(),
        count: Socket::count(group.sockets.iter().filter(|socket| socket.pid == pid)),
        peer: None,
    });
    let others = observation.holdings.iter().filter(|holding| holding.pid == pid).flat_map(|holding| {
        holding.targets.iter().map(|target| DescriptorsTo {
            kind: holding.kind,
            name: target.name.clone(),
            count: target.count,
            peer: target.peer.and_then(|pid| Some(observation.processes.get(&pid)?.0.clone())),
        })
    });
    let mut targets: Vec<_> = connections.chain(others).filter(|target| target.count > 1).collect();
    targets.sort_by_key(|target| Reverse(target.count));
    targets.truncate(MAX_TARGETS);
    targets
}

/// The signs that one group is out of ports.
#[derive(Default)]
struct Shortage<'a> {
    /// Its fullest route.
    route: Option<(&'a Route, &'a Gauge)>,
    failed_connects: u64,
    failing: Vec<u32>,
}

/// Sockets in `TIME_WAIT` hold ports too, and no census sees them. The connects that then fail are counted.
pub fn ports(context: &Context) -> Vec<Candidate> {
    let mut shortages = BTreeMap::<GroupKey, Shortage>::new();
    for group in &context.observation.groups {
        for (id, events) in group.events.iter().filter(|(_, events)| events[Event::NoPort] > 0) {
            let shortage = shortages.entry(group.key.clone()).or_default();
            shortage.failed_connects += events[Event::NoPort];
            shortage.failing.push(id.pid);
        }
    }
    for (about, open) in context.open.each(None) {
        if let (Some(key), Seen::FullRange(_)) = (about.group_key(), &open.evidence) {
            shortages.entry(key).or_default();
        }
    }
    for (route, ports) in &context.headroom.ports {
        if ports.gauge.share() >= NEAR || shortages.contains_key(&ports.group) {
            let fullest = &mut shortages.entry(ports.group.clone()).or_default().route;
            if fullest.is_none_or(|(other, gauge)| (gauge.used(), other) < (ports.gauge.used(), route)) {
                *fullest = Some((route, &ports.gauge));
            }
        }
    }
    shortages.into_iter().filter_map(|(key, shortage)| full_range(context, &key, &shortage)).collect()
}

fn full_range(context: &Context, key: &GroupKey, shortage: &Shortage) -> Option<Candidate> {
    let (clock, slot) =
        (context.clock, Slot::Symptom(FindingKind::Exhausted, key.direction, key.destination.clone()));
    let before = match context.open_evidence(&key.owner, &slot) {
        Some(Seen::FullRange(range)) => Some(range),
        _ => None,
    };
    let failed_at =
        if shortage.failed_connects > 0 { Some(clock.now) } else { before.and_then(|it| it.failed_at) };
    let is_failing = failed_at.is_some_and(|at| clock.since(at) < LASTING);
    let gauge = shortage.route.map(|(_, gauge)| gauge);
    if !is_failing && gauge.is_none_or(|gauge| gauge.share() < STILL_NEAR) {
        return None;
    }

    let groups = context.observation.groups.iter().filter(|group| group.key == *key);
    let sockets = groups.flat_map(|group| &group.sockets).filter(|socket| {
        Route::of(socket).is_some_and(|route| shortage.route.is_none_or(|(fullest, _)| route == *fullest))
    });
    let sockets = Sockets::of(Direction::Outbound, sockets);
    // The processes of a pod share its network, and a host's mostly do.
    let of_pod = context
        .observation
        .processes
        .values()
        .filter(|(it, _)| (&it.namespace, &it.pod) == (&key.owner.namespace, &key.owner.pod));
    let neighbour = of_pod.max_by_key(|(_, it)| (shortage.failing.contains(&it.id.pid), Reverse(it.id)));
    let limit =
        gauge.and_then(|gauge| gauge.limit.try_into().ok()).or(neighbour.map(|(_, it)| it.port_count()));
    let range = FullRange {
        held: gauge.map_or(sockets.states.total(), Gauge::used),
        limit: limit.or(before.and_then(|it| it.limit)),
        failed_connects: before.map_or(0, |it| it.failed_connects) + shortage.failed_connects,
        failed_at,
        is_failing,
    };
    let about = About::of_group(key, FindingKind::Exhausted);
    let candidate = Candidate {
        forecast: Forecast {
            ports: (is_failing || gauge.is_some_and(Gauge::is_at_limit)).then_some(Duration::ZERO),
            ..Forecast::default()
        },
        ..Candidate::new(slot, about, range)
    };
    Some(match gauge.filter(|gauge| gauge.share() >= 0.5) {
        Some(gauge) => candidate.holding(sockets, gauge.count.points(clock)),
        None => candidate.blaming(range.limit.unwrap_or(1), shortage.failing.iter().copied()),
    })
}
