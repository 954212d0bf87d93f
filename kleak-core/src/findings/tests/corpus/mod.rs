//! The recordings of real software under `field/`, against their right answers.
//!
//! `cargo test --lib corpus -- --nocapture` prints the scores that docs/detection.md gives.

mod mixtures;
mod restarts;
mod sampled;
mod stories;

use std::{
    collections::BTreeMap,
    fs::File,
    io::BufReader,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use xtask::field::{Case, Expected};

use self::stories::Story;
use crate::{
    findings::{Class, Detector, FindingKind, Settings},
    kinds::limits::evidence::Resource,
    observation::Observation,
    recording::Reader,
    report::{Change, Finding},
    simulation::outcome::Outcome,
};

/// Shows `visit` each observation of a case, with its time in windows.
pub fn read(case: &Case, mut visit: impl FnMut(&Settings, f64, &Observation)) {
    let file = File::open(case.recording())
        .unwrap_or_else(|error| panic!("{} has no recording: {error}", case.name));
    let (mut reader, settings) = Reader::open(BufReader::new(file)).unwrap();
    let mut start = None;
    while let Some(observation) = reader.next_observation().unwrap() {
        let since = observation.at.saturating_sub(*start.get_or_insert(observation.at));
        visit(&settings, since.div_duration_f64(settings.window), observation);
    }
    assert!(!reader.was_cut() && reader.skipped == 0, "the recording of {} is incomplete", case.name);
}

/// What came of one case.
struct Replay {
    case: &'static Case,
    outcome: Outcome,
    story: Story,
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| xtask::field::cases().unwrap());

/// Several tests need these, and they take long to make.
static REPLAYS: LazyLock<Vec<Replay>> = LazyLock::new(|| {
    in_parallel(&CASES, |case| {
        let (mut outcome, mut story) = (None, Story::default());
        read(case, |settings, now, observation| {
            let outcome = outcome.get_or_insert_with(|| Outcome::new(Detector::new(settings.clone())));
            let told = outcome.changes.len();
            outcome.evaluate(now, observation);
            story.add(now, &outcome.changes[told..], &outcome.detector);
        });
        Replay { case, outcome: outcome.unwrap(), story }
    })
});

/// The name that a case has for a finding's owner: its `NAMESPACE/POD`, or the unit of a host process.
fn pod(finding: &Finding) -> String {
    let owner = &finding.owner;
    if owner.pod.is_empty() { owner.unit.clone() } else { format!("{}/{}", owner.namespace, owner.pod) }
}

/// Whether the finding's JSON has this text at `pointer`.
fn says(finding: &Finding, pointer: &str, text: &str) -> bool {
    serde_json::to_value(finding).unwrap().pointer(pointer).is_some_and(|value| value == text)
}

fn is_expected(expected: &Expected, finding: &Finding) -> bool {
    pod(finding) == expected.pod
        && expected.kinds.iter().any(|kind| kind == finding.kind.as_str())
        && expected.class.as_ref().is_none_or(|class| says(finding, "/class", class))
        && expected.resource.as_ref().is_none_or(|resource| says(finding, "/evidence/resource", resource))
}

/// A drained pool or a full server.
fn is_outage(finding: &Finding) -> bool {
    finding.kind == FindingKind::Drained || finding.evidence.resource == Some(Resource::Server)
}

/// Whether a case gives no ground for this finding.
///
/// A leak must always be listed. Most symptoms need not be, but a drained pool and a full server raise critical
/// alerts, so they must be listed too unless the pod leaks.
fn is_false_alarm(case: &Case, finding: &Finding) -> bool {
    let pod = pod(finding);
    let is_among = |listed: &[Expected]| listed.iter().any(|expected| is_expected(expected, finding));
    if case.unjudged.contains(&pod) {
        return false;
    }
    if finding.class == Class::Leak {
        return !is_among(&case.leaks);
    }
    let may_be = finding.kind == FindingKind::Exhausted && case.may_be_turned_away.contains(&pod);
    is_outage(finding)
        && !may_be
        && !is_among(&case.symptoms)
        && case.leaks.iter().all(|leak| leak.pod != pod)
}

/// All that is wrong with what kleak said about a case.
fn faults(case: &Case, outcome: &Outcome) -> Vec<String> {
    if case.looks_like.is_some() {
        // It is a real leak, so a release that learns to find it is right too.
        let is_noted = outcome.detector.notes().iter().any(|note| case.subject.ends_with(&note.owner.pod));
        let (own, others): (Vec<_>, Vec<_>) = outcome.opened().partition(|(_, it)| pod(it) == case.subject);
        let is_right =
            (is_noted || !own.is_empty()) && others.iter().all(|(_, it)| !is_false_alarm(case, it));
        return Vec::from_iter((!is_right).then(|| "it is neither noted nor found".into()));
    }
    let mut faults = Vec::new();
    for (expected, must_last) in
        case.leaks.iter().map(|it| (it, true)).chain(case.symptoms.iter().map(|it| (it, false)))
    {
        let times: Vec<_> =
            outcome.opened().filter(|(_, it)| is_expected(expected, it)).map(|(at, _)| at).collect();
        let has_cleared =
            |(_, change): &(f64, Change)| matches!(change, Change::Cleared(it) if is_expected(expected, it));
        faults.extend(match times[..] {
            [] => Some(format!("missed {:?}", expected.kinds)),
            [first, ..] if first > expected.by => Some(format!("late: {first:.2} W, not {}", expected.by)),
            [_, _, ..] if must_last => Some(format!("{} findings for one leak", times.len())),
            _ if must_last && outcome.changes.iter().any(has_cleared) => Some("cleared".into()),
            _ => None,
        });
    }
    for (expected, (_, finding)) in case
        .leaks
        .iter()
        .filter_map(|it| Some((it, outcome.opened().find(|(_, found)| is_expected(it, found))?)))
    {
        let kind = finding.evidence.descriptor_type.map(|name| name.0.as_str());
        let target = finding.evidence.targets.iter().flatten().next().map(|it| &it.target);
        if expected.descriptor_type.as_ref().is_some_and(|wanted| kind.is_none_or(|kind| kind != wanted)) {
            faults.push(format!("the type is {kind:?}"));
        }
        if expected.target.as_ref().is_some_and(|wanted| !target.is_some_and(|it| it.contains(wanted))) {
            faults.push(format!("the target is {target:?}"));
        }
        let origin = finding.evidence.origins.iter().flatten().next().map(|it| it.frame.position());
        if expected
            .origin
            .as_ref()
            .is_some_and(|wanted| !origin.as_ref().is_some_and(|it| it.ends_with(wanted)))
        {
            faults.push(format!("the origin is {origin:?}"));
        }
    }
    let false_alarms = outcome.opened().filter(|(_, finding)| is_false_alarm(case, finding));
    faults.extend(false_alarms.map(|(at, finding)| format!("false alarm at {at:.2} W on {}", pod(finding))));
    faults
}

/// Applies `work` to each item on all cores, and keeps their order.
fn in_parallel<'a, T: Sync, R: Send>(items: &'a [T], work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let work_on = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indexes.map_while(|index| Some((index, work(items.get(index)?)))).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().unwrap().get();
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work_on)).collect();
        let results: BTreeMap<_, _> = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
        results.into_values().collect()
    })
}

pub fn case(name: &str) -> &'static Case {
    CASES.iter().find(|case| case.name == name).unwrap()
}

#[test]
fn every_recording_gets_its_right_answer() {
    let (cases, mut wrong) = (&*CASES, Vec::new());
    for Replay { case, outcome, .. } in &*REPLAYS {
        let faults = faults(case, outcome);
        println!(
            "{} {} {}",
            if !faults.is_empty() {
                "WRONG"
            } else if case.looks_like.is_some() {
                "noted"
            } else {
                "right"
            },
            case.name,
            faults.join("; ")
        );
        outcome.story().lines().for_each(|line| println!("        {line}"));
        wrong.extend((!faults.is_empty()).then_some(&case.name));
    }
    // A leak that dies too soon to show growth has only a symptom for its right answer.
    let leaks = cases.iter().filter(|case| !case.leaks.is_empty() || !case.symptoms.is_empty()).count();
    let twins = cases.iter().filter(|case| case.twin_of.is_some()).count();
    println!("{} healthy, {leaks} leaks, {twins} twins: {} wrong", cases.len() - leaks - twins, wrong.len());
    assert!(wrong.is_empty(), "{wrong:?}");
}

/// The rate of a case's findings at each census, in sockets a window.
fn rates(name: &str) -> Vec<f64> {
    let case = case(name);
    let (mut detector, mut rates) = (None, Vec::new());
    read(case, |settings, _, observation| {
        let detector = detector.get_or_insert_with(|| Detector::new(settings.clone()));
        detector.evaluate(observation);
        let findings = detector.findings();
        let per_hour = findings.iter().filter_map(|it| it.evidence.growth_per_hour);
        rates.extend(per_hour.map(|rate| rate * settings.window.as_secs_f64() / 3600.0));
    });
    rates
}

#[test]
fn recycled_workers_keep_their_rate_also_when_they_close_their_sockets_on_the_way_out() {
    // The scene makes 80 requests a window, and each leaks a connection.
    let rates = rates("gunicorn-recycled-workers");
    assert!(rates.len() > 150 && rates.iter().all(|rate| (60.0..100.0).contains(rate)), "{rates:.0?}");
}

#[test]
fn a_leak_of_pinged_sockets_has_its_true_rate_from_the_start() {
    // The scene leaks 40 websockets a window.
    let rates = rates("aiohttp-pinged-websockets");
    assert!(rates.len() > 100 && rates.iter().all(|rate| (30.0..50.0).contains(rate)), "{rates:.0?}");
}

/// For each steady leak that ran into a limit, the forecasts from its opening until a window is left.
#[test]
fn forecasts_are_within_a_third_of_the_true_time() {
    let leaks = [
        ("dogstatsd-client-per-request", Resource::Fds),
        ("logging-handler-per-job", Resource::Fds),
        ("node-streams-not-destroyed", Resource::Fds),
        ("java-http-client-per-request", Resource::Fds),
        ("hiredis-descriptor-limit", Resource::Fds),
        ("go-transports-out-of-ports", Resource::Ports),
    ];
    for (name, resource) in leaks {
        let case = case(name);
        let (mut detector, mut forecasts, mut most) = (None, Vec::new(), (0, 0.0));
        read(case, |settings, now, observation| {
            let detector = detector.get_or_insert_with(|| Detector::new(settings.clone()));
            detector.evaluate(observation);
            let leak = detector.findings().into_iter().find(|it| it.class == Class::Leak);
            forecasts.extend(leak.map(|it| {
                (now, it.exhaustion.get(&resource).map(|left| left / settings.window.as_secs_f64()))
            }));
            // The limit is where the count stops, whatever kleak takes it to be.
            let subjects =
                observation.processes.values().filter(|(owner, _)| case.subject.ends_with(&owner.pod));
            let held = subjects.map(|(_, process)| process.descriptors).max().unwrap_or(0);
            most = if held > most.0 + 2 { (held, now) } else { most };
        });
        let early = forecasts.iter().filter(|(now, _)| *now < most.1 - 1.0);
        let ratios: Vec<_> =
            early.map(|(now, left)| left.unwrap_or(f64::INFINITY) / (most.1 - now)).collect();
        let (least, greatest) = ratios.iter().fold((f64::MAX, 0.0), |(a, b), it| (it.min(a), it.max(b)));
        println!("{name}: {} forecasts, from {least:.2} to {greatest:.2} times the true time", ratios.len());
        assert!(ratios.len() >= 20 && least > 2.0 / 3.0 && greatest < 4.0 / 3.0, "{name}: {ratios:.2?}");
        assert_eq!(forecasts.last().unwrap().1, Some(0.0), "{name}");
    }
}
