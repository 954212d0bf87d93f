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
fn verdicts(report: &Value) -> Vec<String> {
    let findings = report["findings"].as_array().into_iter().flatten();
    let words = |finding: &Value| {
        ["pod", "kind", "destination"].map(|key| finding[key].as_str().unwrap_or("?")).join(" ")
    };
    let mut verdicts: Vec<_> = findings.map(words).collect();
    verdicts.sort();
    verdicts
}

#[test]
fn an_agent_killed_in_the_middle_of_a_leak_reports_it_again_on_its_first_census() -> Result<()> {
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
        let found = verdicts(&lab.json(&["findings"])?);
        ensure!(found == expected, "{found:?}");
        Ok(())
    })?;

    agent.process.end(Signal::KILL)?;
    let _agent = lab.agent(&flags)?;
    let report = lab.json(&["findings"])?;
    assert_eq!(verdicts(&report), expected);
    // Only the first census gives such a finding, however late this question came.
    let mut findings = report["findings"].as_array().into_iter().flatten();
    assert!(findings.any(|finding| finding["evidence"]["one_look"] == true), "{report}");
    assert_eq!(verdicts(&lab.json(&["scan", "--window", "4s"])?), expected);
    cast.check()
}
