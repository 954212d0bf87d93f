//! Selectors that come and go while a finding is open, and the workload that they go by.

use crate::{
    findings::{Detector, FindingKind, Settings},
    observation::{Owner, SocketState},
    selectors::{
        pod_names::guess_workload,
        pods::{Annotation, Pod},
        selector::Labels,
    },
    simulation::{
        outcome::Outcome,
        scene::{Connection, HELD, PINGED, Peer, Scene},
    },
};

/// Runs the scene for 8 windows, with each annotation on its pod from the given time on.
fn annotated(scene: Scene, annotations: &[(f64, &str)]) -> Outcome {
    let mut outcome = Outcome::new(Detector::new(scene.settings.clone()));
    for (now, observation) in scene.sampled(16).censuses(8.0) {
        if let Some((_, text)) = annotations.iter().rfind(|(from, _)| now >= *from) {
            let pod = Pod { workload: "front".into(), ignore: (*text).to_owned().into(), ..Pod::default() };
            outcome.detector.store.pods.set("shop", "web-0", pod);
        }
        outcome.evaluate(now, &observation);
    }
    outcome
}

fn open(outcome: &Outcome) -> Vec<(String, bool)> {
    let open = outcome.detector.all().into_iter().filter(|finding| finding.cleared.is_none());
    open.map(|finding| (finding.destination, finding.muted)).collect()
}

#[test]
fn an_open_finding_is_muted_and_unmuted_at_once_and_stays_one_finding_even_if_it_no_longer_grows() {
    let leak = Scene::new().roomy().steady(0.0..3.0, 30.0, HELD);
    let outcome = annotated(leak, &[(4.0, "workload=front,kind=abandoned"), (6.0, "")]);
    let told: Vec<_> = outcome.opened().collect();
    let [(_, first), (muted_at, muted), (unmuted_at, unmuted)] = told[..] else {
        panic!("{}", outcome.story())
    };
    assert_eq!([first.muted, muted.muted, unmuted.muted], [false, true, false]);
    assert!(muted_at < 4.1 && unmuted_at < 6.1 && outcome.changes.len() == 3, "{}", outcome.story());
    assert_eq!(unmuted.since, first.since);
}

fn two_leaks() -> Scene {
    let other = Connection { peer: Peer::Port(5432), ..HELD };
    Scene::new().roomy().steady(0.0..6.0, 25.0, HELD).steady(0.0..6.0, 25.0, other)
}

#[test]
fn muting_one_destination_of_an_open_finding_hides_no_other() {
    let outcome = annotated(two_leaks(), &[(4.0, "destination=*:5432")]);
    assert_eq!(open(&outcome), [("10.0.0.1:443".into(), false), ("10.0.0.1:5432".into(), true)]);
}

#[test]
fn a_finding_ends_when_its_sockets_are_muted_under_the_kind_that_they_have_by_now() {
    let closed_later = Connection { states: &[(2.5, SocketState::CloseWait)], ..HELD };
    let outcome =
        annotated(Scene::new().roomy().steady(0.0..2.0, 40.0, closed_later), &[(5.0, "kind=close_wait")]);
    assert_eq!(outcome.opened().next().unwrap().1.kind, FindingKind::Abandoned);
    assert_eq!(outcome.detector.findings(), [], "{}", outcome.story());
}

#[test]
fn a_finding_that_is_unmuted_beside_another_makes_way_for_it() {
    let muted = (0.0, "destination=*:443");
    let beside = [("10.0.0.1:5432".into(), false), ("10.0.0.1:443".into(), true)];
    assert_eq!(open(&annotated(two_leaks(), &[muted])), beside);
    assert_eq!(open(&annotated(two_leaks(), &[muted, (6.0, "")])), beside[..1]);
}

#[test]
fn an_annotation_is_read_as_people_type_it_and_says_what_is_wrong() {
    let fault = |text: &str| {
        let stored = serde_json::to_string(&Annotation::from(text.to_owned())).unwrap();
        serde_json::from_str::<Annotation>(&stored).unwrap().fault
    };
    for text in ["", " \n", "kind=churn;", "kind=churn\r\nkind = dead-fd, process=java\n"] {
        assert_eq!(fault(text), None, "{text}");
    }
    assert_eq!(fault("true").unwrap(), "`true` is not FIELD=GLOB");
    assert_eq!(fault("\x1b[31m").unwrap(), "`\\u{1b}[31m` is not FIELD=GLOB");
    assert_eq!(fault(&"process=é;".repeat(999)).unwrap(), "it is longer than 1024 bytes");
}

#[test]
fn a_pods_name_gives_its_workload_away() {
    let long = "a".repeat(53);
    let cases = [
        ("cart-api-7d9c5b6f4d-x2x9z", "cart-api"),
        ("cart-5b6f4d9c-bcdfg", "cart"),
        ("kube-proxy-x2x9z", "kube-proxy"),
        ("postgres-db-x2x9z", "postgres-db"),
        ("db-12", "db"),
        ("backup-29971440-x2x9z", "backup"),
        ("migrate-20261226-x2x9z", "migrate-20261226"),
        ("etcd-worker-1", "etcd"),
        ("debug-shell", "debug-shell"),
        ("x2x9z", "x2x9z"),
        ("", ""),
        (&format!("{long}-7d9cx2x9z"), &long),
    ];
    for (pod, workload) in cases {
        assert_eq!(guess_workload(pod, "worker-1"), workload, "{pod}");
    }
}

#[test]
fn a_leak_that_opened_before_its_name_came_is_muted_by_the_address_that_it_shows() {
    let scene = Scene { unnamed: -1.0..3.0, ..Scene::new() };
    let leak = scene.roomy().steady(0.0..8.0, 30.0, Connection { peer: Peer::ApiServer, ..PINGED });
    let outcome = annotated(leak, &[(4.0, "destination=10.0.0.1:443")]);
    assert_eq!(open(&outcome), [("10.0.0.1:443".to_owned(), true)], "{}", outcome.story());
}

#[test]
fn a_host_process_is_muted_by_the_workload_that_its_alert_names() {
    let settings =
        Settings { ignore: vec!["workload={db.service,cron}".parse().unwrap()], ..Settings::default() };
    let muted = [("db.service", "java"), ("", "cron"), ("web.service", "cron")].map(|(unit, process)| {
        let owner = Owner { unit: unit.into(), process: process.into(), ..Owner::default() };
        settings.mutes(&Labels::new(&owner, FindingKind::Descriptors, None))
    });
    assert_eq!(muted, [true, true, false]);
}

#[test]
fn only_a_selector_with_a_kind_or_a_class_hides_that_a_process_is_at_its_limit() {
    let muted = ["pod=*", "kind=abandoned", "pod=*,kind=exhausted", "class=symptom"].map(|selector| {
        let settings = Settings { ignore: vec![selector.parse().unwrap()], ..Settings::default() };
        let owner = Owner { pod: "cart-0".into(), ..Owner::default() };
        settings.mutes(&Labels::new(&owner, FindingKind::Exhausted, None))
    });
    assert_eq!(muted, [false, false, true, true]);
}
