//! The Events of a leak that lasts.
//!
//! This leak begins before all others, since an agent renews an Event early only while it has no new one to post.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{agent, pods, prometheus, timing::PATIENCE};
use crate::{
    cluster::{NODE_IP, kubectl},
    shell::eventually,
};

/// A pod that keeps the socket of each refused connection. No leak is found sooner.
pub fn quick_leak(name: &str) -> Value {
    pods::pod(name, &pods::fetcher(NODE_IP, 1, Duration::from_millis(100), "keep"))
}

/// The Events about leaks that this field selector picks in a namespace.
pub fn about_leaks(namespace: &str, selector: &str) -> Result<Vec<Value>> {
    let events = kubectl(&format!(
        "--namespace {namespace} get events --field-selector reason=ConnectionLeak,{selector} --output json"
    ))?;
    Ok(serde_json::from_value(serde_json::from_str::<Value>(&events)?["items"].take())?)
}

pub fn a_lasting_leak_begins() -> Result<()> {
    pods::start(&quick_leak("lasting"))
}

pub fn the_event_of_a_lasting_leak_is_renewed_and_points_to_its_report() -> Result<()> {
    let event = eventually(PATIENCE, || {
        let events = about_leaks("default", "involvedObject.name=lasting")?;
        let [event] = events.try_into().ok().context("not one Event")?;
        ensure!(event["count"].as_u64() > Some(1), "not renewed: {event}");
        Ok(event)
    })?;
    let command = event["message"].as_str().and_then(|message| message.rsplit_once("kubectl "));
    let report = kubectl(command.with_context(|| format!("no command in {event}"))?.1)?;
    ensure!(report.contains("kind: LeakReport") && report.contains("pod: lasting"), "it leads to:\n{report}");
    Ok(())
}

pub fn a_bad_annotation_mutes_nothing_and_gets_an_event() -> Result<()> {
    kubectl("annotate pod lasting kleak.dev/ignore=kind=dead_fd,ns=default")?;
    agent::await_output("describe pod lasting", &["InvalidAnnotation", "unknown field `ns`"])?;
    prometheus::await_true(r#"kleak_finding{pod="lasting", kind="dead_fd"} == 1"#)?;
    pods::delete("lasting")
}
