//! A cluster of three nodes for the plugin: the real kubectl, a mock API server, and canned agents.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;
use xtask::{build, shell::Run, tools};

use crate::server;

/// Plays the agents, and leaves every other call to the real kubectl.
///
/// Node `a` has a note, `b` and `c` have findings, `c` has a server, and `$DOWN` names an agent that does not answer.
const KUBECTL: &str = r#"#!/bin/sh
finding() { printf '{\n  "findings": [\n    {\n      "node": "%s",\n      "namespace": "shop",\n      "pod": "%s",\n      "pids": [\n 7\n ],\n      "summary": "two  ] spaces"\n    }\n  ]\n}\n' "$@"; }
client() { printf '{"namespace": "%s", "pod": "%s", "container": "", "unit": "", "process": "", "workload": "%s", "addresses": ["%s"], "sockets": %s, "pods": 0, "pids": [], "unused": 0, "ended": 0, "oldest_seconds": 9, "age_is_exact": true, "trend": []}' "$@"; }
case "$*" in
  *"--container kleak"*) ;;
  *) exec "$REAL_KUBECTL" "$@" ;;
esac
echo "$*" >>"$HOME/execs"
case "$*" in
  *"${DOWN:-none}"*) echo "error dialing backend" >&2; exit 1 ;;
  *findings*pod/typo | *agent-[ac]*findings*pod/only-on-b) echo "kleak: no pod of that name is known on node x" >&2; exit 1 ;;
  *agent-a*"findings --output json --all"*) printf '{\n  "findings": [],\n  "notes": [\n    {"pod": "pool", "pids": [8]}\n  ]\n}\n' ;;
  *agent-b*"findings --output json --all"*) finding b web-7d9f6c5b8d-x2k4p | sed 's/^  ]$/  ],\n  "notes": []/' ;;
  *agent-b*"findings --output json"*) finding b web-7d9f6c5b8d-x2k4p ;;
  *agent-c*"findings --output json"*) finding c deleted ;;
  *agent-a*clients*) echo "{\"clients\": [$(client shop web-1 web 10.0.0.1 5)]}" ;;
  *agent-b*clients*) echo "{\"clients\": [$(client shop web-2 web 10.0.0.2 7)]}" ;;
  *agent-c*clients*) echo "{\"clients\": [$(client '' '' '' 10.0.0.2 7), $(client '' '' '' 192.0.2.9 3)]}" ;;
  *"findings --output json"*) echo '{"findings": []}' ;;
  *) echo "$*" ;;
esac
"#;

pub struct Cluster {
    home: TempDir,
    /// A call to an agent fails if its arguments contain this. If it is empty, none fails.
    pub down: &'static str,
}

pub struct Outcome {
    pub status: i32,
    pub output: String,
    pub errors: String,
    /// The arguments of each `kubectl exec`, a line each.
    pub execs: String,
}

impl Outcome {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 0, "{}", self.errors);
        serde_json::from_str(&self.output).unwrap_or_else(|error| panic!("{error}: {}", self.output))
    }

    /// One key of each finding.
    #[track_caller]
    pub fn each(&self, key: &str) -> Value {
        self.json()["findings"].as_array().expect("findings").iter().map(|it| it[key].clone()).collect()
    }
}

impl Cluster {
    /// kleak as the chart installs it, the pods of a shop, and `more`. The context's namespace is `shop`.
    pub fn with(more: impl IntoIterator<Item = Value>) -> Self {
        let mut objects = vec![
            json!({"kind": "ClusterRoleBinding", "metadata": labelled("", "kleak:kleak"),
                "subjects": [{"kind": "ServiceAccount", "namespace": "kleak", "name": "kleak"}]}),
            daemon_set("kleak"),
            json!({"kind": "Namespace", "metadata": {"name": "jobs"}}),
            pod("shop/cart", "b", None),
            pod("shop/web-7d9f6c5b8d-bbbbb", "a", Some(("ReplicaSet", "web-7d9f6c5b8d"))),
            pod("shop/web-7d9f6c5b8d-x2k4p", "b", Some(("ReplicaSet", "web-7d9f6c5b8d"))),
            pod("shop/web-api-7d9f6c5b8d-zzzzz", "c", Some(("ReplicaSet", "web-api-7d9f6c5b8d"))),
            pod("shop/db-10", "c", Some(("StatefulSet", "db"))),
            pod("shop/backup-29001122-q7x2z", "a", Some(("Job", "backup-29001122"))),
            pod("jobs/nightly", "a", None),
        ];
        objects
            .extend(["c", "a", "b"].map(|node| agent(&format!("kleak/agent-{node}"), node, Some("kleak"))));
        objects.extend(more);
        let address = server::serve(objects).expect("a port on loopback");

        let home = tempfile::tempdir().expect("a temporary folder");
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "prod",
            "clusters": [{"name": "mock", "cluster": {"server": format!("http://{address}")}}],
            "contexts": [{"name": "prod", "context": {"cluster": "mock", "namespace": "shop"}}],
        });
        fs::write(home.path().join("config"), config.to_string()).expect("our own folder");
        // A shell writes the script. If we did, another test's fork could inherit our descriptor, and the kernel refuses
        // to run a file that is open for writing.
        let mut write = Command::new("sh");
        write.args(["-c", r#"printf %s "$1" >"$0" && chmod +x "$0""#]).arg(home.path().join("kubectl"));
        write.arg(KUBECTL).run().expect("our own folder");
        Self { home, down: "" }
    }

    pub fn plugin(&self, arguments: &str) -> Outcome {
        self.plugin_with(arguments, &[])
    }

    pub fn plugin_with(&self, arguments: &str, variables: &[(&str, &str)]) -> Outcome {
        let real = tools::conda("kubectl-1.34.3", &["kubernetes-client=1.34.3"]).expect("kubectl");
        let (home, execs) = (self.home.path(), self.home.path().join("execs"));
        fs::write(&execs, "").expect("our own folder");
        let output = Command::new(build::plugin())
            .args(arguments.split_whitespace())
            .env_clear()
            .env("PATH", format!("{}:/usr/bin:/bin", home.display()))
            .env("HOME", home)
            .env("KUBECONFIG", home.join("config"))
            .env("REAL_KUBECTL", real.join("bin/kubectl"))
            .env("DOWN", self.down)
            .envs(variables.iter().copied())
            .output()
            .expect("the plugin");
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            status: output.status.code().unwrap_or(-1),
            output: text(&output.stdout),
            errors: text(&output.stderr),
            execs: fs::read_to_string(execs).expect("our own file"),
        }
    }
}

/// Metadata with kleak's label.
fn labelled(namespace: &str, name: &str) -> Value {
    json!({"namespace": namespace, "name": name, "labels": {"app.kubernetes.io/name": "kleak"}})
}

/// Its uid is the name of its namespace.
pub fn daemon_set(namespace: &str) -> Value {
    let mut metadata = labelled(namespace, "kleak");
    metadata["uid"] = namespace.into();
    json!({"kind": "DaemonSet", "metadata": metadata})
}

/// A pod with kleak's label, which claims to be of the DaemonSet with the uid `owner`.
pub fn agent(name: &str, node: &str, owner: Option<&str>) -> Value {
    let mut pod = pod(name, node, owner.map(|_| ("DaemonSet", "kleak")));
    pod["metadata"]["labels"] = json!({"app.kubernetes.io/name": "kleak"});
    if let Some(uid) = owner {
        pod["metadata"]["ownerReferences"][0]["uid"] = uid.into();
    }
    pod
}

pub fn pod(name: &str, node: &str, controller: Option<(&str, &str)>) -> Value {
    let (namespace, name) = name.split_once('/').expect("NAMESPACE/POD");
    let mut metadata =
        json!({"namespace": namespace, "name": name, "creationTimestamp": "2026-01-02T15:04:05Z"});
    if let Some((kind, owner)) = controller {
        metadata["ownerReferences"] = json!([{"kind": kind, "name": owner, "controller": true}]);
        if kind == "ReplicaSet" {
            metadata["labels"] = json!({"pod-template-hash": owner.rsplit('-').next()});
        }
    }
    json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}, "status": {"phase": "Running"}})
}

/// The report of a finding on node `c`. `more` has further keys of the finding.
pub fn report(name: &str, kind: &str, state: &str, more: &Value) -> Value {
    let (namespace, pod) = name.split_once('/').expect("NAMESPACE/POD");
    let mut finding = json!({
        "kind": kind, "class": if kind == "exhausted" { "symptom" } else { "leak" }, "node": "c", "namespace": namespace,
        "pod": pod, "process": "a \"b\" <&> 100%", "summary": format!("{kind} in {pod}"), "evidence": {"sockets": 64},
    });
    for (key, value) in more.as_object().into_iter().flatten() {
        finding[key] = value.clone();
    }
    json!({
        "kind": "LeakReport", "metadata": {"namespace": namespace, "name": format!("{pod}-{kind}")},
        "report": {
            "formatVersion": 1, "state": state, "updated": "2026-01-02T15:04:05Z", "finding": finding,
            "expires": "2126-01-02T15:04:05Z",
            "text": format!("All about {kind} in {pod}\n  ▁▃█ \u{1b}[2J\n"),
            "explanation": {"captured_at": "2026-01-02T15:04:05Z", "findings": [finding], "groups": [], "notes": []},
        },
    })
}
