//! The chart checks `agent.ignore` in templates of its own. It must take and refuse what the agent does.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::template;
use crate::{
    build,
    shell::{Run, root},
};

const GOOD: &[&str] = &[
    "namespace=shop,pod=web-*,kind=dead_fd",
    " namespace = shop , Kind = Dead-FD, ",
    "pod==\"web-?\"; container='app'\nprocess=java",
    "kind={close_wait, dead_fd},class=leak,direction=out*",
    "kind=[!a-c]*",
    "pod={web,db-{0,1}}",
    "pod=web-[0-9]",
    "process=web-[[:digit:]]",
    "namespace=,unit=kubelet.service",
    "process=Web Content",
    r"process=\[worker\]",
    "process=a[]]",
    "process=(sd-pam)",
    "destination=[fd00::1]:443",
    "destination=[fd00::*]:*",
    "destination=shop/db:5432",
    "destination=:8080",
    "destination={apiserver,kubelet},workload=web.v2",
    "namespace={Shop,shop}",
    "process={kube-controller-manager,etcd}",
    "process=kube-controller*",
    "process=überwachungsdienst",
    "process=a b=c",
];

/// With how the cause begins.
const BAD: &[(&str, &str)] = &[
    (" ; ", "it is empty"),
    (",", "the selector is empty"),
    ("kube-system", "`kube-system` is not FIELD=GLOB"),
    ("pod=a;b", "`b` is not FIELD=GLOB"),
    ("pod=a,b", "`b` is not FIELD=GLOB"),
    ("ns=shop", "unknown field `ns`"),
    ("pod!=web", "unknown field `pod!`"),
    ("kind=leak", "no kind is called `leak`"),
    ("kind={leak,z*}", "no kind is called `{leak,z*}`"),
    ("direction=up", "no direction is called `up`"),
    ("class=bug", "no class is called `bug`"),
    ("pod=a,pod=b", "`pod` is given twice"),
    ("pod=web-[", "`web-[` is not a glob"),
    ("pod=web-[9-0]", "`web-[9-0]` is not a glob"),
    ("pod={a,b", "`{a,b` is not a glob"),
    ("pod=a}", "`a}` is not a glob"),
    ("namespace=shop kind=churn", "a comma is missing before `kind`"),
    ("kind=churn  Pod = web", "a comma is missing before `Pod`"),
    ("namespace=Shop", "`namespace=Shop` can match nothing"),
    ("pod=web-[[:digit:]]", "`pod=web-[[:digit:]]` can match nothing"),
    ("container=a.b", "`container=a.b` can match nothing"),
    ("pod=shop/web-*", "`pod=shop/web-*` can match nothing"),
    ("workload={a_b,{C,d e}}", "`workload={a_b,{C,d e}}` can match nothing"),
    ("process=kube-controller-*", "`process=kube-controller-*` can match nothing"),
    ("destination=db", "`destination=db` can match nothing"),
    ("destination=db:99999", "`destination=db:99999` can match nothing"),
    ("destination=Shop/*", "`destination=Shop/*` can match nothing"),
    ("kind=churn,class=leak", "it can match nothing"),
    ("kind=doubling,class=leak,direction=inbound", "it can match nothing"),
    (r"pod=a\", r"`a\` is not a glob"),
];

pub fn check() -> Result<()> {
    for selector in GOOD {
        agent(selector).with_context(|| format!("the agent refuses {selector:?}"))?;
    }
    template(&json!({"agent": {"ignore": GOOD}}))?;

    for (selector, cause) in BAD {
        let [by_agent, by_chart] = [agent(selector), template(&json!({"agent": {"ignore": [selector]}}))];
        let (Err(by_agent), Err(by_chart)) = (&by_agent, &by_chart) else {
            bail!("{selector:?} is taken by the {}", if by_agent.is_ok() { "agent" } else { "chart" });
        };
        let [by_agent, by_chart] = [by_agent, by_chart].map(ToString::to_string);
        // The rest of the line lists the fields or the kinds, so a new one cannot be missing from the chart.
        let said = by_chart.find(cause).and_then(|start| by_chart[start..].lines().next());
        ensure!(
            said.is_some_and(|said| by_agent.contains(said)) && by_chart.contains("agent.ignore: "),
            "for {selector:?}, both should say \"{cause}\" and go on alike:\n{by_agent}\n{by_chart}"
        );
    }
    every_kind_has_the_same_classes()
}

/// The chart has its own list of the kinds that are leaks.
fn every_kind_has_the_same_classes() -> Result<()> {
    let refusal = agent("kind=none").err().context("the agent takes any kind")?.to_string();
    let kinds = refusal.split_once("there are ").and_then(|(_, rest)| rest.lines().next());
    let kinds = kinds.with_context(|| format!("no kinds in {refusal}"))?.split(", ");
    let pairs = kinds.flat_map(|kind| ["leak", "symptom"].map(|class| format!("kind={kind},class={class}")));
    let (good, bad): (Vec<_>, Vec<_>) = pairs.partition(|selector| agent(selector).is_ok());
    template(&json!({"agent": {"ignore": good}}))?;
    for selector in bad {
        ensure!(template(&json!({"agent": {"ignore": [selector]}})).is_err(), "the chart takes {selector:?}");
    }
    Ok(())
}

/// `replay` reads selectors as `agent` does, and needs no privileges.
fn agent(selector: &str) -> Result<String> {
    Command::new(build::under_test()?)
        .arg("replay")
        .arg(root().join("kleak-agent/src/recording/version-5.kleak"))
        .env("KLEAK_IGNORE", selector)
        .read()
}
