//! `kubectl kleak` on several nodes and among tenants, which the one-node cluster of `cargo xtask e2e` cannot show.

mod cluster;
mod server;

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use self::cluster::{Cluster, agent, daemon_set, pod, report};

const LEAKING: &str = "web-7d9f6c5b8d-x2k4p";

fn reports() -> [Value; 6] {
    let of_queue =
        |left| json!({"workload": "queue", "workload_kind": "Deployment", "exhaustion_seconds": left});
    [
        report("shop/gone", "exhausted", "Cleared", &json!({})),
        report("shop/gone", "doubling", "Cleared", &json!({})),
        report("shop/queue-5c6d7f8b9c-bbbbb", "abandoned", "Open", &of_queue(2.5e6)),
        report("shop/queue-5c6d7f8b9c-ccccc", "abandoned", "Open", &of_queue(600.0)),
        report("shop/db-1", "dead_fd", "Cleared", &json!({})),
        report("bank/vault", "close_wait", "Open", &json!({})),
    ]
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn findings_of_all_nodes_become_one_json_list() {
    let finding = |node, pod| json!({"node": node, "namespace": "shop", "pod": pod, "pids": [7], "summary": "two  ] spaces"});
    assert_eq!(
        Cluster::with(reports()).plugin("findings -A -oJSON").json(),
        json!({"findings": [finding("b", LEAKING), finding("c", "deleted")]})
    );
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn with_all_the_notes_become_a_list_of_their_own_also_beside_an_agent_that_has_none() {
    let cluster = Cluster::with([]);
    let all = cluster.plugin("findings --all -ojson");
    assert_eq!(all.each("pod"), json!([LEAKING, "deleted"]));
    assert_eq!(all.json()["notes"], json!([{"pod": "pool", "pids": [8]}]));
    assert!(cluster.plugin("findings --all").output.contains("Node a"));
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_name_is_an_error_only_if_no_agent_knows_it() {
    let cluster = Cluster::with([]);
    let it = cluster.plugin("findings only-on-b");
    assert!(it.status == 0 && it.output.contains("Node b"), "{}{}", it.output, it.errors);
    let it = cluster.plugin("findings typo");
    assert!(it.status == 1 && it.errors.contains("no agent knows typo"), "{}{}", it.output, it.errors);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_silent_agent_fails_the_command_and_hides_no_other_nodes_findings() {
    let mut cluster = Cluster::with([]);
    cluster.down = "agent-b";
    let it = cluster.plugin("findings");
    assert_eq!(it.status, 1);
    assert!(
        it.output.contains("Node c") && it.output.contains("No findings on 1 of 3 nodes"),
        "{}",
        it.output
    );
    assert!(it.errors.contains("no answer from node b: error dialing backend"), "{}", it.errors);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn an_agent_that_dies_between_two_calls_hides_no_other_nodes_findings() {
    let mut cluster = Cluster::with([]);
    // The plugin asks for JSON first and then for a table. Only the second call has these arguments.
    cluster.down = "agent-b --container kleak -- kleak findings --namespace";
    let it = cluster.plugin("findings -n shop");
    assert!(it.status == 1 && it.output.contains("Node c"), "{}{}", it.output, it.errors);
}

/// Each of `cases` has the arguments, the node whose agent must answer, and what that must be asked.
#[track_caller]
fn assert_asks(cluster: &Cluster, cases: &[(&str, &str, &str)]) {
    for (arguments, node, asked) in cases {
        let it = cluster.plugin(arguments);
        let call = format!("exec --namespace kleak agent-{node} --container kleak -- kleak {asked}\n");
        assert!(it.status == 0 && it.output.contains(&call), "{arguments}: {}{}", it.output, it.errors);
    }
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn explain_and_top_run_on_the_pods_node_also_in_a_cluster_without_reports() {
    let cases = [
        ("explain shop/cart --as operator", "b", "explain --output table shop/cart"),
        ("explain cart -o HTML", "b", "explain --output html shop/cart"),
        ("-n shop explain pod/cart --output=json", "b", "explain --output json shop/cart"),
        ("explain shop/deleted", "c", "explain --output table shop/deleted"),
        ("explain --pid 7 --node c", "c", "explain --output table --pid 7"),
        ("top shop/cart", "b", "top"),
        ("top --node=c --context prod", "c", "top"),
    ];
    assert_asks(&Cluster::with([]), &cases);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_pod_may_be_named_as_for_kubectl_or_by_the_start_of_its_name() {
    let cases = [
        ("explain po/cart", "b", "explain --output table shop/cart"),
        ("explain web-a", "c", "explain --output table shop/web-api-7d9f6c5b8d-zzzzz"),
        ("explain -A night", "a", "explain --output table jobs/nightly"),
        // Here `jobs` is a namespace, though it is also the name of a kind.
        ("explain jobs/nightly", "a", "explain --output table jobs/nightly"),
        // db-1 is a deleted pod with a report, so it is not taken as the start of db-10.
        ("explain db-1", "c", "explain --output table shop/db-1"),
    ];
    assert_asks(&Cluster::with(reports()), &cases);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_workload_stands_for_its_worst_pod() {
    let cases = [
        ("explain deploy/web", "b", "explain --output table shop/web-7d9f6c5b8d-x2k4p"),
        ("explain shop/Deployment.apps/queue", "c", "explain --output table shop/queue-5c6d7f8b9c-ccccc"),
        ("explain sts db", "c", "explain --output table shop/db-10"),
        ("explain cj/backup", "a", "explain --output table shop/backup-29001122-q7x2z"),
        ("findings -nshop deploy/web --node b", "b", "findings --namespace shop deployment/web"),
    ];
    assert_asks(&Cluster::with(reports()), &cases);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_tenant_cannot_stand_in_for_an_agent() {
    // Each is older than the true agent, and sorts before it.
    let impostors = [
        agent("aaa/by-label", "b", None),
        agent("aaa/by-reference", "b", Some("kleak")),
        agent("aaa/by-daemon-set", "b", Some("aaa")),
        agent("aaa/on-a-node-without-one", "d", Some("aaa")),
        agent("kleak/a-label", "b", None),
        agent("kleak/a-reference", "b", Some("made-up")),
    ];
    let older = impostors.map(|mut pod| {
        pod["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z".into();
        pod
    });
    let cluster = Cluster::with(older.clone().into_iter().chain([daemon_set("aaa")]));
    let it = cluster.plugin("findings -o json");
    assert_eq!(it.each("pod"), json!([LEAKING, "deleted"]));
    assert!(it.execs.lines().all(|call| call.contains("kleak agent-")), "{}", it.execs);

    // This account can read neither the binding nor the DaemonSets.
    let cluster = Cluster::with(older.into_iter().take(5));
    let it = cluster.plugin("findings --as operator");
    assert!(it.status == 1 && it.execs.is_empty() && it.errors.contains("aaa, kleak claim"), "{}", it.errors);
    let it = cluster.plugin_with("findings --as operator -o json", &[("KLEAK_NAMESPACE", "kleak")]);
    assert_eq!(it.each("pod"), json!([LEAKING, "deleted"]));
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn with_view_alone_findings_come_from_the_reports_that_may_be_read_and_say_so() {
    let cluster = Cluster::with(reports());
    let it = cluster.plugin("findings --as shop-viewer");
    let rows: Vec<_> = it.output.lines().collect();
    assert!(it.status == 0 && it.execs.is_empty() && rows.len() == 3, "{}{}", it.output, it.errors);
    assert!(
        rows[1].starts_with("leak   abandoned  shop/queue-5c6d7f8b9c-ccccc  queue     a \"b\" <&> 100%"),
        "{rows:?}"
    );
    assert!(it.errors.contains("only the LeakReports of namespace shop"), "{}", it.errors);

    let it = cluster.plugin("findings --as shop-viewer -n shop --all -o json gone");
    let expected = [1, 0].map(|index| reports()[index]["report"]["finding"].clone());
    assert_eq!(it.json(), json!({"findings": expected, "notes": []}));

    for arguments in ["findings --as viewer -o json", "findings --reports -Aojson"] {
        let it = cluster.plugin(arguments);
        assert_eq!((it.each("namespace"), it.execs), (json!(["shop", "shop", "bank"]), String::new()));
    }
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn with_view_alone_a_deleted_pod_is_explained_by_its_reports() {
    let cluster = Cluster::with(reports());
    let it = cluster.plugin("explain gone --as shop-viewer");
    let (leak, limit) =
        it.output.split_once("\n\nLeakReport shop/gone-exhausted: Cleared").expect(&it.errors);
    assert!(leak.contains("All about doubling in gone\n  ▁▃█") && limit.contains("All about exhausted"));
    assert!(it.status == 0 && it.execs.is_empty() && !it.output.contains('\u{1b}'), "{}", it.output);

    let it = cluster.plugin("explain gone --as shop-viewer -o json");
    assert_eq!(it.each("kind"), json!(["doubling", "exhausted"]));
    assert_eq!(it.json()["captured_at"], "2026-01-02T15:04:05Z");
    let it = cluster.plugin("explain deploy/queue --as shop-viewer -o json");
    assert_eq!(it.each("pod"), json!(["queue-5c6d7f8b9c-ccccc"]));
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn reports_stand_in_for_an_agent_that_does_not_answer_unless_their_format_is_newer() {
    let mut newer = report("shop/gone", "abandoned", "Open", &json!({}));
    newer["report"]["formatVersion"] = 2.into();
    let mut cluster = Cluster::with(reports().into_iter().chain([newer]));
    cluster.down = "agent-c";
    let it = cluster.plugin("explain gone -o json");
    assert_eq!(it.each("kind"), json!(["doubling", "exhausted"]));
    assert!(it.errors.contains("node c could not explain it"), "{}", it.errors);
    assert_eq!(it.errors.matches("left out 1 of the reports").count(), 1, "{}", it.errors);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_malformed_report_is_named_and_hides_no_other() {
    let malformed = report("bank/teller", "abandoned", "Ajar", &json!({}));
    let it = Cluster::with(reports().into_iter().chain([malformed])).plugin("findings --reports -A -o json");
    assert_eq!(it.each("namespace"), json!(["shop", "shop", "bank"]));
    assert!(it.errors.contains("left out the report bank/teller-abandoned"), "{}", it.errors);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_report_that_no_agent_keeps_up_is_marked_as_stale_and_comes_last() {
    let now = SystemTime::now();
    let minutes = Duration::from_mins;
    // Release 0.1.0 wrote no time of expiry.
    let times = [
        ("current", now - minutes(600), Some(now + minutes(10))),
        ("expired", now - minutes(40), Some(now - minutes(10))),
        ("old-and-current", now - minutes(50), None),
        ("old-and-expired", now - minutes(70), None),
    ];
    let cluster = Cluster::with(times.map(|(pod, updated, expires)| {
        let mut object = report(&format!("shop/{pod}"), "abandoned", "Open", &json!({}));
        let text = |time| Value::from(humantime::format_rfc3339_seconds(time).to_string());
        let body = &mut object["report"];
        body["updated"] = text(updated);
        match expires {
            Some(time) => body["expires"] = text(time),
            None => _ = body.as_object_mut().expect("a report").remove("expires"),
        }
        object
    }));
    let it = cluster.plugin("findings --as shop-viewer -o json");
    assert_eq!(it.each("pod"), json!(["old-and-current", "current", "expired", "old-and-expired"]));
    assert_eq!(it.each("stale"), json!([null, null, true, true]));
    assert!(it.errors.contains("stale reports of node c"), "{}", it.errors);
    assert_eq!(cluster.plugin("findings --as shop-viewer").output.matches("[stale] ").count(), 2);
    assert!(cluster.plugin("explain expired --as shop-viewer").output.contains("Open but stale"));
    assert_eq!(cluster.plugin("explain expired --as shop-viewer -o json").each("stale"), json!([true]));
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_workload_is_explained_with_its_other_pods_and_after_a_rollout_by_its_old_ones() {
    let cluster = Cluster::with(reports());
    let it = cluster.plugin("explain deploy/queue --as shop-viewer -o json");
    assert_eq!(it.json()["replicas"][0]["pod"], "queue-5c6d7f8b9c-bbbbb");
    let it = cluster.plugin("explain deploy/queue");
    assert!(
        it.output.contains("1 other pod") && it.output.contains("queue-5c6d7f8b9c-bbbbb"),
        "{}",
        it.output
    );
    let it = cluster.plugin("explain sts/db");
    assert!(it.output.starts_with("LeakReport shop/db-1-dead_fd: Cleared"), "{}{}", it.output, it.errors);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_unit_and_a_rollout_can_be_named() {
    let mut canary = pod("shop/pay-6c7d8f9b5-zzzzz", "a", Some(("ReplicaSet", "pay-6c7d8f9b5")));
    canary["metadata"]["labels"] = json!({"rollouts-pod-template-hash": "6c7d8f9b5"});
    let cases = [
        ("explain rollout/pay", "a", "explain --output table shop/pay-6c7d8f9b5-zzzzz"),
        ("explain Sync@1.service --node b", "b", "explain --output table Sync@1.service"),
        ("findings sync.service --node b", "b", "findings sync.service"),
    ];
    assert_asks(&Cluster::with([canary]), &cases);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn clients_are_summed_over_nodes_and_none_counts_twice() {
    let it = Cluster::with([]).plugin("clients :5432 -o json").json();
    let brief = |it: &Value| json!([it["workload"], it["pods"], it["sockets"]]);
    let clients: Value = it["clients"].as_array().expect("clients").iter().map(brief).collect();
    assert_eq!(clients, json!([["web", 2, 12], ["", 0, 3]]));
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn an_agent_of_another_version_gets_a_warning() {
    for (version, is_warned) in [("0.0.9", true), (xtask::version::VERSION, false)] {
        let mut other = agent("kleak/agent-d", "d", Some("kleak"));
        other["metadata"]["labels"]["app.kubernetes.io/version"] = version.into();
        let it = Cluster::with([other]).plugin("findings");
        assert_eq!((it.status, it.errors.contains(version)), (0, is_warned), "{}", it.errors);
    }
}

/// Each of `cases` has the arguments, the exit status, and words that standard error must have.
#[track_caller]
fn assert_fails(cluster: &Cluster, cases: &[(&str, i32, &str)]) {
    for (arguments, status, cause) in cases {
        let it = cluster.plugin(arguments);
        assert!(
            it.status == *status && it.errors.contains(cause),
            "{arguments}: {} {}",
            it.status,
            it.errors
        );
        assert_eq!(it.output, "", "{arguments}");
    }
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn what_an_account_may_not_see_is_an_error_and_no_empty_list() {
    let cases = [
        ("findings -n bank --as shop-viewer", 1, "forbidden"),
        ("findings -A --as shop-viewer", 1, "name a namespace of yours"),
        ("explain bank/vault --as shop-viewer", 1, "cannot look for pod bank/vault: pods is forbidden"),
        ("explain cart --as shop-viewer", 1, "shop/cart has no LeakReport"),
        ("top cart --as shop-viewer", 1, "only an agent can answer this"),
        ("clients svc/pg --as shop-viewer", 1, "only an agent can answer this"),
    ];
    assert_fails(&Cluster::with(reports()), &cases);
    assert_fails(&Cluster::with([]), &[("findings --as shop-viewer", 1, "this cluster has no LeakReports")]);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_mistake_is_named() {
    let cases = [
        ("", 2, "Usage"),
        ("leaks", 2, "unknown command leaks"),
        ("findings --output yaml", 2, "table or json"),
        ("findings --node", 2, "--node needs a value"),
        ("explain", 2, "name a pod"),
        ("explain shop/svc/web", 2, "svc is no kind of pod or workload"),
        ("top", 2, "choose a node"),
        ("top --node c -o json", 2, "has no --output json"),
        ("top --node x", 1, "no kleak agent runs on node x"),
        ("explain shop/unknown", 1, "shop/unknown is on no node"),
        ("explain web-7", 1, "  shop/web-7d9f6c5b8d-bbbbb\n  shop/web-7d9f6c5b8d-x2k4p\n"),
    ];
    assert_fails(&Cluster::with([]), &cases);
}
