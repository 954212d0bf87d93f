//! An agent without history.

use std::{thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use serde_json::Value;
use xtask::{
    demo::incidents,
    lab::{Cast, Lab, Pair},
    shell::{PATIENCE, eventually},
    workload::play::Act::{Abort, Wait},
};

use crate::row::SERVER;

/// `POD KIND DESTINATION` for each finding, sorted.
fn brief_findings(report: &Value) -> Vec<String> {
    let findings = report["findings"].as_array().into_iter().flatten();
    let words = |finding: &Value| {
        ["pod", "kind", "destination"].map(|key| finding[key].as_str().unwrap_or("?")).join(" ")
    };
    let mut lines: Vec<_> = findings.map(words).collect();
    lines.sort();
    lines
}

#[test]
fn an_agent_killed_in_the_middle_of_a_leak_reports_it_again_once_it_has_seen_it_grow() -> Result<()> {
    let expected = ["dead dead_fd 127.0.0.1:8080", "leaky abandoned kubelet"];
    let flags = ["--window", "4s"];
    let lab = Lab::new()?;
    let mut agent = lab.agent(&flags)?;
    let mut cast = Cast::default();
    let dead = Pair::serving(SERVER, &[Wait(0.1), Abort]).calls(0.0..1.0, 150, &[]);
    cast.add(&lab, &incidents::kubelet_connections_kept(0.0..60.0, 2400), ("shop/leaky", "app"), None)?;
    cast.add(&lab, &incidents::kubelet_pool(500), ("shop/pool", "app"), None)?;
    cast.add(&lab, &dead, ("shop/dead", "app"), None)?;
    let clock = cast.begin()?;
    sleep(Duration::from_secs_f64(8.0 - clock()));
    eventually(PATIENCE, || {
        let found = brief_findings(&lab.json(&["findings"])?);
        ensure!(found == expected, "{found:?}");
        Ok(())
    })?;

    agent.process.end(Signal::KILL)?;
    let _agent = lab.agent(&flags)?;
    // Whether or not it has seen the growth by now, it has said something of the leak from its first census on.
    let report = lab.json(&["findings", "--all"])?;
    let mut said =
        ["findings", "notes"].into_iter().flat_map(|list| report[list].as_array().into_iter().flatten());
    assert!(said.any(|it| it["pod"] == "leaky"), "{report}");
    let found = eventually(PATIENCE, || {
        let report = lab.json(&["findings"])?;
        ensure!(brief_findings(&report) == expected, "{report}");
        Ok(report)
    })?;
    assert!(
        found["findings"].as_array().into_iter().flatten().all(|it| it["evidence"]["one_look"].is_null()),
        "{found}"
    );

    let scanned = lab.json(&["scan", "--window", "4s"])?;
    assert_eq!(brief_findings(&scanned), expected);
    assert!(
        scanned["findings"].as_array().into_iter().flatten().all(|it| it["evidence"]["one_look"] == true),
        "{scanned}"
    );
    cast.check()
}
