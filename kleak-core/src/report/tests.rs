//! The keys of a finding that no recording shows, against their committed list.

use std::{collections::BTreeSet, time::Duration};

use serde_json::json;
use xtask::surface::{compare, keys};

use crate::{
    code::Frame,
    findings::{ClearReason, Detector, tests::corpus},
    kinds::{
        drained::evidence::Drained,
        full_server::evidence::TurnedAway,
        seen::Seen,
        symptoms::evidence::{AcceptBacklog, Churn, Stalled},
    },
    origins::provenance::{Origin, Profile, Provenance, Role},
};

/// A real pile, with all that a cluster, a selector and `--stacks` add, and then with the evidence of the rarer kinds.
#[test]
fn the_keys_of_a_finding_are_those_listed() {
    let mut detector = None;
    corpus::read(corpus::case("go-body-not-closed"), |settings, _, observation| {
        detector.get_or_insert_with(|| Detector::new(settings.clone())).evaluate(observation);
    });
    let mut stored = detector.unwrap().store.open().next().unwrap().clone();
    (stored.workload.kind, stored.workload.image) = ("Deployment".into(), "shop:2".into());
    stored.latest.candidate.more_pids = 1;
    (stored.muted, stored.cleared) = (true, Some((Duration::ZERO, ClearReason::Recovered)));
    let frame = Frame { line: 1, ..Frame::unknown() };
    let origin = Origin {
        frame: frame.clone(),
        sockets: 1,
        role: Role::Opened,
        stack: vec![frame.clone()],
        streams: Some(String::new()),
    };
    let profile = Profile { sockets: 1, threads: vec![("main".into(), 1)], ..Profile::default() };
    let provenance =
        Provenance { traced: 1, origins: Ok(vec![origin]), leaked: profile.clone(), closed: Some(profile) };
    stored.latest.candidate.provenance = Some(Box::new(provenance));

    let mut pile = stored.latest.candidate.evidence.clone();
    let Seen::Pile(seen) = &mut pile else { panic!("{pile:?}") };
    seen.one_look = true;
    let mut found = BTreeSet::new();
    for evidence in [
        pile,
        Churn { per_second: 1.0, closes_first: true }.into(),
        Stalled { wait: Duration::ZERO, unacknowledged_bytes: None }.into(),
        AcceptBacklog { queued: 1, backlog: 1, stuck_for: Some(Duration::ZERO) }.into(),
        TurnedAway { held: 1, turned_away: 1 }.into(),
        Drained {
            pid: 1,
            size: 1,
            lost: Vec::new(),
            is_leak: true,
            waiting: 1,
            longest_wait: Duration::ZERO,
            silence: Duration::ZERO,
        }
        .into(),
    ] {
        stored.latest.candidate.evidence = evidence;
        found.extend(keys("finding", &json!(super::finding(&stored, "worker-1"))));
    }
    compare("finding.txt", &found).unwrap();
}
