//! Workloads: pods of one container, in the namespace `default`.

use std::{fs, net::TcpStream, os::unix::fs::symlink, path::Path, time::Duration};

use anyhow::Result;
use serde_json::{Value, json};

use super::{agent, timing::PATIENCE};
use crate::{
    cluster::kubectl,
    shell::{eventually, root},
};

/// Lets pods see the programs under `/programs`, and gives them their permissions.
pub fn offer(programs: &Path) -> Result<()> {
    symlink(programs, "/run/programs")?;
    symlink(programs.join("clients"), "/run/clients")?;
    symlink(root().join("xtask/e2e/setup.yaml"), "/run/setup.yaml")?;
    kubectl("apply --filename /run/setup.yaml").map(drop)
}

/// A pod that runs a shell script as an ordinary user. The script can use `/programs`, `/clients` and
/// `/kubernetes/kubectl`.
pub fn pod(name: &str, script: &str) -> Value {
    let folders = [
        ("usr", "/usr"),
        ("programs", "/run/programs"),
        ("clients", "/run/clients"),
        ("kubernetes", "/run/kubernetes-bin"),
    ];
    let mounts =
        folders.map(|(name, _)| json!({"name": name, "mountPath": format!("/{name}"), "readOnly": true}));
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {"app": name}},
        "spec": {
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsUser": 1000},
            "containers": [
                {"name": "app", "image": "localhost/toolbox:1", "command": ["sh", "-c", script], "volumeMounts": mounts},
            ],
            "volumes": folders.map(|(name, path)| json!({"name": name, "hostPath": {"path": path}})),
        },
    })
}

/// Lets a pod see a file or folder of the node, under the same path.
pub fn mount(pod: &mut Value, name: &str, path: &Path) {
    add_volume(pod, json!({"name": name, "hostPath": {"path": path}}), path);
}

/// Mounts any volume at `path`. One that the node shares is read-only.
pub fn add_volume(pod: &mut Value, volume: Value, path: &Path) {
    let mount =
        json!({"name": volume["name"], "mountPath": path, "readOnly": volume["hostPath"].is_object()});
    for (list, item) in [("/spec/volumes", volume), ("/spec/containers/0/volumeMounts", mount)] {
        pod.pointer_mut(list).and_then(Value::as_array_mut).expect("every pod here has volumes").push(item);
    }
}

/// A script that holds one connection open.
pub fn holder(address: &str, port: u16) -> String {
    format!("while true; do sleep 1000d | nc {address} {port}; sleep 1; done")
}

/// A script that makes a request in every period, and will then `keep` or `close` its connection.
pub fn fetcher(address: &str, port: u16, period: Duration, ending: &str) -> String {
    format!("exec python3 /programs/fetch.py {address} {port} {} {ending}", period.as_secs_f64())
}

/// Creates or changes any object.
pub fn apply(object: &Value) -> Result<()> {
    let file = tempfile::NamedTempFile::new_in("/run")?;
    fs::write(&file, object.to_string())?;
    kubectl(&format!("apply --filename {}", file.path().display())).map(drop)
}

/// Creates a pod, and waits until it is ready.
pub fn start(pod: &Value) -> Result<()> {
    apply(pod)?;
    let name = pod["metadata"]["name"].as_str().unwrap_or_default();
    kubectl(&format!("wait --for=condition=Ready --timeout={}s pod/{name}", PATIENCE.as_secs())).map(drop)
}

/// Creates or changes a Deployment of such pods, and waits until all are ready.
pub fn roll_out(namespace: &str, pod: &Value, replicas: usize) -> Result<()> {
    let (name, labels) = (pod["metadata"]["name"].as_str().unwrap_or_default(), &pod["metadata"]["labels"]);
    apply(&json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
        },
    }))?;
    kubectl(&format!(
        "--namespace {namespace} rollout status deploy/{name} --timeout={}s",
        PATIENCE.as_secs()
    ))
    .map(drop)
}

/// Creates the pod `stuck`, whose container never starts, so that every `exec` in it fails.
pub fn start_stuck() -> Result<()> {
    let mut stuck = pod("stuck", "");
    stuck["spec"]["containers"][0]["image"] = "localhost/missing:1".into();
    stuck["spec"]["containers"][0]["imagePullPolicy"] = "Never".into();
    apply(&stuck)?;
    agent::await_output("get pod stuck", &["ErrImageNeverPull"])
}

/// Deletes a pod, and waits until it has gone.
pub fn delete(name: &str) -> Result<()> {
    kubectl(&format!("delete pod {name}")).map(drop)
}

/// Starts a pod that accepts and keeps connections, behind a Service of the same name on port 80.
pub fn serve(name: &str, cluster_ip: &str) -> Result<()> {
    serve_with(name, cluster_ip, "exec nc -ll -p 8080 -e cat")
}

/// The same, with any script that listens on port 8080.
pub fn serve_with(name: &str, cluster_ip: &str, script: &str) -> Result<()> {
    start(&pod(name, script))?;
    expose(name, cluster_ip, 80, 8080)
}

/// Gives a pod a Service of the same name, and waits until that accepts a connection.
pub fn expose(name: &str, cluster_ip: &str, port: u16, pods_port: u16) -> Result<()> {
    apply(&json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name},
        "spec": {"clusterIP": cluster_ip, "selector": {"app": name}, "ports": [{"port": port, "targetPort": pods_port}]},
    }))?;
    let address = format!("{cluster_ip}:{port}").parse()?;
    eventually(PATIENCE, || Ok(TcpStream::connect_timeout(&address, Duration::from_secs(1))?)).map(drop)
}
