//! The watcher, round by round, so that no test waits out a pause.

use std::net::SocketAddr;

use serde_json::json;

use super::{
    server::{Answer, Server, State, address, failure, service},
    *,
};
use crate::cluster::objects::Service;

/// More than the sockets' buffers on loopback hold, and a fifth of a flood.
const LITTLE: usize = 60 << 20;

fn services(count: u32) -> State {
    State { services: (0..count).map(service).collect(), ..State::default() }
}

async fn start(state: State, script: impl IntoIterator<Item = Answer>) -> (Server, Watcher) {
    let server = Server::start(State { script: script.into_iter().collect(), ..state }).await;
    let watcher =
        Watcher::new(server.api.clone(), Collection::SERVICES, Arc::default(), oneshot::channel().0);
    (server, watcher)
}

/// How many of the Services with these numbers have their name.
fn named(watcher: &Watcher, numbers: std::ops::Range<u32>) -> usize {
    let names = watcher.directory.names(Instant::now());
    let name = |number| names.get(SocketAddr::from((address(number), 80)).into()).map(|it| it.to_string());
    numbers.filter(|&number| name(number) == Some(format!("shop/s{number}:80"))).count()
}

/// Each request so far: `watch`, or the first object of a page.
async fn asked(server: &Server) -> String {
    let state = server.state().await;
    let words = state.requests.iter().map(|request| match (request.get("watch"), request.get("continue")) {
        ("true", _) => "watch",
        (_, "") => "0",
        (_, token) => token,
    });
    words.collect::<Vec<_>>().join(" ")
}

fn expired() -> Answer {
    Answer::Events(vec![json!({"type": "ERROR", "object": failure(410)})])
}

#[tokio::test]
async fn a_list_comes_in_compressed_pages_without_headless_services_and_a_watch_uncompressed() {
    let (server, mut watcher) = start(services(1100), []).await;
    watcher.round::<Service>().await;
    assert_eq!(named(&watcher, 0..1100), 1100);
    assert_eq!(asked(&server).await, "0 500 1000 watch");
    let requests = &server.state().await.requests;
    assert!(requests[0].sent < 500 * service(0).to_string().len() / 5);
    assert!(requests.iter().all(|request| request.get("fieldSelector") == "spec.clusterIP!=None"));
    assert_eq!((requests[3].get("resourceVersion"), requests[3].accepts_gzip), ("10", false));
}

#[tokio::test]
async fn a_server_that_knows_no_selector_and_no_pages_still_gives_every_name_without_a_pause() {
    let (server, mut watcher) =
        start(State { lacks_selector: true, ignores_limit: true, ..services(600) }, []).await;
    assert_eq!(watcher.round::<Service>().await, Duration::ZERO);
    assert!(watcher.answered.is_some());
    watcher.round::<Service>().await;
    assert_eq!((named(&watcher, 0..600), &*asked(&server).await), (600, "0 0 watch"));
}

#[tokio::test]
async fn a_throttled_list_waits_as_long_as_the_header_says_and_goes_on_from_its_page() {
    let (server, mut watcher) = start(services(600), [Answer::Usual, Answer::Throttled(32)]).await;
    let pause = watcher.round::<Service>().await;
    assert!((33.0..=34.0).contains(&pause.as_secs_f32()), "{pause:?}");
    assert_eq!(named(&watcher, 0..600), 500);
    watcher.round::<Service>().await;
    assert_eq!((named(&watcher, 0..600), &*asked(&server).await), (600, "0 500 500 watch"));
}

#[tokio::test]
async fn any_refusal_tells_its_code_its_text_and_a_wait_within_reason() {
    let script = [Answer::Throttled(8), Answer::Throttled(u32::MAX), Answer::Status(403)];
    let (server, _) = start(State::default(), script).await;
    let throttled = "Too many requests, please try again later. (status 429)";
    for (seconds, text) in [(8, throttled), (900, throttled), (0, "no (status 403)")] {
        let request = hyper::Request::post("/api/v1/namespaces/shop/events").body(Vec::new()).unwrap();
        let error = server.api.call(request).await.err().unwrap();
        assert_eq!((Refusal::retry_after(&error).as_secs(), &*error.to_string()), (seconds, text));
    }
}

#[tokio::test]
async fn a_page_that_can_no_longer_be_had_starts_the_list_again() {
    for code in [410, 400] {
        let (server, mut watcher) = start(services(600), [Answer::Usual, Answer::Status(code)]).await;
        watcher.collection.fields = None;
        watcher.round::<Service>().await;
        watcher.round::<Service>().await;
        assert_eq!((named(&watcher, 0..600), &*asked(&server).await), (600, "0 500 0 500 watch"));
    }
}

#[tokio::test]
async fn the_lists_after_a_410_are_spread_far_wider_than_a_retry() {
    let mut pauses = Vec::new();
    let (server, mut watcher) = start(services(1), []).await;
    for _ in 0..40 {
        server.state().await.script.extend([Answer::Usual, expired()]);
        watcher.backoff = Backoff::default();
        pauses.push(watcher.round::<Service>().await.as_secs());
    }
    assert_eq!(asked(&server).await, ["0 watch"; 40].join(" "));
    assert!(pauses.iter().any(|&pause| pause < 10) && pauses.iter().any(|&pause| pause > 11), "{pauses:?}");
}

#[tokio::test]
async fn names_stay_while_they_are_listed_again_and_the_deleted_go_only_at_the_end() {
    let script = [Answer::Usual, Answer::Usual, expired(), Answer::Usual, Answer::Status(503)];
    let (server, mut watcher) = start(services(600), script).await;
    watcher.round::<Service>().await;
    server.state().await.services.drain(..10);
    watcher.round::<Service>().await;
    assert_eq!(named(&watcher, 0..600), 600);
    watcher.round::<Service>().await;
    assert_eq!([named(&watcher, 0..10), named(&watcher, 10..600)], [0, 590]);
}

#[tokio::test]
async fn an_error_without_an_end_is_cut_off() {
    let (server, _) = start(State::default(), [Answer::Flood(502, "<html>")]).await;
    let error = server.api.call(hyper::Request::new(Vec::new())).await.err().unwrap();
    assert_eq!(Refusal::code(&error), Some(StatusCode::BAD_GATEWAY));
    assert!(error.to_string().len() < 300);
    assert!(server.state().await.requests[0].sent < LITTLE);
}

#[tokio::test]
async fn a_watch_line_without_an_end_is_cut_off_and_a_list_leads_past_it() {
    let (server, mut watcher) = start(services(3), [Answer::Usual, Answer::Flood(200, r#"{"type":""#)]).await;
    watcher.round::<Service>().await;
    assert!(server.state().await.requests[1].sent < LITTLE);
    watcher.round::<Service>().await;
    assert_eq!((named(&watcher, 0..3), &*asked(&server).await), (3, "0 watch 0 watch"));
}

#[tokio::test]
async fn an_object_without_an_end_is_cut_off_and_only_the_api_servers_service_is_asked_for_again() {
    let (server, mut watcher) = start(services(1), [Answer::Flood(200, r#"{"items":[{"status":""#)]).await;
    watcher.round::<Service>().await;
    watcher.round::<Service>().await;
    let requests = &server.state().await.requests;
    assert!(requests[0].sent < LITTLE);
    assert_eq!(requests[1].path, "/api/v1/namespaces/default/services");
    assert_eq!(requests[1].get("fieldSelector"), "metadata.name=kubernetes");
}
