//! The names of destinations, and the way to the server.

use std::{net::SocketAddr, time::Duration};

use kleak_core::observation::Destination;
use serde_json::{Value, json};

use super::server::{Server, until};
use crate::cluster::{Cluster, Settings};

fn service(name: &str, version: &str, addresses: &[&str]) -> Value {
    let (namespace, name) = name.split_once('/').unwrap();
    json!({
        "metadata": {"namespace": namespace, "name": name, "resourceVersion": version},
        "spec": {"clusterIPs": addresses, "ports": [{"port": 443, "protocol": "TCP"}, {"port": 53, "protocol": "UDP"}]},
    })
}

fn list(items: &[Value]) -> (u16, String) {
    (200, json!({"metadata": {"resourceVersion": "10"}, "items": items}).to_string())
}

fn name(cluster: &Cluster, address: &str) -> Option<String> {
    cluster.names().get(address.parse::<SocketAddr>().unwrap().into()).map(|name| name.to_string())
}

#[tokio::test]
async fn services_and_the_api_servers_endpoints_are_named_from_the_start() {
    let server = Server::start(|request| match request {
        _ if request.contains("watch=true") => None,
        _ if request.contains("/services") => Some(list(&[
            service("default/kubernetes", "1", &["10.96.0.1"]),
            service("shop/db", "2", &["10.96.0.7", "fd00::7"]),
            service("shop/headless", "3", &["None"]),
        ])),
        _ => Some(list(&[json!({
            "metadata": {"name": "kubernetes"}, "endpoints": [{"addresses": ["10.0.0.1"]}], "ports": [{"port": 6443}],
        })])),
    });
    let cluster = Cluster::start(server.settings()).await.unwrap();
    until(|| server.calls("watch=true") == 2).await;
    for (address, expected) in [
        ("10.96.0.1:443", Some("apiserver")),
        ("10.0.0.1:6443", Some("apiserver")),
        ("10.96.0.7:443", Some("shop/db:443")),
        ("[fd00::7]:443", Some("shop/db:443")),
        ("10.96.0.7:53", None),
        ("10.0.0.1:443", None),
    ] {
        assert_eq!(name(&cluster, address).as_deref(), expected, "{address}");
    }
}

#[tokio::test]
async fn a_watch_resumes_where_it_ended_without_listing_again() {
    let server = Server::start(|request| match request {
        _ if !request.contains("/services") => None,
        _ if !request.contains("watch=true") => Some(list(&[service("shop/old", "1", &["10.96.0.7"])])),
        _ if request.contains("resourceVersion=10") => {
            let deleted = json!({"type": "DELETED", "object": service("shop/old", "11", &["10.96.0.7"])});
            let added = json!({"type": "ADDED", "object": service("shop/new", "12", &["10.96.0.8"])});
            Some((200, format!("{deleted}\n{added}\n")))
        }
        _ => Some((200, json!({"type": "ERROR", "object": {"code": 410}}).to_string())),
    });
    let cluster = Cluster::start(server.settings()).await.unwrap();
    until(|| server.calls("resourceVersion=12") == 1).await;
    assert_eq!(server.calls("/services"), 3);
    assert_eq!(name(&cluster, "10.96.0.7:443"), None);
    assert_eq!(name(&cluster, "10.96.0.8:443").unwrap(), "shop/new:443");
}

#[tokio::test]
async fn a_server_that_never_answers_is_still_named_and_does_not_hold_up_the_start() {
    let server = Server::start(|_| None);
    let settings = Settings { apiservers: vec!["localhost:8443".parse().unwrap()], ..server.settings() };
    let cluster = Cluster::start(settings).await.unwrap();
    assert_eq!(cluster.names().get(server.address.into()), Some(Destination::ApiServer));
    until(|| name(&cluster, "127.0.0.1:8443").is_some()).await;
}

#[tokio::test]
async fn a_refused_call_is_not_repeated_before_the_time_that_the_server_names() {
    let server = Server::start(|_| {
        Some((429, json!({"code": 429, "details": {"retryAfterSeconds": 600}}).to_string()))
    });
    let _cluster = Cluster::start(server.settings()).await.unwrap();
    until(|| server.calls("GET") >= 2).await;
    tokio::time::sleep(Duration::from_millis(2500)).await;
    assert_eq!(server.calls("GET"), 2);
}

#[tokio::test]
async fn an_oversized_list_of_services_is_fetched_once_and_the_api_server_is_still_named() {
    let server = Server::start(|request| match request {
        _ if request.contains("/api/v1/services") => Some((200, " ".repeat(65 << 20))),
        _ if request.contains("watch=true") || !request.contains("/services") => None,
        _ => Some(list(&[service("default/kubernetes", "1", &["10.96.0.1"])])),
    });
    let cluster = Cluster::start(server.settings()).await.unwrap();
    until(|| name(&cluster, "10.96.0.1:443").as_deref() == Some("apiserver")).await;
    assert_eq!(server.calls("/api/v1/services"), 1);
}

#[tokio::test]
async fn without_service_names_only_the_api_servers_own_objects_are_asked_for() {
    let server = Server::start(|request| (!request.contains("watch=true")).then(|| list(&[])));
    let _cluster = Cluster::start(Settings { service_names: false, ..server.settings() }).await.unwrap();
    until(|| server.calls("watch=true") == 2).await;
    assert_eq!(server.calls("metadata.name%3Dkubernetes"), 4);
    assert_eq!(server.calls(""), 4);
}

#[tokio::test]
async fn an_unusable_kubeconfig_is_an_error_that_names_the_file_and_quotes_no_secret() {
    let server = Server::start(|_| None);
    for content in ["", "clusters: 3", "current-context: missing", "users:\n- user:\n\ttoken: s3cret\n"] {
        std::fs::write(&server.kubeconfig, content).unwrap();
        let error = Cluster::start(server.settings()).await.err().unwrap().to_string();
        assert!(error.contains(server.kubeconfig.path().to_str().unwrap()), "{error}");
        assert!(!error.contains("s3cret"), "{error}");
    }
}
