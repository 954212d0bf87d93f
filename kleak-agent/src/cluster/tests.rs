//! The cluster's tasks against a scripted server on loopback. `cargo xtask e2e` runs them against a real one.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::Mutex,
};

use serde_json::{Value, json};

use super::*;
use crate::naming::Destination;

pub fn finding(pod: &str) -> Finding {
    serde_json::from_value(json!({
        "kind": "doubling", "class": "leak", "node": "n", "namespace": "shop", "pod": pod, "container": "app",
        "process": "node", "direction": "outbound", "destination": "apiserver", "pids": [7],
        "since": "2026-01-02T15:04:05Z", "summary": "64 connections", "evidence": {},
    }))
    .unwrap()
}

/// The status and body for a request line. `None` leaves the request unanswered.
type Script = fn(&str) -> Option<(u16, String)>;

struct Server {
    address: SocketAddr,
    /// Each request line, with its body.
    requests: Arc<Mutex<Vec<(String, String)>>>,
    kubeconfig: tempfile::NamedTempFile,
}

impl Server {
    fn start(script: Script) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let (line, body) = read_request(&stream);
                let answer = script(&line);
                log.lock().unwrap().push((line, body));
                match answer {
                    Some((status, body)) => {
                        drop(write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}"));
                    }
                    None => unanswered.push(stream),
                }
            }
        });
        let kubeconfig = tempfile::NamedTempFile::new().unwrap();
        let config = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("http://{address}"), "insecure-skip-tls-verify": true}}],
        });
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { address, requests, kubeconfig }
    }

    fn settings(&self) -> Settings {
        let kubeconfig = Some(self.kubeconfig.path().into());
        Settings { kubeconfig, apiservers: Vec::new(), service_names: true, events: true, node: "n".into() }
    }

    /// The bodies of the requests whose line contains `part`.
    fn received(&self, part: &str) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|(line, _)| line.contains(part)).map(|(_, body)| body.clone()).collect()
    }
}

fn read_request(stream: &TcpStream) -> (String, String) {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).unwrap();
    (head.into_iter().next().unwrap_or_default(), body)
}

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

async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), wait).await.unwrap();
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
    until(|| server.received("watch=true").len() == 2).await;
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
async fn a_watch_resumes_where_it_ended_and_lists_again_only_when_told_to() {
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
    until(|| server.received("resourceVersion=12").len() == 1).await;
    assert_eq!(server.received("/services").len(), 3);
    assert_eq!(name(&cluster, "10.96.0.7:443"), None);
    assert_eq!(name(&cluster, "10.96.0.8:443").unwrap(), "shop/new:443");
    until(|| server.received("resourceVersion=10").len() == 2).await;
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
    until(|| server.received("GET").len() >= 2).await;
    tokio::time::sleep(Duration::from_millis(2500)).await;
    assert_eq!(server.received("GET").len(), 2);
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
    assert_eq!(server.received("/api/v1/services").len(), 1);
}

#[tokio::test]
async fn a_pods_finding_becomes_one_warning_event() {
    let server = Server::start(|request| {
        Some(if request.starts_with("POST") { (201, "{}".into()) } else { (403, String::new()) })
    });
    let cluster = Cluster::start(server.settings()).await.unwrap();
    cluster.announce(&finding(""), None);
    cluster.announce(&Finding { muted: true, ..finding("muted") }, Some("0"));
    cluster.announce(&finding("cart"), Some("1"));
    cluster.announce(&finding("cart"), Some("1"));
    cluster.announce(&finding("last"), Some("2"));
    until(|| server.received("POST").iter().any(|body| body.contains("shop/last"))).await;

    let events = server.received("POST /api/v1/namespaces/shop/events");
    assert_eq!(events.len(), 2);
    let event: Value = serde_json::from_str(&events[0]).unwrap();
    assert_eq!([&event["type"], &event["reason"]], ["Warning", "ConnectionLeak"]);
    assert_eq!([&event["involvedObject"]["name"], &event["involvedObject"]["uid"]], ["cart", "1"]);
}

#[tokio::test]
async fn with_both_switches_off_only_the_api_servers_own_objects_are_asked_for() {
    let server = Server::start(|request| (!request.contains("watch=true")).then(|| list(&[])));
    let cluster =
        Cluster::start(Settings { service_names: false, events: false, ..server.settings() }).await.unwrap();
    cluster.announce(&finding("cart"), Some("1"));
    until(|| server.received("watch=true").len() == 2).await;
    assert_eq!(server.received("metadata.name%3Dkubernetes").len(), 4);
    assert_eq!(server.received("").len(), 4);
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
