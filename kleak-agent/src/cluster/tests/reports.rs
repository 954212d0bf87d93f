//! `LeakReport` objects.

use std::{sync::Arc, time::Duration};

use kleak_core::{
    findings::candidate::About,
    observation::{Destination, Direction, Group, Owner, Socket},
    report::Finding,
    selectors::pods::Workload,
    simulation::scene::{Peer, owner},
    text::parse_timestamp,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    agent::{Agent, at_limit, leak, pods, using},
    objects::{NODE, Objects},
    server::until,
};
use crate::cluster::{Settings, listing::Entry};

const DAY: u64 = 24 * 60;

/// As the first release with reports wrote it, for [`leak`]. It never changes.
const VERSION_1: &str = include_str!("report-version-1.json");

fn states(objects: &Objects) -> Vec<Value> {
    let mut states: Vec<_> =
        objects.all("leakreports").iter().map(|it| it["report"]["state"].clone()).collect();
    states.sort_by_key(ToString::to_string);
    states
}

/// Asserts that `new` has every key of `old`, with a value of the same type.
fn assert_extends(new: &Value, old: &Value, path: &str) {
    assert_eq!(std::mem::discriminant(new), std::mem::discriminant(old), "{path}");
    match old {
        Value::Object(keys) => {
            keys.iter().for_each(|(key, old)| assert_extends(&new[key], old, &format!("{path}.{key}")));
        }
        Value::Array(items) => items.iter().take(1).for_each(|old| assert_extends(&new[0], old, path)),
        _ => {}
    }
}

#[tokio::test]
async fn a_leaks_report_has_its_finding_and_explanation_and_all_that_version_1_had() {
    let objects = Objects::start();
    objects.set_pod("web-0", None);
    Agent::start(&objects).await.see(leak()).await;
    let object = objects.only("leakreports");
    let (report, owners) = (&object["report"], &object["metadata"]["ownerReferences"]);
    assert_eq!(*owners, json!([{"apiVersion": "v1", "kind": "Node", "name": "worker-1", "uid": "node-uid"}]));
    assert_eq!(
        [&report["state"], &report["finding"]["kind"], &report["finding"]["workload"]],
        ["Open", "abandoned", "front"]
    );
    assert_eq!(report["explanation"]["findings"][0]["summary"], report["finding"]["summary"]);
    let text = report["text"].as_str().unwrap();
    assert!(
        text.contains("shop/web-0") && text.contains("LEAK abandoned") && !text.contains('\x1b'),
        "{text}"
    );
    assert!(text.lines().all(|line| line.chars().count() <= 100), "{text}");
    assert_extends(&object, &serde_json::from_str(VERSION_1).unwrap(), "");
}

#[tokio::test]
async fn a_stored_report_of_version_1_is_still_read_named_alike_and_closed() {
    let stored: Value = serde_json::from_str(VERSION_1).unwrap();
    let finding = Finding::deserialize(&stored["report"]["finding"]).unwrap();
    let objects = Objects::start();
    let path = format!(
        "/apis/kleak.dev/v1alpha1/namespaces/shop/leakreports/{}",
        stored["metadata"]["name"].as_str().unwrap()
    );
    objects.state().objects.insert(path, stored.clone());
    let mut agent = Agent::start(&objects).await;
    // It may be that of another release, until it is an hour old.
    agent.see(using(10, [99], &[])).await;
    assert_eq!(objects.only("leakreports"), stored);
    agent.see(using(10, [100], &[])).await;

    let report = &objects.only("leakreports")["report"];
    assert_eq!([&report["state"], &report["finding"]["cleared"]["reason"]], ["Cleared", "unobserved"]);
    assert_eq!(report["explanation"]["findings"][0]["cleared"], report["finding"]["cleared"]);
    assert_eq!(Finding::deserialize(&report["finding"]).unwrap().evidence, finding.evidence);
    assert!(report["text"].as_str().unwrap().ends_with(stored["report"]["text"].as_str().unwrap()));
    let mut restored = report.clone();
    for key in ["state", "updated", "text"] {
        restored[key] = stored["report"][key].clone();
    }
    for pointer in ["/finding", "/explanation/findings/0"] {
        let (old, new) = (stored["report"].pointer(pointer).unwrap(), restored.pointer_mut(pointer).unwrap());
        new.as_object_mut().unwrap().remove("cleared");
        for key in ["exhaustion", "exhaustion_seconds"] {
            new[key] = old[key].clone();
        }
    }
    assert_eq!(restored, stored["report"], "closing changes nothing else");

    let entry = Entry {
        about: About {
            owner: finding.owner.into(),
            group: Some((Direction::Outbound, Destination::Address(Peer::Address(0).endpoint()))),
            kind: finding.kind,
            is_symptom: false,
        },
        opened_at: parse_timestamp(&finding.since).unwrap(),
        workload: Workload::default(),
        muted: false,
        cleared_at: None,
        pod_uid: None,
    };
    assert_eq!(entry.report_name("worker-1", ""), stored["metadata"]["name"]);
}

#[tokio::test]
async fn a_report_is_refreshed_once_a_window_and_deleted_a_day_after_its_finding_has_cleared() {
    let objects = Objects::start();
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..35, &pods(1))).await;
    assert_eq!((objects.calls("POST /apis"), objects.calls("PATCH /apis")), (1, 3));
    agent.see(using(10, 35..45, &pods(1))).await;
    let (report, calls) = (objects.only("leakreports")["report"].take(), objects.calls("/apis"));
    assert_eq!([&report["state"], &report["finding"]["cleared"]["reason"]], ["Cleared", "recovered"]);
    assert_eq!(report["finding"]["exhaustion_seconds"], Value::Null);
    agent.see(using(10, [100, DAY + 30], &[])).await;
    assert_eq!(objects.calls("/apis"), calls);
    agent.see(using(10, DAY + 45..DAY + 50, &[])).await;
    assert_eq!((objects.all("leakreports").len(), objects.calls("/apis")), (0, calls + 1));
}

#[tokio::test]
async fn each_report_explains_only_its_own_finding_and_denies_no_other() {
    let objects = Objects::start();
    let owners = [owner("web-0", "app"), owner("web-0", "helper")];
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..3, &owners)).await;
    let mut later = at_limit(3..15, &owners);
    for census in &mut later {
        census.processes.get_mut(&101).unwrap().1.descriptors = 10;
    }
    agent.see(later).await;
    assert_eq!(states(&objects), ["Cleared", "Open"]);
    for object in objects.all("leakreports") {
        let (report, text) = (&object["report"], object["report"]["text"].as_str().unwrap());
        assert_eq!(report["explanation"]["findings"].as_array().unwrap().len(), 1);
        assert!(
            text.matches("SYMPTOM exhausted").count() == 1 && !text.contains("no open findings"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn the_next_agent_keeps_up_the_same_report() {
    let objects = Objects::start();
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..5, &pods(1))).await;
    agent.restart(&objects).await.see(at_limit(5..15, &pods(1))).await;
    assert_eq!((objects.calls("POST /apis"), objects.calls("PATCH /apis")), (1, 1));
    assert_eq!(states(&objects), ["Open"]);
}

#[tokio::test]
async fn agents_without_state_close_and_in_time_delete_their_own_nodes_reports_and_no_others() {
    let objects = Objects::start();
    Agent::start(&objects).await.see(at_limit(0..5, &pods(1))).await;
    let mut foreign = objects.only("leakreports");
    foreign["metadata"]["labels"]["kleak.dev/node"] = "worker-2".into();
    objects.state().objects.insert("/leakreports/foreign".into(), foreign.clone());

    Agent::start(&objects).await.see(at_limit(5..8, &pods(1))).await;
    assert_eq!(states(&objects), ["Cleared", "Open", "Open"]);
    Agent::start(&objects).await.see(using(10, [60, DAY], &[])).await;
    assert_eq!(states(&objects), ["Cleared", "Cleared", "Open"]);
    Agent::start(&objects).await.see(using(10, [DAY + 60], &[])).await;
    assert_eq!(objects.only("leakreports"), foreign);
}

#[tokio::test]
async fn a_report_that_somebody_deletes_comes_back_while_its_finding_is_open() {
    let objects = Objects::start();
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..5, &pods(1))).await;
    objects.state().objects.retain(|path, _| !path.contains("/leakreports/"));
    agent.see(at_limit(5..15, &pods(1))).await;
    assert_eq!(states(&objects), ["Open"]);
}

#[tokio::test]
async fn a_node_writes_at_a_bounded_pace_and_its_oldest_cleared_reports_make_room() {
    let (objects, pods) = (Objects::start(), pods(55));
    let mut agent = Agent::start(&objects).await;
    let writes = || {
        ["POST /apis", "PATCH /apis", "DELETE /apis"].map(|part| objects.calls(part)).iter().sum::<usize>()
    };
    agent.see(at_limit(0..=5, &pods)).await;
    assert_eq!(writes(), 10 + 4 * 2);
    agent.see(at_limit([10, 15, 20, 25, 30], &pods)).await;
    assert!(states(&objects) == ["Open"; 50] && agent.reporter.refused_reports() > 0);

    agent.see(using(10, (35..100).step_by(5), &pods)).await;
    assert_eq!(states(&objects), ["Cleared"; 50]);
    agent.see(at_limit(100..110, &pods[..1])).await;
    assert_eq!(
        (states(&objects).len(), &states(&objects)[49], objects.calls("DELETE")),
        (50, &json!("Open"), 1)
    );
}

#[tokio::test]
async fn a_node_that_cannot_write_reports_does_not_count_as_having_too_many() {
    for fault in [("/apis/kleak.dev", 404), ("POST /apis", 403)] {
        let objects = Objects::start();
        objects.state().fault = Some(fault);
        let mut agent = Agent::start(&objects).await;
        agent.see(at_limit(0..15, &pods(55))).await;
        assert_eq!((agent.open().len(), agent.reporter.refused_reports()), (55, 0), "{fault:?}");
    }
}

#[tokio::test]
async fn a_missing_definition_or_right_loses_only_the_reports_and_only_for_as_long() {
    for fault in
        [("/apis/kleak.dev", 404), ("/apis/kleak.dev", 403), ("POST /apis", 403), (NODE, 403), (NODE, 404)]
    {
        let objects = Objects::start();
        objects.state().fault = Some(fault);
        let mut agent = Agent::start(&objects).await;
        agent.see(using(10, 0..30, &pods(1))).await;
        assert_eq!(objects.calls(""), 1);
        agent.see(at_limit(30..45, &pods(1))).await;
        let message = || objects.only("events")["message"].to_string();
        assert!(objects.calls(fault.0) <= 3 && !message().contains("leakreport"), "{fault:?}");
        objects.state().fault = None;
        agent.see(at_limit(45..55, &pods(1))).await;
        assert!(states(&objects) == ["Open"] && message().contains("leakreport"), "{fault:?}");
    }
}

#[tokio::test]
async fn a_finding_that_came_and_went_during_an_outage_is_reported_after_it() {
    let objects = Objects::start();
    objects.state().fault = Some(("", 503));
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..5, &pods(1))).await;
    agent.see(using(10, 5..60, &pods(1))).await;
    objects.state().fault = None;
    until(|| states(&objects) == ["Cleared"]).await;
}

#[tokio::test]
async fn a_report_that_keeps_failing_holds_up_no_other() {
    let objects = Objects::start();
    objects.state().fault = Some(("/namespaces/broken/leakreports", 500));
    let broken = Owner { namespace: "broken".into(), ..Owner::clone(&pods(1)[0]) };
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..4, &[broken.into(), pods(1).remove(0)])).await;
    until(|| states(&objects) == ["Open"]).await;
}

async fn of_release(objects: &Objects, release: &str) -> Agent {
    let settings = Settings { release: release.into(), ..objects.server.settings() };
    Agent::with(settings).await
}

#[tokio::test]
async fn a_second_release_leaves_the_firsts_reports_alone_until_they_expire() {
    let objects = Objects::start();
    let mut first = Agent::start(&objects).await;
    first.see(at_limit(0..5, &pods(1))).await;
    let mut second = of_release(&objects, "ops_canary").await;
    for minute in (5..=100).step_by(5) {
        first.see(at_limit([minute], &pods(1))).await;
        second.see(using(10, [minute], &[])).await;
        assert_eq!(states(&objects), ["Open"], "minute {minute}");
    }
    let report = objects.only("leakreports")["report"].take();
    let [updated, expires] =
        ["updated", "expires"].map(|key| parse_timestamp(report[key].as_str().unwrap()).unwrap());
    assert_eq!(expires, updated + Duration::from_secs(30 * 60 + 30));
    second.see(using(10, [135], &[])).await;
    assert_eq!(states(&objects), ["Cleared"]);
}

#[tokio::test]
async fn two_releases_that_open_a_finding_in_the_same_second_have_a_report_each() {
    let objects = Objects::start();
    for release in ["kleak_kleak", "ops_canary"] {
        of_release(&objects, release).await.see(at_limit(0..3, &pods(1))).await;
    }
    assert_eq!(states(&objects), ["Open"; 2]);
}

#[tokio::test]
async fn an_upgrade_keeps_up_a_report_that_names_no_release() {
    let objects = Objects::start();
    let mut agent = of_release(&objects, "").await;
    agent.see(at_limit(0..5, &pods(1))).await;
    agent.restart(&objects).await.see(at_limit(5..100, &pods(1))).await;
    assert_eq!((states(&objects), objects.calls("POST /apis")), (vec![json!("Open")], 1));
}

#[tokio::test]
async fn a_report_and_its_event_name_the_pod_at_the_other_end_only_within_their_namespace() {
    for (namespace, is_named) in [("shop", true), ("bank", false)] {
        let server =
            Arc::new(Owner { namespace: namespace.into(), ..Owner::clone(&owner("vault-0", "postgres")) });
        // The server accepts each connection of the leak.
        let censuses = leak().map(|mut census| {
            let dialled = census.groups.iter().flat_map(|group| &group.sockets);
            let accepted = dialled.map(|it| Socket {
                local: it.peer,
                peer: it.local,
                pid: 7,
                inode: it.inode + 9000,
                ..*it
            });
            let group = Group { sockets: accepted.collect(), ..Group::new(Peer::Client(0).key(&server)) };
            census.groups.push(group);
            census
        });
        let objects = Objects::start();
        let mut agent = Agent::start(&objects).await;
        agent.see(censuses).await;
        assert!(
            agent.open().iter().any(|it| it.summary.contains(&format!("postgres in {namespace}/vault-0")))
        );
        for resource in ["leakreports", "events"] {
            let mut written = objects
                .all(resource)
                .into_iter()
                .filter(|it| it["metadata"]["name"].to_string().contains("web-0"));
            let text = written.next().unwrap().to_string();
            assert_eq!(["vault", "postgres"].map(|name| text.contains(name)), [is_named; 2], "{text}");
            assert!(!text.contains("bank"), "{text}");
        }
    }
}
