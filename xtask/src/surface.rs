//! The committed lists under `surface/`, of the names that users rely on.

use std::{collections::BTreeSet, fs};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::shell::root;

/// Fails unless `found` is exactly the list `name`. With `LAB_EXTEND_SURFACE` set, it first adds what is new.
/// Nothing here removes a line, since a released name has to keep working.
pub fn compare(name: &str, found: &BTreeSet<String>) -> Result<()> {
    let path = root().join("surface").join(name);
    let mut listed: BTreeSet<String> = fs::read_to_string(&path)?.lines().map(String::from).collect();
    if std::env::var_os("LAB_EXTEND_SURFACE").is_some() {
        listed.extend(found.iter().cloned());
        fs::write(&path, listed.iter().flat_map(|line| [line, "\n"]).collect::<String>())?;
    }
    let (gone, new): (Vec<_>, Vec<_>) =
        (listed.difference(found).collect(), found.difference(&listed).collect());
    ensure!(gone.is_empty(), "users rely on these of surface/{name}, and they are gone: {gone:#?}");
    ensure!(new.is_empty(), "surface/{name} lacks these; LAB_EXTEND_SURFACE=1 adds them: {new:#?}");
    Ok(())
}

/// The path to every key within `value`, as in `PREFIX.findings[].kind`.
pub fn keys(prefix: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| keys(&format!("{prefix}[]"), item)).collect(),
        Value::Object(members) => members
            .iter()
            .flat_map(|(key, value)| {
                let path = format!("{prefix}.{key}");
                [keys(&path, value), vec![path]].concat()
            })
            .collect(),
        _ => Vec::new(),
    }
}
