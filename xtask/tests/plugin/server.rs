//! As much of an API server as kubectl needs for the plugin's calls, with the rights of a few accounts.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

/// Each kind with its API version, its plural and whether it is namespaced. `LeakReport` must be last, since a cluster
/// without reports leaves it out.
const KINDS: [(&str, &str, &str, bool); 5] = [
    ("Pod", "v1", "pods", true),
    ("Namespace", "v1", "namespaces", false),
    ("DaemonSet", "apps/v1", "daemonsets", true),
    ("ClusterRoleBinding", "rbac.authorization.k8s.io/v1", "clusterrolebindings", false),
    ("LeakReport", "kleak.dev/v1alpha1", "leakreports", true),
];

/// Whether the account of `--as` may read a resource, or for `exec` create it. Without `--as` all is allowed.
fn allows(account: &str, resource: &str, namespace: Option<&str>) -> bool {
    match account {
        "shop-viewer" => resource != "exec" && namespace == Some("shop"),
        "viewer" => !["exec", "clusterrolebindings"].contains(&resource),
        // The least that the plugin has ever needed.
        "operator" => ["pods", "exec"].contains(&resource),
        _ => true,
    }
}

/// Serves `objects` until the tests end. Reports are a known resource only if there is one.
pub fn serve(objects: Vec<Value>) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (address, objects) = (listener.local_addr()?, Arc::new(objects));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let objects = objects.clone();
            thread::spawn(move || converse(&stream, &objects));
        }
    });
    Ok(address)
}

fn converse(mut stream: &TcpStream, objects: &[Value]) -> Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let target = head.first().and_then(|line| line.split(' ').nth(1)).context("no request")?;
    let (status, body) = answer(target, header("Impersonate-User: "), objects);
    let body = body.to_string();
    write!(
        stream,
        "HTTP/1.1 {status} \r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )?;
    // To close with a request's body unread would reset the connection.
    reader.read_to_end(&mut Vec::new())?;
    Ok(())
}

fn answer(target: &str, account: &str, objects: &[Value]) -> (u16, Value) {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let has_reports = objects.iter().any(|object| object["kind"] == "LeakReport");
    let kinds = &KINDS[..KINDS.len() - usize::from(!has_reports)];
    let parts: Vec<_> = path.split('/').skip(1).collect();
    let (version, rest) = match parts[..] {
        ["api"] => return (200, json!({"kind": "APIVersions", "versions": ["v1"]})),
        ["apis"] => {
            let groups = kinds.iter().filter_map(|(_, version, ..)| {
                let (name, short) = version.split_once('/')?;
                let version = json!({"groupVersion": version, "version": short});
                Some(json!({"name": name, "versions": [version], "preferredVersion": version}))
            });
            return (
                200,
                json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups.collect::<Value>()}),
            );
        }
        [.., "selfsubjectaccessreviews"] => {
            let status = json!({"allowed": allows(account, "exec", None)});
            let (kind, version) = ("SelfSubjectAccessReview", "authorization.k8s.io/v1");
            return (201, json!({"kind": kind, "apiVersion": version, "spec": {}, "status": status}));
        }
        ["api", version, ref rest @ ..] => (version.to_owned(), rest),
        ["apis", group, version, ref rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return failure(404, "NotFound", "the server could not find the requested resource"),
    };
    let (namespace, resource, name) = match *rest {
        ["namespaces", namespace, resource, ref name @ ..] => {
            (Some(namespace), resource, name.first().copied())
        }
        [resource, ref name @ ..] => (None, resource, name.first().copied()),
        [] => {
            let resources = kinds.iter().filter(|kind| kind.1 == version).map(|(kind, _, plural, namespaced)| {
                json!({"name": plural, "singularName": kind.to_lowercase(), "kind": kind, "namespaced": namespaced,
                    "verbs": ["get", "list"]})
            });
            let resources: Value = resources.collect();
            return (
                200,
                json!({"kind": "APIResourceList", "groupVersion": version, "resources": resources}),
            );
        }
    };
    if !allows(account, resource, if resource == "namespaces" { name } else { namespace }) {
        let words =
            format!("{resource} is forbidden: User \"{account}\" cannot list resource \"{resource}\"");
        return failure(403, "Forbidden", &words);
    }
    let kind = kinds.iter().find(|kind| kind.2 == resource).map_or("", |kind| kind.0);
    let wants_label = query.contains("labelSelector=app.kubernetes.io%2Fname%3Dkleak");
    let found = objects.iter().filter(|object| {
        let metadata = &object["metadata"];
        object["kind"] == kind
            && namespace.is_none_or(|namespace| metadata["namespace"] == namespace)
            && name.is_none_or(|name| metadata["name"] == name)
            && (!wants_label || metadata["labels"]["app.kubernetes.io/name"] == "kleak")
    });
    let mut found: Vec<_> = found.cloned().collect();
    for object in &mut found {
        object["apiVersion"] = version.clone().into();
    }
    match (name, found.first()) {
        (None, _) => (200, json!({"kind": format!("{kind}List"), "apiVersion": version, "items": found})),
        (Some(_), Some(object)) => (200, object.clone()),
        (Some(name), None) => failure(404, "NotFound", &format!("{resource} \"{name}\" not found")),
    }
}

fn failure(code: u16, reason: &str, message: &str) -> (u16, Value) {
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason,
        "message": message});
    (code, status)
}
