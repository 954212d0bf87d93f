//! Events.

use std::{sync::Arc, time::Duration};

use kleak_core::{
    findings::Detector,
    observation::{Event, Group, GroupKey, Observation, Owner},
    simulation::scene::{self, Scene},
};
use serde_json::json;

use super::{
    agent::{Agent, at_limit, leak, pods, using},
    objects::Objects,
    server::until,
};
use crate::cluster::{Settings, listing};

#[tokio::test]
async fn a_pods_leak_becomes_one_warning_event_that_points_to_its_report() {
    let objects = Objects::start();
    Agent::start(&objects).await.see(leak()).await;
    let (event, report) = (objects.only("events"), objects.only("leakreports"));
    assert_eq!([&event["type"], &event["reason"]], ["Warning", "ConnectionLeak"]);
    assert_eq!([&event["involvedObject"]["name"], &event["involvedObject"]["uid"]], ["web-0", "uid-web-0"]);
    let pointer = format!("kubectl get leakreport -n shop {}", report["metadata"]["name"].as_str().unwrap());
    assert!(event["message"].as_str().unwrap().contains(&pointer), "{event}");
}

#[tokio::test]
async fn a_host_processs_finding_is_posted_on_the_node_and_has_no_report() {
    let objects = Objects::start();
    let host = Owner { unit: "kafka.service".into(), process: "java".into(), ..Owner::default() };
    Agent::start(&objects).await.see(at_limit([0], &[Arc::new(host)])).await;
    let event = objects.only("events");
    assert_eq!(
        event["involvedObject"],
        json!({"apiVersion": "v1", "kind": "Node", "name": "worker-1", "uid": "worker-1"})
    );
    let message = event["message"].as_str().unwrap();
    assert!(
        message.contains("java of kafka.service") && message.ends_with("--node worker-1 --pid 100"),
        "{message}"
    );
    assert_eq!((objects.calls("POST /api/v1/namespaces/default/events"), objects.calls("POST")), (1, 1));
}

#[tokio::test]
async fn an_event_is_renewed_while_its_finding_is_open_also_by_the_next_agent() {
    let objects = Objects::start();
    let mut agent = Agent::start(&objects).await;
    agent.see(at_limit(0..65, &pods(1))).await;
    assert_eq!((objects.calls("/events"), &objects.only("events")["count"]), (3, &json!(3)));

    let mut agent = agent.restart(&objects).await;
    agent.see(at_limit(65..100, &pods(1))).await;
    assert_eq!((objects.calls("POST /api/v1/"), &objects.only("events")["count"]), (1, &json!(4)));

    // A server may keep Events for less than an hour.
    objects.state().objects.retain(|path, _| !path.contains("/events/"));
    agent.see(at_limit(100..130, &pods(1))).await;
    let (event, calls) = (objects.only("events"), objects.calls("/events"));
    assert_eq!(event["firstTimestamp"], agent.open()[0].since);
    agent.see(using(10, 130..200, &pods(1))).await;
    assert_eq!(objects.calls("/events"), calls);
}

#[tokio::test]
async fn a_finding_that_opens_again_even_in_an_agent_without_state_gets_no_second_event() {
    let objects = Objects::start();
    Agent::start(&objects).await.see(at_limit(0..3, &pods(1))).await;
    Agent::start(&objects).await.see(at_limit(3..6, &pods(1))).await;
    assert_eq!(objects.only("events")["firstTimestamp"], "1970-01-31T00:03:00Z");
}

/// A window in which connects of 30 pods are refused. A process of another pod reaches its limit at the end.
fn storm() -> Vec<Observation> {
    let scene = Scene::new().sampled(20).each_second(0.0..1.0, 10.0, &[Event::ReceivedRefused]);
    let spread = |(now, mut census): (f64, Observation)| {
        let of = |owner: Arc<Owner>, group: &Group| Group {
            key: GroupKey { owner, ..group.key.clone() },
            ..group.clone()
        };
        census.groups =
            pods(30).into_iter().filter_map(|owner| Some(of(owner, census.groups.first()?))).collect();
        if now > 0.87 {
            census.processes.extend(at_limit([0], &[scene::owner("full", "app")]).remove(0).processes);
        }
        census
    };
    scene.censuses(1.0).map(spread).collect()
}

async fn only_posting_events(objects: &Objects) -> Agent {
    let settings = Settings { pods: false, reports: false, ..objects.server.settings() };
    Agent::with(settings).await
}

#[tokio::test]
async fn a_flood_of_symptoms_is_cut_short_and_leaves_room_for_what_is_serious() {
    let objects = Objects::start();
    let mut agent = only_posting_events(&objects).await;
    agent.see(storm()).await;
    let events = objects.all("events");
    assert_eq!((agent.open().len(), events.len(), objects.calls("")), (31, 7, 7));
    assert_eq!(events[0]["involvedObject"]["name"], "full");
}

#[tokio::test]
async fn serious_findings_wait_for_their_turn() {
    let objects = Objects::start();
    let mut agent = only_posting_events(&objects).await;
    for (minute, posted) in [(0, 10), (1, 12), (5, 20)] {
        agent.see(at_limit([minute], &pods(20))).await;
        assert_eq!(objects.all("events").len(), posted);
    }
}

#[tokio::test]
async fn the_frequent_renewals_of_a_short_window_leave_the_burst_to_new_findings() {
    let objects = Objects::start();
    let settings = Settings { pods: false, reports: false, ..objects.server.settings() };
    let mut agent =
        Agent::with_detector(settings, Detector::new(scene::settings(Duration::from_secs(20)))).await;
    agent.see(at_limit(0..10, &pods(4))).await;
    assert!(objects.calls("PATCH") > 4);
    agent.see(at_limit([10], &pods(14))).await;
    assert_eq!(objects.all("events").len(), 14);
}

#[tokio::test]
async fn what_is_serious_is_posted_after_an_outage_even_if_it_has_just_cleared() {
    let objects = Objects::start();
    objects.state().fault = Some(("", 503));
    let mut agent = only_posting_events(&objects).await;
    agent.see(at_limit([0], &pods(1))).await;
    objects.state().fault = None;
    for census in using(10, 1..8, &pods(1)) {
        agent.judge(&census);
    }
    assert!(agent.open().is_empty());
    until(|| objects.all("events").len() == 1).await;
}

#[tokio::test]
async fn symptoms_of_an_outage_do_not_greet_the_server_on_its_return() {
    let objects = Objects::start();
    objects.state().fault = Some(("", 503));
    let mut agent = only_posting_events(&objects).await;
    agent.see(storm()).await;
    objects.state().fault = None;
    until(|| !objects.all("events").is_empty() && !agent.reporter.is_busy()).await;
    assert_eq!(objects.only("events")["involvedObject"]["name"], "full");
}

#[tokio::test]
async fn with_both_switches_off_nothing_is_written() {
    let objects = Objects::start();
    let settings = Settings { events: false, reports: false, ..objects.server.settings() };
    let mut agent = Agent::with(settings).await;
    agent.see(at_limit(0..3, &pods(1))).await;
    assert_eq!((agent.told.len(), objects.calls("/pods/"), objects.calls("")), (1, 1, 1));
}

#[test]
fn a_name_is_valid_whatever_it_is_made_of() {
    assert_eq!(listing::name("Host.-a_", "dead_fd", "123456789"), "host-a-dead-fd-cbf43926");
    assert!(listing::name(&"a".repeat(253), "write_after_fin", "").len() <= 253);
}
