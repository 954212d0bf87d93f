//! Takes the pods of other namespaces out of what one namespace may read.
//!
//! Evidence names the process at the other end of a connection, and that may be another tenant's. This works on the JSON
//! form of a value and visits all of it, so a field that is added later is covered without a change here.

use std::{cmp::Reverse, collections::BTreeSet};

use anyhow::Result;
use kleak_core::observation::Owner;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

/// Stands in a sentence where a pod was named.
const STRANGER: &str = "a pod of another namespace";

/// A stranger is a pod of another namespace. An object about one keeps its numbers and these keys, which say only
/// what the reader's own pod is connected to.
const OWN_KEYS: [&str; 3] = ["address", "target", "type"];

/// `value` without any pod from outside `namespace`. A sentence may name a pod that `value` has no object for, so
/// `running` gives the owners of the node's processes.
pub fn redact<'a, T: Serialize + DeserializeOwned>(
    value: &T,
    namespace: &str,
    running: impl Iterator<Item = &'a Owner>,
) -> Result<T> {
    let mut json = serde_json::to_value(value)?;
    let mut strangers: BTreeSet<_> =
        running.filter(|it| is_other(&it.namespace, namespace)).cloned().collect();
    strip_objects(&mut json, namespace, &mut strangers);
    let names = strangers.iter().flat_map(|it| [it.to_string(), format!("{}/{}", it.namespace, it.pod)]);
    let mut names: Vec<_> = names.collect();
    // So that `nginx in edge/gate` goes as a whole, before `edge/gate` is looked for.
    names.sort_by_key(|name| Reverse(name.len()));
    replace_names(&mut json, &names);
    Ok(serde_json::from_value(json)?)
}

/// A host process has no namespace, and belongs to no tenant.
fn is_other(namespace: &str, own: &str) -> bool {
    !namespace.is_empty() && namespace != own
}

/// Strips each object that has another `namespace`, and adds its owner to `strangers`.
fn strip_objects(value: &mut Value, namespace: &str, strangers: &mut BTreeSet<Owner>) {
    let is_stranger = value["namespace"].as_str().is_some_and(|it| is_other(it, namespace));
    if is_stranger {
        strangers.extend(Owner::deserialize(&*value));
    }
    match value {
        Value::Object(members) if is_stranger => {
            members.retain(|key, member| member.is_number() || OWN_KEYS.contains(&key.as_str()));
        }
        Value::Object(members) => members.values_mut().for_each(|it| strip_objects(it, namespace, strangers)),
        Value::Array(items) => items.iter_mut().for_each(|it| strip_objects(it, namespace, strangers)),
        _ => {}
    }
}

fn replace_names(value: &mut Value, names: &[String]) {
    let redacted = |text: String| {
        if text.contains('/') {
            names.iter().fold(text, |text, name| replace_name(&text, name))
        } else {
            text
        }
    };
    match value {
        Value::String(text) => *text = redacted(std::mem::take(text)),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_names(item, names)),
        Value::Object(members) => {
            for (key, mut member) in std::mem::take(members) {
                replace_names(&mut member, names);
                members.insert(redacted(key), member);
            }
        }
        _ => {}
    }
}

/// Replaces `name` where it stands alone. The pod `db/main` is neither in `mydb/main-0` nor in the Service `db/main:5432`.
fn replace_name(text: &str, name: &str) -> String {
    let is_in_name = |it: char| it.is_ascii_alphanumeric() || it == '-';
    let (mut result, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(name) {
        let (before, after) = (&text[..start], &text[start + name.len()..]);
        if !before.ends_with(is_in_name) && !after.trim_start_matches([':', '.']).starts_with(is_in_name) {
            result.extend([&text[copied..start], STRANGER]);
            copied = start + name.len();
        }
    }
    result + &text[copied..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn owner(namespace: &str, pod: &str, process: &str) -> Owner {
        let [namespace, pod, process] = [namespace, pod, process].map(String::from);
        Owner { namespace, pod, process, container: "main".into(), ..Owner::default() }
    }

    #[test]
    fn a_stranger_goes_from_any_field_even_after_its_pod_has_gone() {
        let mut gone = json!(owner("bank", "vault-0", "postgres"));
        (gone["address"], gone["sockets"], gone["workload"]) = ("10.0.0.1".into(), 7.into(), "vault".into());
        let value = json!({
            "summary": "7 connections to postgres in bank/vault-0 on :5432",
            "new": [{"peers": [gone], "reason": "it waits for Web Content in edge/gate."}],
            "by_pod": {"edge/gate": 3},
        });
        assert_eq!(
            redact(&value, "shop", [owner("edge", "gate", "Web Content")].iter()).unwrap(),
            json!({
                "summary": "7 connections to a pod of another namespace on :5432",
                "new": [{"peers": [{"address": "10.0.0.1", "sockets": 7}], "reason": "it waits for a pod of another namespace."}],
                "by_pod": {"a pod of another namespace": 3},
            })
        );
    }

    #[test]
    fn own_pods_host_processes_and_a_service_that_is_named_like_a_stranger_stay() {
        let running = [owner("shop", "db", "postgres"), owner("op", "db", "postgres"), owner("", "", "sshd")];
        let value = json!({"peers": [running[0], running[2]], "summary": "postgres in shop/db, op/db:5432"});
        assert_eq!(redact(&value, "shop", running.iter()).unwrap(), value);
    }
}
