//! Runs every query of the dashboard with promtool, and checks the figures of those about workloads.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::alerts::{
    scene::{self, END, Finding, Owner, Scene},
    scenes::{ABANDONED, cart, cart_pod},
};
use crate::shell::root;

/// When the dashboard is looked at, in minutes.
const NOW: u32 = 30;

/// A query as Grafana sends it, with these choices and "All" for the cluster, the namespace and the node.
pub fn fill(query: &str, workload: &str, pod: &str) -> String {
    [
        ("$cluster", ".*"),
        ("$namespace", ".*"),
        ("$node", ".*"),
        ("$workload", workload),
        ("${workload}", workload),
        ("$pod", pod),
        ("$destination", "apiserver"),
        ("$__rate_interval", "4m"),
        ("$__range", "3h"),
    ]
    .into_iter()
    .fold(query.into(), |query: String, (variable, value)| query.replace(variable, value))
}

pub(super) fn check() -> Result<()> {
    let dashboard: Value =
        serde_json::from_str(&fs::read_to_string(root().join("deploy/grafana/kleak.json"))?)?;
    let mut scene = rollout();
    let pod = cart_pod(2, 0).replace("shop/", "");
    for query in queries(&dashboard)? {
        scene = scene.answers(NOW, &format!("group({})", fill(&query, "cart", &pod)), &[("{}", 1.0)]);
    }

    let query = |title: &str, index: usize| {
        let panel =
            members(&dashboard["panels"]).find(|panel| panel["title"] == title && panel["type"] != "row");
        let query = panel.and_then(|panel| panel["targets"][index]["expr"].as_str());
        query.with_context(|| format!("the dashboard has no query {index} in {title:?}"))
    };
    let cart_row = r#"{namespace="shop", workload="cart", image="cart:2"}"#;
    let host_row = r#"{workload="kafka.service", host="a"}"#;
    let lone_row = r#"{namespace="ops", workload="checker"}"#;
    let columns: [&[(&str, f64)]; 5] = [
        &[(cart_row, 2.0), (host_row, 1.0), (lone_row, 1.0)],
        &[(cart_row, 620.0), (host_row, 70.0)],
        &[(cart_row, 1200.0), (host_row, 0.0)],
        &[(lone_row, 900.0)],
        &[(cart_row, 600.0)],
    ];
    for (index, rows) in columns.into_iter().enumerate() {
        let column = fill(query("Leaking workloads", index)?, "cart", "");
        scene = scene.answers(NOW, &format!("round({column})"), rows);
    }
    let one_node = fill(&query("Leaking workloads", 0)?.replace("$node", "node-1"), "cart", "");
    let other_cluster = fill(&query("Leaking workloads", 0)?.replace("$cluster", "west"), "cart", "");
    scene = scene.answers(NOW, &one_node, &[(cart_row, 1.0)]).answers(NOW, &other_cluster, &[]);

    // The third new replica has no finding yet, and counts for its image all the same.
    let old = r#"{namespace="shop", container="app", revision="7d9f8c6b54", image="no finding"}"#;
    let new = r#"{namespace="shop", container="app", revision="7d9f8c6b55", image="cart:2"}"#;
    for title in ["Sockets in a pod, by image", "Descriptors in a pod, by image"] {
        let lines = fill(query(title, 0)?, "cart", "");
        scene = scene.answers(NOW, &format!("round({lines})"), &[(old, 10.0), (new, 220.0)]);
    }
    let leaking = fill(query("Leaking pods, by image", 0)?, "cart", "");
    scene = scene.answers(NOW, &leaking, &[(r#"{namespace="shop", image="cart:2"}"#, 2.0)]);
    let clients = |cart, admin, host| {
        [
            (r#"{namespace="shop", workload="cart"}"#, cart),
            (r#"{namespace="shop", workload="cart-admin"}"#, admin),
            (r#"{workload="kafka.service"}"#, host),
        ]
    };
    for (index, rows) in [
        (0, clients(670.0, 5000.0, 70.0)),
        (2, clients(300.0, 0.0, 0.0)),
        (3, clients(0.0, 0.0, 8.0)),
        (4, clients(310.0, 5000.0, 70.0)),
    ] {
        scene = scene.answers(NOW, &format!("round({})", fill(query("Clients", index)?, "", "")), &rows);
    }
    // The dashboard must work where the rules are not loaded.
    scene::play("groups: []", [scene])
}

/// The expression of every panel, and for every variable one that has an answer if the variable has a choice.
pub fn queries(dashboard: &Value) -> Result<Vec<String>> {
    let targets = members(&dashboard["panels"]).flat_map(|panel| members(&panel["targets"]));
    let mut queries: Vec<String> = targets
        .map(|target| Ok(target["expr"].as_str().context("a target has no expr")?.into()))
        .collect::<Result<_>>()?;
    ensure!(!queries.is_empty(), "the dashboard has no query");
    for variable in members(&dashboard["templating"]["list"]).filter(|variable| variable["type"] == "query") {
        let query = variable["query"].as_str().unwrap_or_default();
        let arguments =
            query.strip_prefix("label_values(").and_then(|rest| rest.strip_suffix(')')?.rsplit_once(", "));
        let (selector, label) = arguments.with_context(|| format!("cannot read {query}"))?;
        // This drops the series that lack the label. A lone cluster needs none, since "All" matches that too.
        queries.push(match label {
            "cluster" => selector.into(),
            _ => format!("{selector} unless on ({label}) vector(0)"),
        });
    }
    Ok(queries)
}

fn members(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A rollout of `cart` to an image that leaks, beside a workload with a longer name and two other leaks.
fn rollout() -> Scene {
    let holds = |scene: Scene, owner: &Owner, count: &dyn Fn(f64) -> f64| {
        let group = r#"direction="outbound", destination="apiserver""#;
        scene
            .series(
                &owner.series("kleak_sockets", &format!(r#"{group}, state="established""#)),
                0..END,
                count,
            )
            .series(&owner.series("kleak_descriptors", r#"type="tcp""#), 0..END, count)
            // As if it had opened one every second.
            .series(&owner.series("kleak_oldest_socket_age_seconds", group), 0..END, count)
    };
    let (host, checker) = (Owner::host("a", "kafka.service", "java"), Owner::pod("ops/checker", "a"));
    let mut scene = Scene::new("the dashboard")
        .near(&cart(2, 0), ABANDONED, (600.0, "fds"), 20..END)
        .near(&cart(2, 1), ABANDONED, (900.0, "fds"), 20..END)
        .open(&cart(2, 1), Finding("leak", "descriptors", ""), 20..END)
        .open(&Owner::pod("db/pg-0", "a"), Finding("symptom", "accept_queue", ":5432"), 0..END)
        .open(&host, ABANDONED, 0..END)
        .open(&checker, Finding("leak", "goroutines", ""), 0..END)
        .series(&checker.series("kleak_goroutines", ""), 0..END, |_| 900.0)
        .series(r#"kleak_build_info{node="a"}"#, 0..END, |_| 1.0)
        .series(r#"kleak_muted_findings{node="a", namespace="shop", kind="churn"}"#, 0..END, |_| 1.0);
    for replica in [0, 1] {
        scene = holds(scene, &cart(2, replica), &|minute| 10.0 + 10.0 * minute);
    }
    scene = holds(scene, &cart(2, 2), &|_| 40.0);
    scene = holds(scene, &cart(1, 3), &|_| 10.0);
    scene = holds(scene, &Owner::pod("shop/cart-admin-5b7c9d4f6-x2k4p", "a"), &|_| 5000.0);
    scene = holds(scene, &host, &|_| 70.0);
    // These take no slot on the server, so they do not count as held.
    let ended = r#"direction="outbound", destination="apiserver", state="close_wait""#;
    scene = scene.series(&host.series("kleak_sockets", ended), 0..END, |_| 8.0);
    for (metric, labels) in [
        ("kleak_stale_sockets", r#"state="established""#),
        ("kleak_connections_opened_total", r#"destination="apiserver""#),
        ("kleak_connections_closed_total", r#"destination="apiserver""#),
        ("kleak_writes_after_fin_total", r#"destination="apiserver", outcome="broken_pipe""#),
        ("kleak_resets_received_total", r#"destination="apiserver", outcome="error""#),
        ("kleak_resets_sent_total", r#"cause="goodbye""#),
        ("kleak_accept_queue_length", r#"destination=":8080""#),
        ("kleak_descriptor_usage_ratio", ""),
        ("kleak_goroutines", ""),
        ("kleak_goroutine_group", r#"function="main.poll""#),
    ] {
        scene = scene.series(&cart(2, 0).series(metric, labels), 0..END, |minute| minute);
    }
    scene
}
