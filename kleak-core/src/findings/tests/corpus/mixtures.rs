//! Two recordings summed into one process, where a sign of health in one must neither accuse nor excuse the other.

use std::{
    net::Ipv4Addr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use xtask::field::{Case, Expected};

use super::{CASES, case, in_parallel, is_outage, read};
use crate::{
    findings::{Class, Detector, FindingKind},
    observation::{
        Destination, Direction, Endpoint, Event, Group, Observation, Owner, Process, ProcessId, Socket,
    },
    selectors::pod_names::guess_workload,
    simulation::{
        outcome::Outcome,
        scene::{PID, owner, settings},
    },
};

/// Recordings have windows of their own, and are all brought to this one,
const WINDOW: Duration = Duration::from_mins(10);
/// and to the fewest censuses that kleak allows.
const CENSUSES: u32 = 16;
/// The percentages of the leaks in sums that may be found late, and that may be missed.
const MOST_LATE: usize = 5;
const MOST_MISSED: usize = 5;
static SUM: LazyLock<Arc<Owner>> = LazyLock::new(|| owner("sum", "app"));
const PROCESS: ProcessId = ProcessId { pid: PID, start: 0 };

/// The groups of a case's subject at each census, as those of one process.
struct Part {
    case: &'static Case,
    censuses: Vec<Vec<Group>>,
}

impl Part {
    fn new(case: &'static Case) -> Self {
        let (mut censuses, mut latest) = (Vec::new(), (0.0, Vec::<Group>::new()));
        read(case, |settings, now, observation| {
            let scale = WINDOW.div_duration_f64(settings.window);
            while censuses.len() as f64 / f64::from(CENSUSES) < now {
                let late =
                    (censuses.len() as f64 / f64::from(CENSUSES) - latest.0) * WINDOW.as_secs_f64() * 1000.0;
                censuses.push(latest.1.iter_mut().map(|group| rescaled(group, scale, late)).collect());
            }
            // A sidecar in the subject's pod is another party.
            let is_subject = |owner: &Owner| format!("{}/{}", owner.namespace, owner.pod) == case.subject;
            let has_app = observation
                .processes
                .values()
                .any(|(owner, _)| is_subject(owner) && owner.container == "app");
            let mut groups: Vec<Group> = Vec::new();
            let seen = observation
                .groups
                .iter()
                .filter(|it| is_subject(&it.key.owner) && (!has_app || it.key.owner.container == "app"));
            // Events that no census has taken yet are carried over.
            let carried = std::mem::take(&mut latest.1).into_iter().filter(|it| !it.events.is_empty());
            for mut group in seen.cloned().chain(carried.map(|it| Group { sockets: Vec::new(), ..it })) {
                group.key.owner = SUM.clone();
                add(&mut groups, group);
            }
            latest = (now, groups);
        });
        Self { case, censuses }
    }

    /// A part of the same length without sockets.
    fn nothing(&self) -> Self {
        Self { case: self.case, censuses: vec![Vec::new(); self.censuses.len()] }
    }

    /// Whether it gains dozens of inbound connections, and no outbound ones for them.
    fn fills_up(&self) -> bool {
        let count = |groups: &[Group], direction| -> usize {
            groups.iter().filter(|it| it.key.direction == direction).map(|it| it.sockets.len()).sum()
        };
        self.censuses.iter().any(|it| count(it, Direction::Inbound) >= count(it, Direction::Outbound) + 50)
    }
}

/// A group as a census finds it `late` milliseconds after its own. Its events go to that census.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "times of a scene are small")]
fn rescaled(group: &mut Group, scale: f64, late: f64) -> Group {
    let events = group.events.drain(..).map(|(_, events)| (PROCESS, events)).collect();
    let mut group = Group { events, ..group.clone() };
    for socket in &mut group.sockets {
        socket.pid = PID;
        for time in [&mut socket.age_ms, &mut socket.idle_ms, &mut socket.silent_ms] {
            *time = (*time as f64 * scale + late) as u64;
        }
    }
    group
}

fn add(groups: &mut Vec<Group>, group: Group) {
    match groups.iter_mut().find(|known| known.key == group.key) {
        Some(known) => {
            known.sockets.extend(group.sockets);
            known.events.extend(group.events);
        }
        None => groups.push(group),
    }
}

/// The same sockets to and on other ports, since the two recordings talked to different servers.
fn elsewhere(mut group: Group) -> Group {
    const OTHER: u16 = 1 << 14;
    for socket in &mut group.sockets {
        socket.inode ^= 1 << 31;
        *if group.key.direction == Direction::Outbound {
            &mut socket.peer.port
        } else {
            &mut socket.local.port
        } ^= OTHER;
    }
    group.key.destination = match group.key.destination {
        Destination::Address(peer) => Destination::Address(Endpoint { port: peer.port ^ OTHER, ..peer }),
        Destination::Port(port) => Destination::Port(port ^ OTHER),
        named => Destination::Service(named.to_string().into(), 0),
    };
    group
}

fn process(id: ProcessId) -> Process {
    Process { id, descriptors: 3, descriptor_limit: 1 << 20, ..Process::default() }
}

/// Both begin together, and the sum ends with the shorter, or with its first leak.
fn play(first: &Part, second: &Part) -> Outcome {
    let mut outcome = Outcome::new(Detector::new(settings(WINDOW)));
    for (census, (ours, theirs)) in (0..).zip(first.censuses.iter().zip(&second.censuses)) {
        let observation = Observation {
            at: WINDOW * 100 + WINDOW * census / CENSUSES,
            groups: ours.iter().cloned().chain(theirs.iter().cloned().map(elsewhere)).collect(),
            processes: [(PID, (SUM.clone(), process(PROCESS)))].into_iter().collect(),
            ..Observation::default()
        };
        outcome.evaluate(f64::from(census) / f64::from(CENSUSES), &observation);
        if first_leak(&outcome).is_some() {
            break;
        }
    }
    outcome
}

/// A group as the replica with this process has it.
fn of_replica(mut group: Group, owner: &Arc<Owner>, id: ProcessId, has_own_server: bool) -> Group {
    group.key.owner = owner.clone();
    group.sockets.iter_mut().for_each(|socket| socket.pid = id.pid);
    group.events.iter_mut().for_each(|(process, _)| *process = id);
    if let (true, Destination::Address(peer)) = (has_own_server, &mut group.key.destination) {
        peer.ip = Ipv4Addr::from(id.pid).into();
    }
    group
}

fn first_leak(outcome: &Outcome) -> Option<f64> {
    outcome.opened().find(|(_, finding)| finding.class == Class::Leak).map(|(at, _)| at)
}

/// Whether healthy parts got a leak, or an outage that none of them has alone.
fn is_alarmed(outcome: &Outcome, parts: [&Part; 2]) -> bool {
    let has_none = parts.iter().all(|part| part.case.symptoms.is_empty());
    first_leak(outcome).is_some() || has_none && outcome.opened().any(|(_, finding)| is_outage(finding))
}

/// The healthy cases that are no twins, and the leaks of sockets.
static PARTS: LazyLock<(Vec<Part>, Vec<Part>)> = LazyLock::new(parts);

fn parts() -> (Vec<Part>, Vec<Part>) {
    let is_pile = |leak: &Expected| {
        !["goroutines", "descriptors", "threads", "drained"].contains(&leak.kinds[0].as_str())
    };
    let workload = |pod: &str| guess_workload(pod, "").to_owned();
    // Replicas that leak together are no leak one at a time.
    let is_socket_leak = |case: &Case| {
        case.looks_like.is_none()
            && case
                .leaks
                .iter()
                .all(|it| workload(&it.pod) != workload(&case.subject) || it.pod == case.subject)
            && case.leaks.iter().any(|it| it.pod == case.subject && is_pile(it))
    };
    let chosen: Vec<_> =
        CASES.iter().filter(|it| is_socket_leak(it) || it.leaks.is_empty() && it.twin_of.is_none()).collect();
    // A scene about other descriptors would add nothing to a sum of sockets.
    let has_sockets = |part: &Part| part.censuses.iter().flatten().any(|group| !group.sockets.is_empty());
    let parts = in_parallel(&chosen, |case| Part::new(case)).into_iter().filter(has_sockets);
    parts.partition(|part| part.case.leaks.is_empty())
}

#[test]
fn any_two_healthy_recordings_in_one_process_stay_quiet() {
    let (healthy, _) = &*PARTS;
    let pairs: Vec<_> =
        healthy.iter().enumerate().flat_map(|(at, a)| healthy[at..].iter().map(move |b| (a, b))).collect();
    let alarms = in_parallel(&pairs, |(a, b)| {
        let outcome = play(a, b);
        is_alarmed(&outcome, [a, b])
            .then(|| format!("{} + {}\n{}", a.case.name, b.case.name, outcome.story()))
    });
    let alarms: Vec<_> = alarms.into_iter().flatten().collect();
    println!("{} of {} sums of two healthy recordings stay quiet", pairs.len() - alarms.len(), pairs.len());
    assert!(alarms.is_empty(), "{}", alarms.join("\n"));
}

#[test]
fn a_healthy_recording_stays_quiet_as_six_replicas_that_start_one_after_the_other() {
    let (healthy, _) = &*PARTS;
    let owners: Vec<_> =
        "bcdfgh".chars().map(|letter| owner(&format!("app-6dbdcbcbc9-x2k4{letter}"), "app")).collect();
    let alarms = in_parallel(healthy, |part| {
        // Each replica is at another point of the recording, and one server cannot be down for only some of them.
        let mut events = part.censuses.iter().flatten().flat_map(|group| &group.events);
        let goes_down = events.any(|(_, events)| events[Event::ReceivedRefused] > 0);
        let mut outcome = Outcome::new(Detector::new(settings(WINDOW)));
        for census in 0..u32::try_from(part.censuses.len()).unwrap() {
            let mut observation =
                Observation { at: WINDOW * 100 + WINDOW * census / CENSUSES, ..Observation::default() };
            for (number, owner) in (0..).zip(&owners) {
                let Some(own_census) = census.checked_sub(number * CENSUSES / 4) else { break };
                let id = ProcessId { pid: PID + number, start: 0 };
                let groups = part.censuses[own_census as usize].iter().cloned();
                observation.groups.extend(groups.map(|group| of_replica(group, owner, id, goes_down)));
                observation.processes.insert(id.pid, (owner.clone(), process(id)));
            }
            outcome.evaluate(f64::from(census) / f64::from(CENSUSES), &observation);
        }
        is_alarmed(&outcome, [part; 2]).then(|| format!("{}\n{}", part.case.name, outcome.story()))
    });
    let alarms: Vec<_> = alarms.into_iter().flatten().collect();
    assert!(alarms.is_empty(), "{}", alarms.join("\n"));
}

#[test]
fn a_leak_is_found_beside_anything_healthy_but_a_server_that_fills_up() {
    let (healthy, leaks) = &*PARTS;
    // A sum has no descriptor limit. A ramp that is found early for being near its limit is due when it is found alone.
    let deadlines = in_parallel(leaks, |leak| {
        let by = leak.case.leaks.iter().find(|it| it.pod == leak.case.subject).unwrap().by;
        first_leak(&play(leak, &leak.nothing())).map_or(by, |alone| alone.max(by))
    });
    let pairs =
        leaks.iter().zip(deadlines).flat_map(|(leak, by)| healthy.iter().map(move |it| (leak, it, by)));
    // A sum that ends before the leak is due shows nothing.
    let pairs: Vec<_> =
        pairs.filter(|(_, other, by)| other.censuses.len() as f64 > by * f64::from(CENSUSES)).collect();
    let times = in_parallel(&pairs, |(leak, other, _)| first_leak(&play(leak, other)));
    let (mut missed, mut late) = (Vec::new(), 0);
    for ((leak, other, by), time) in pairs.iter().zip(times) {
        let name = format!("{} + {}", leak.case.name, other.case.name);
        match time {
            None => missed.push((name, other.fills_up())),
            Some(at) if at > by + 1.0 / f64::from(CENSUSES) => {
                println!("late, at {at:.2} W: {name}");
                late += 1;
            }
            Some(_) => {}
        }
    }
    println!(
        "{} of {} leaks beside a healthy recording are found, {late} of them late",
        pairs.len() - missed.len(),
        pairs.len()
    );
    // Either share may only fall.
    assert!(
        late * 100 <= pairs.len() * MOST_LATE && missed.len() * 100 <= pairs.len() * MOST_MISSED,
        "{late} late; {missed:?}"
    );
    // A server that fills up while it leaks looks like one that keeps a connection for each user.
    missed.retain(|(_, is_excused)| !is_excused);
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn the_fixed_informer_is_silent_at_any_size_and_would_not_be_with_the_bug() {
    let part = Part::new(case("cluster-informer-fixed"));
    // Each real watch stands for `copies(round)` of them.
    let scaled = |copies: fn(u32) -> u32| {
        let (mut censuses, mut watches) = (part.censuses.clone(), Vec::new());
        for group in censuses.iter_mut().flatten() {
            for socket in std::mem::take(&mut group.sockets) {
                watches.extend(Some(socket.inode).filter(|inode| !watches.contains(inode)));
                let round =
                    watches.iter().take_while(|inode| **inode != socket.inode).count().try_into().unwrap();
                group
                    .sockets
                    .extend((0..copies(round)).map(|copy| Socket { inode: round << 16 | copy, ..socket }));
            }
        }
        play(&Part { censuses, ..part }, &part.nothing())
    };
    scaled(|_| 200).is_silent();
    assert_eq!(scaled(|round| 1 << round.min(10)).kinds(), [FindingKind::Doubling]);
}
