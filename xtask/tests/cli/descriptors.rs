//! Descriptors other than TCP sockets in `scan`, `top` and `explain`.

use std::{thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use xtask::{
    lab::{Lab, process},
    shell::{PATIENCE, eventually},
    workload::{Descriptor, Puppet},
};

use crate::{
    scene::{QUICK, in_order, run},
    terminal::Terminal,
};

const POD: &str = "shop/indexer-0";
const STATSD: &str = "127.0.0.1:8125";
/// How a table shows what [`indexer`] holds.
const BY_TYPE: [&str; 3] = ["indexer", "137 eventfd", "59 udp"];

/// A process with no TCP socket, and with a limit of 1,000.
fn indexer(lab: &Lab) -> Result<Puppet> {
    let mut app = lab.pod(POD)?.puppet("indexer")?;
    app.limit(1000)?;
    app.open("all", &Descriptor::Eventfd, 137)?;
    app.open("all", &Descriptor::Udp(None), 59)?;
    Ok(app)
}

#[test]
fn scan_and_explain_show_descriptors_by_type() -> Result<()> {
    let lab = Lab::new()?;
    let app = indexer(&lab)?;
    let agent = lab.agent(&QUICK)?;
    agent.fresh_metrics()?;
    for command in [&["scan"][..], &["explain", POD], &["explain", "--pid", &app.pid().to_string()]] {
        in_order(&run(&mut lab.kleak(command)?)?.quiet_success(), &BY_TYPE)?;
        let processes = &lab.json(command)?["processes"];
        assert_eq!(processes[0]["types"], json!(process::descriptor_types(app.pid())?), "{processes}");
    }
    Ok(())
}

#[test]
fn top_shows_descriptors_by_type() -> Result<()> {
    let lab = Lab::new()?;
    let _app = indexer(&lab)?;
    let _agent = lab.agent(&QUICK)?;
    Terminal::open(&lab, 160, 50, "$KLEAK top")?.shows(&BY_TYPE).map(drop)
}

#[test]
fn a_leak_of_udp_sockets_is_explained_with_its_type_target_causes_and_next_step() -> Result<()> {
    let lab = Lab::new()?;
    let _agent = lab.agent(&QUICK)?;
    let mut app = lab.pod(POD)?.puppet("indexer")?;
    let socket = Descriptor::Udp(Some(STATSD.parse()?));
    let finding = eventually(PATIENCE, || {
        for _ in 0..10 {
            app.open("leaked", &socket, 3)?;
            sleep(Duration::from_millis(100));
        }
        let finding = lab.json(&["findings"])?["findings"][0].clone();
        ensure!(finding["evidence"]["targets"][0]["target"] == STATSD, "not named yet: {finding}");
        Ok(finding)
    })?;
    assert_eq!(
        json!([finding["kind"], finding["class"], finding["direction"], finding["destination"]]),
        json!(["descriptors", "leak", "", ""])
    );
    assert_eq!(json!([finding["evidence"]["type"], finding["pids"]]), json!(["udp", [app.pid()]]));

    let text = run(&mut lab.kleak(&["explain", POD])?)?.quiet_success();
    in_order(&text, &["1 leak", "LEAK descriptors", "UDP", STATSD, "Causes", "Next step"])
}
