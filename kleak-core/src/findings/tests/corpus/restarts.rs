//! The recordings again, with an agent that is restarted and resumes from its state.

use std::{fs, path::Path};

use serde::de::IgnoredAny;
use xtask::field::Case;

use super::{REPLAYS, Replay, case, in_parallel, pod, read};
use crate::{
    findings::{Class, Detector, Settings},
    report::Change,
    simulation::outcome::Outcome,
    state::{self, Header, History, Saved},
};

/// In windows. The agent is down for a minute at the default window, and that falls on every phase of a rule in turn.
const RESTART_EVERY: f64 = 0.85;
const DOWNTIME: f64 = 0.1;
/// The samples were saved this many censuses before the end of their recordings.
const SAMPLED_BEFORE_END: usize = 20;

fn packed(detector: &Detector) -> Vec<u8> {
    let header = Header { boot_id: "a boot".into(), window: detector.settings.window };
    state::pack(&header, &History { detector, sources: () }).unwrap()
}

/// The detector of the run after the one that saved these bytes.
fn resumed(mut bytes: &[u8], settings: &Settings) -> Detector {
    let (version, _) = state::unpack_header(&mut bytes).unwrap();
    let Saved::<IgnoredAny> { findings, history } = state::unpack_rest(version, &mut bytes).unwrap();
    let mut detector = history.unwrap().detector;
    detector.resume(settings.clone());
    detector.store = findings;
    detector
}

/// Each leak that opened or cleared, sorted by pod and then by time.
fn leaks(outcome: &Outcome) -> Vec<((String, bool), f64)> {
    let leaks = outcome.changes.iter().filter_map(|(at, change)| {
        let (Change::Opened(finding) | Change::Cleared(finding)) = change;
        (finding.class == Class::Leak).then(|| ((pod(finding), finding.cleared.is_some()), *at))
    });
    let mut leaks: Vec<_> = leaks.collect();
    leaks.sort_by(|a, b| a.0.0.cmp(&b.0.0));
    leaks
}

/// Leaves out the censuses of each downtime, for an agent that is restarted then and for one that only pauses. Also
/// gives the time between two censuses, in windows.
fn replay_with_gaps(case: &Case) -> ([Outcome; 2], f64) {
    let (mut outcomes, mut is_down, mut step) = (None, false, 0.0);
    read(case, |settings, now, observation| {
        let [restarted, paused] =
            outcomes.get_or_insert_with(|| [(); 2].map(|()| Outcome::new(Detector::new(settings.clone()))));
        let was_down = std::mem::replace(&mut is_down, now % RESTART_EVERY > RESTART_EVERY - DOWNTIME);
        if !is_down {
            if was_down {
                restarted.detector = resumed(&packed(&restarted.detector), settings);
            }
            restarted.evaluate(now, observation);
            paused.evaluate(now, observation);
        }
        step = settings.interval.div_duration_f64(settings.window);
    });
    (outcomes.unwrap(), step)
}

/// A leak that grows in steps can meet its rule for only a moment at first. If that falls in a downtime it is found at the
/// next step, whatever the state holds. So the time to beat is that of an agent which only misses the same censuses.
///
/// Events cannot be counted while the agent is down, so a leak that rests on a full server waits for that long too.
#[test]
fn restarts_add_no_leak_clear_none_and_delay_none_by_more_than_two_censuses_or_the_downtime() {
    let wrong = in_parallel(&REPLAYS, |Replay { case, outcome, .. }| {
        let ([restarted, paused], step) = replay_with_gaps(case);
        let [steady, paused, restarted] = [outcome, &paused, &restarted].map(leaks);
        let is_alike = restarted.iter().map(|it| &it.0).eq(steady.iter().map(|it| &it.0));
        let delay = (2.0 * step).max(DOWNTIME + step) + step / 2.0;
        let is_on_time = restarted.iter().zip(&paused).all(|(it, other)| it.1 <= other.1 + delay);
        (!is_alike || !is_on_time).then(|| format!("{}: {restarted:.2?}, not {steady:.2?}", case.name))
    });
    let wrong: Vec<_> = wrong.into_iter().flatten().collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Between them they have a pile of sockets, goroutines, descriptors, a doubling, and both limits.
#[test]
fn the_samples_of_version_1_open_and_their_findings_go_on() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/state/version-1");
    let names = [
        "go-body-not-closed",
        "cluster-spdy-exec",
        "logging-handler-per-job",
        "cluster-informer",
        "go-transports-out-of-ports",
    ];
    for name in names {
        let case = case(name);
        let path = folder.join(format!("{name}.state"));
        let mut censuses = 0;
        read(case, |_, _, _| censuses += 1);
        let (mut census, mut detector, mut saved) = (0, None, Vec::new());
        read(case, |settings, _, observation| {
            census += 1;
            if census + SAMPLED_BEFORE_END == censuses {
                saved = detector.insert(resumed(&fs::read(&path).unwrap(), settings)).findings();
            } else if let Some(detector) = &mut detector {
                detector.evaluate(observation);
            }
        });
        let leak =
            saved.iter().find(|it| it.class == Class::Leak).unwrap_or_else(|| panic!("{name} has no leak"));
        let at_end = detector.unwrap().findings();
        assert!(
            at_end.iter().any(|it| (it.kind, &it.since) == (leak.kind, &leak.since)),
            "{name}: {at_end:?}"
        );
    }
}
