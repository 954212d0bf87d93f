//! Workloads and annotations.

use kleak_core::{report::Finding, selectors::pods::Pod};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    agent::{Agent, at_limit, leak, pods, using},
    objects::Objects,
    server::until,
};
use crate::cluster::pod::PodObject;

fn facts(finding: &Finding) -> [&str; 3] {
    [&finding.workload, &finding.workload_kind, &finding.image].map(String::as_str)
}

const KNOWN: [&str; 3] = ["front", "Deployment", "front:2"];

#[test]
fn a_workload_is_the_top_controller_that_the_pod_itself_shows() {
    let read = |metadata: Value| Pod::from(PodObject::deserialize(json!({"metadata": metadata})).unwrap());
    let cases = [
        ("ReplicaSet", "cart-7d9c", "pod-template-hash", "Deployment cart"),
        ("ReplicaSet", "cart-7d9c", "rollouts-pod-template-hash", "Rollout cart"),
        ("ReplicaSet", "cart-7d9c", "app", "ReplicaSet cart-7d9c"),
        ("StatefulSet", "db", "app", "StatefulSet db"),
        ("DaemonSet", "logs", "app", "DaemonSet logs"),
        ("Job", "backup-29971440", "app", "CronJob backup"),
        ("Job", "migrate-20261226", "app", "Job migrate-20261226"),
        ("Node", "worker-1", "app", "StaticPod etcd"),
    ];
    for (kind, name, label, expected) in cases {
        let owners =
            json!([{"kind": "ConfigMap", "name": "other"}, {"kind": kind, "name": name, "controller": true}]);
        let pod =
            read(json!({"name": "etcd-worker-1", "labels": {label: "7d9c"}, "ownerReferences": owners}));
        assert_eq!(format!("{} {}", pod.workload_kind, pod.workload), expected);
    }
    let bare = read(json!({"name": "shell-0"}));
    assert_eq!([bare.workload_kind, bare.workload], ["Pod", "shell-0"]);
    assert_eq!(
        read(json!({"uid": "copy", "annotations": {"kubernetes.io/config.mirror": "hash"}})).uid,
        "hash"
    );
}

#[tokio::test]
async fn a_pod_is_read_twice_a_window_and_only_while_it_has_a_finding() {
    let objects = Objects::start();
    objects.set_pod("web-0", None);
    let mut agent = Agent::start(&objects).await;
    agent.see(using(10, 0..10, &pods(1))).await;
    assert_eq!(objects.calls("/pods/"), 0);
    agent.see(at_limit(10..30, &pods(1))).await;
    assert_eq!(objects.calls("/pods/"), 4);
    agent.see(using(10, 30..100, &pods(1))).await;
    assert!(agent.open().is_empty() && objects.calls("/pods/") <= 6);
}

#[tokio::test]
async fn a_sudden_finding_waits_one_census_for_its_workload_and_keeps_it_when_the_pod_has_gone() {
    let objects = Objects::start();
    objects.set_pod("web-0", None);
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit([0], &pods(1))).await;
    assert!(agent.told.is_empty() && agent.open().is_empty() && objects.calls("POST") == 0);
    agent.see(at_limit([1], &pods(1))).await;
    assert_eq!([facts(&agent.told[0]), facts(&agent.open()[0])], [KNOWN; 2]);

    objects.state().objects.retain(|path, _| !path.contains("/pods/"));
    agent.see(at_limit(2..60, &[])).await;
    assert_eq!((agent.told.len(), facts(&agent.told[1])), (2, KNOWN));
    assert_eq!(objects.only("leakreports")["report"]["finding"]["image"], "front:2");
}

#[tokio::test]
async fn a_leak_that_was_suspected_opens_with_its_workload_and_without_delay() {
    let objects = Objects::start();
    objects.set_pod("web-0", None);
    let mut agent = Agent::start(&objects).await;
    for census in leak() {
        agent.see([census]).await;
        assert_eq!(agent.told.len(), agent.detector.lock().unwrap().findings().len());
    }
    assert_eq!(facts(&agent.told[0]), KNOWN);
}

#[tokio::test]
async fn without_an_answer_a_finding_comes_a_census_late_and_goes_by_the_pods_name() {
    for status in [0, 403, 404, 503] {
        let objects = Objects::start();
        objects.state().fault = Some(("/pods/", status));
        let mut agent = Agent::start(&objects).await;
        for census in at_limit(0..2, &pods(1)) {
            if status == 0 { agent.judge(&census) } else { agent.see([census]).await }
        }
        assert_eq!(agent.told.iter().map(facts).collect::<Vec<_>>(), [["web", "", ""]], "{status}");
    }
}

#[tokio::test]
async fn a_pod_that_the_server_fails_to_give_does_not_keep_the_others_unread() {
    let objects = Objects::start();
    objects.set_pod("web-1", None);
    objects.state().fault = Some(("/pods/web-0", 500));
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit([0], &pods(2))).await;
    until(|| objects.calls("/pods/web-1") > 0).await;
    assert!(objects.calls("/pods/web-0") > 0);
}

#[tokio::test]
async fn the_next_pod_of_the_same_name_lends_nothing_to_a_finding() {
    let objects = Objects::start();
    objects.set_pod("web-0", Some("pod=*"));
    objects.state().objects.get_mut("/api/v1/namespaces/shop/pods/web-0").unwrap()["metadata"]["uid"] =
        "next".into();
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..2, &pods(1))).await;
    assert_eq!((facts(&agent.told[0]), agent.told[0].muted), (["web", "", ""], false));
}

#[tokio::test]
async fn an_annotation_mutes_its_own_pod_from_the_start_and_no_other() {
    let objects = Objects::start();
    objects.set_pod("web-0", Some("workload=front,class=symptom"));
    objects.set_pod("web-1", None);
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..5, &pods(2))).await;
    let told: Vec<_> = agent.told.iter().map(|it| (it.owner.pod.as_str(), it.muted)).collect();
    assert_eq!(told, [("web-0", true), ("web-1", false)]);
    assert_eq!(
        (objects.calls("POST"), &objects.only("events")["involvedObject"]["name"]),
        (2, &json!("web-1"))
    );
}

#[tokio::test]
async fn an_annotation_takes_effect_and_ends_within_a_window_on_an_open_finding() {
    let objects = Objects::start();
    let mut agent = Agent::start(&objects).await;
    for (start, annotation) in [(0, None), (10, Some("kind=exhausted")), (20, None)] {
        objects.set_pod("web-0", annotation);
        agent.see(at_limit(start..start + 8, &pods(1))).await;
        assert_eq!(agent.open()[0].muted, annotation.is_some());
        let report = &objects.only("leakreports")["report"];
        assert_eq!(
            [&report["state"], &report["finding"]["muted"]],
            [&json!("Open"), &json!(annotation.map(|_| true))]
        );
    }
    assert_eq!((objects.all("events").len(), &agent.open()[0].since), (1, &agent.told[0].since));
}

#[tokio::test]
async fn after_a_restart_without_the_api_server_a_finding_keeps_its_workload_and_stays_muted() {
    let objects = Objects::start();
    objects.set_pod("web-0", Some("kind=exhausted"));
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..3, &pods(1))).await;
    objects.state().fault = Some(("", 503));
    let mut agent = agent.restart(&objects).await;
    agent.see(at_limit(3..30, &pods(1))).await;
    assert_eq!((facts(&agent.open()[0]), agent.open()[0].muted, agent.told.len()), (KNOWN, true, 0));
}

#[tokio::test]
async fn a_bad_annotation_mutes_nothing_and_gets_one_event() {
    let objects = Objects::start();
    objects.set_pod("web-0", Some("kind=exhausted; namespace=shop pod=web-0"));
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..25, &pods(1))).await;
    assert!(!agent.open()[0].muted);
    let events = objects.all("events");
    let event = events.iter().find(|event| event["reason"] == "InvalidAnnotation").unwrap();
    assert!(
        event["message"].as_str().unwrap().contains("kleak.dev/ignore mutes nothing: a comma is missing")
    );
    assert_eq!((&event["involvedObject"]["uid"], objects.calls("/events")), (&json!("uid-web-0"), 2));
}

#[tokio::test]
async fn a_finding_that_is_held_at_a_restart_still_waits_for_its_pod_and_is_told_once() {
    let objects = Objects::start();
    objects.set_pod("web-0", Some("kind=*"));
    let mut agent = Agent::start(&objects).await;
    agent.judge(&at_limit([0], &pods(1))[0]);
    let mut agent = agent.restart(&objects).await;
    agent.see(at_limit(1..4, &pods(1))).await;
    assert_eq!(agent.told.iter().map(|it| (facts(it), it.muted)).collect::<Vec<_>>(), [(KNOWN, true)]);
    assert_eq!(objects.calls("POST"), 0);
}

#[tokio::test]
async fn a_namespace_that_refuses_is_asked_once_a_window_delays_no_finding_and_can_grant_the_right_later() {
    let objects = Objects::start();
    objects.set_pod("web-0", None);
    objects.state().fault = Some(("/pods/", 403));
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..25, &pods(5))).await;
    agent.see(at_limit([25], &pods(6))).await;
    assert_eq!((objects.calls("/pods/"), agent.told.len()), (3, 6));
    let text = objects.all("leakreports")[0]["report"]["text"].to_string();
    assert!(text.contains("not read, nor is the annotation"), "{text}");

    objects.state().fault = None;
    agent.see(at_limit(26..35, &pods(6))).await;
    assert!(agent.open().iter().any(|finding| facts(finding) == KNOWN));
}
