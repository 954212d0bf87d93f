//! `kubectl kleak` on several nodes, which the one-node cluster of `cargo xtask e2e` cannot show.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};
use xtask::shell::root;

/// Node `a` has nothing, `b` and `c` have a finding each, and `$DOWN` names an agent that does not answer.
const KUBECTL: &str = r#"#!/bin/sh
finding() { printf '{\n  "findings": [\n    {\n      "namespace": "shop",\n      "pod": "%s",\n      "pids": [\n 7\n ],\n      "summary": "two  ] spaces"\n    }\n  ]\n}\n' "$1"; }
case "$*" in
  *"get pods"*spec.nodeName=x*) ;;
  *"get pods"*spec.nodeName=b*) echo "b kleak agent-b" ;;
  *"get pods"*spec.nodeName=c*) echo "c kleak agent-c" ;;
  *"get pods"*) printf 'c kleak agent-c\na kleak agent-a\nb kleak agent-b\n' ;;
  *"get pod --namespace shop"*" cart") printf b ;;
  *"get pod "*) ;;
  *"config view"*) printf shop ;;
  *"${DOWN:-none}"*) echo "error dialing backend" >&2; exit 1 ;;
  *agent-a*"findings --output json --all"*) printf '{\n  "findings": [],\n  "notes": [\n    {"pod": "pool", "pids": [8]}\n  ]\n}\n' ;;
  *agent-b*"findings --output json --all"*) finding cart | sed 's/^  ]$/  ],\n  "notes": []/' ;;
  *agent-a*"findings --output json"*) echo '{"findings": []}' ;;
  *agent-b*"findings --output json"*) finding cart ;;
  *agent-c*"findings --output json"*) finding deleted ;;
  *) echo "$*" ;;
esac
"#;

/// The exit status, standard output and standard error.
fn plugin(arguments: &str, down: &str) -> (i32, String, String) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    // Another test's fork may still hold a file that we wrote, and the kernel refuses to run such a file.
    let kubectl = folder.path().join("kubectl");
    let written =
        Command::new("sh").args(["-c", r#"printf %s "$1" >"$0""#]).arg(&kubectl).arg(KUBECTL).status();
    assert!(written.expect("sh").success());
    fs::set_permissions(&kubectl, fs::Permissions::from_mode(0o755)).expect("our own file");
    let output = Command::new(root().join("deploy/kubectl-kleak"))
        .args(arguments.split_whitespace())
        .env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()))
        .env("DOWN", down)
        .output()
        .expect("bash");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    (output.status.code().unwrap_or(-1), text(&output.stdout), text(&output.stderr))
}

#[test]
fn findings_of_all_nodes_become_one_json_list() {
    let (status, output, _) = plugin("findings -ojson", "");
    let finding = |pod| json!({"namespace": "shop", "pod": pod, "pids": [7], "summary": "two  ] spaces"});
    assert_eq!(status, 0);
    assert_eq!(
        serde_json::from_str::<Value>(&output).unwrap(),
        json!({"findings": [finding("cart"), finding("deleted")]})
    );
}

#[test]
fn with_all_the_notes_become_a_list_of_their_own_also_beside_an_agent_that_has_none() {
    let all: Value = serde_json::from_str(&plugin("findings --all -ojson", "").1).unwrap();
    assert_eq!([&all["findings"][0]["pod"], &all["findings"][1]["pod"]], ["cart", "deleted"]);
    assert_eq!(all["notes"], json!([{"pod": "pool", "pids": [8]}]));
    assert!(plugin("findings --all", "").1.contains("Node a"));
}

#[test]
fn a_silent_agent_fails_the_command_and_hides_no_other_nodes_findings() {
    let (status, output, errors) = plugin("findings", "agent-b");
    assert_eq!(status, 1);
    assert!(output.contains("Node c") && output.contains("No findings on 1 of 3 nodes"), "{output}");
    assert!(errors.contains("no answer from node b: error dialing backend"), "{errors}");
}

#[test]
fn explain_and_top_run_on_the_pods_node() {
    for (arguments, call) in [
        ("explain shop/cart", "agent-b --container kleak -- kleak explain --output table shop/cart"),
        ("explain cart", "agent-b --container kleak -- kleak explain --output table shop/cart"),
        (
            "-n shop explain pod/cart --output=json",
            "agent-b --container kleak -- kleak explain --output json shop/cart",
        ),
        ("explain shop/deleted", "agent-c --container kleak -- kleak explain --output table shop/deleted"),
        ("explain --pid 7 --node c", "agent-c --container kleak -- kleak explain --output table --pid 7"),
        ("top shop/cart", "agent-b --container kleak -- kleak top"),
        ("top --node=c --context prod", "--context prod exec --namespace kleak agent-c"),
    ] {
        let (status, output, errors) = plugin(arguments, "");
        assert!(status == 0 && output.contains(call), "{arguments}: {output}{errors}");
    }
}

#[test]
fn a_mistake_is_named() {
    for (arguments, expected, cause) in [
        ("", 2, "Usage"),
        ("leaks", 2, "unknown command leaks"),
        ("findings --output yaml", 2, "table or json"),
        ("findings --node", 2, "--node needs a value"),
        ("explain", 2, "name a pod"),
        ("top", 2, "choose a node"),
        ("top --node x", 1, "no kleak agent runs on node x"),
        ("explain shop/unknown", 1, "shop/unknown is on no node"),
    ] {
        let (status, _, errors) = plugin(arguments, "");
        assert!(status == expected && errors.contains(cause), "{arguments}: {status} {errors}");
    }
}
