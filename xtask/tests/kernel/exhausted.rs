//! Processes that have run out of descriptors or of ports, seen with only `CAP_BPF` and `CAP_PERFMON`.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::{
    lab::{Agent, Lab, Network, process},
    shell::{PATIENCE, Run, eventually},
    workload::{Action, Descriptor, Puppet, Step},
};

use crate::{
    privileges::LEAST,
    scene::{Pair, QUICK},
};

const DATABASE: &str = "127.0.0.1:5432";

fn scan(lab: &Lab) -> Result<Value> {
    Ok(serde_json::from_str(&lab.kleak_with(LEAST)?.args(["scan", "--output", "json"]).read()?)?)
}

fn agent(lab: &Lab) -> Result<Agent> {
    Agent::start(lab.kleak_with(LEAST)?.arg("agent").args(QUICK), lab.folder())
}

/// The only finding in a namespace, which must be of the kind `exhausted`.
fn exhausted<'a>(report: &'a Value, namespace: &str) -> Result<&'a Value> {
    let all = report["findings"].as_array().context("no list of findings")?;
    let found: Vec<_> = all.iter().filter(|finding| finding["namespace"] == namespace).collect();
    ensure!(
        matches!(found[..], [it] if it["kind"] == "exhausted" && it["class"] == "symptom"),
        "{namespace} is not just exhausted: {}",
        report["findings"]
    );
    Ok(found[0])
}

/// A process of `NAMESPACE/app` that holds these, and can open no more.
fn at_its_limit(lab: &Lab, namespace: &str, held: &[(Descriptor, usize)]) -> Result<Puppet> {
    let mut app = lab.pod(&format!("{namespace}/app"))?.puppet("app")?;
    held.iter().try_for_each(|(descriptor, count)| app.open("all", descriptor, *count))?;
    app.limit(process::descriptors(app.pid())?.try_into()?)?;
    ensure!(app.open("all", &Descriptor::Eventfd, 1).is_err(), "it is not at its limit");
    Ok(app)
}

fn folder(lab: &Lab, name: &str) -> Result<PathBuf> {
    let folder = lab.folder().canonicalize()?.join(name);
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

fn file(path: &Path) -> Result<Descriptor> {
    fs::write(path, "")?;
    Ok(Descriptor::Existing(path.into()))
}

#[test]
fn a_process_at_its_limit_is_exhausted_and_one_with_room_is_not() -> Result<()> {
    let lab = Lab::new()?;
    let held = [(Descriptor::Eventfd, 100), (Descriptor::Pipe, 60), (Descriptor::Udp(None), 30)];
    let (full, roomy) = (at_its_limit(&lab, "full", &held)?, at_its_limit(&lab, "roomy", &held)?);
    roomy.limit(400)?;

    let scan = scan(&lab)?;
    assert_eq!(scan["findings"].as_array().map(Vec::len), Some(1), "{}", scan["findings"]);
    let finding = exhausted(&scan, "full")?;
    assert_eq!(json!([finding["process"], finding["pids"]]), json!(["app", [full.pid()]]));
    let (evidence, limit) = (&finding["evidence"], process::descriptors(full.pid())?);
    assert_eq!(
        json!([evidence["resource"], evidence["used"], evidence["limit"], evidence["types"]]),
        json!(["fds", limit, limit, process::descriptor_types(full.pid())?])
    );
    Ok(())
}

#[test]
fn what_fills_a_process_is_named_by_path_folder_server_or_peer_largest_first() -> Result<()> {
    let lab = Lab::new()?;
    let (settings, segments) =
        (folder(&lab, "etc/app")?.join("settings.yaml"), folder(&lab, "data/segments")?);
    let socket = folder(&lab, "run")?.join("daemon.sock");
    let mut daemon = lab.pod("system/daemon-0")?.puppet("daemon")?;
    daemon.take(&Step::ListenUnix { path: socket.clone() })?;
    let held = [
        (Descriptor::Udp(Some("127.0.0.1:8125".parse()?)), 40),
        (file(&settings)?, 70),
        (Descriptor::UnixTo(socket.clone()), 50),
        (Descriptor::NewFile(segments.clone()), 60),
    ];
    let _mixed = at_its_limit(&lab, "mixed", &held)?;
    daemon.take(&Step::Accept { set: "all".into(), count: 50 })?;
    let _ipv6 = at_its_limit(&lab, "ipv6", &[(Descriptor::Udp(Some("[::1]:53".parse()?)), 200)])?;

    let scan = scan(&lab)?;
    let targets = &exhausted(&scan, "mixed")?["evidence"]["targets"];
    let largest: Vec<_> =
        (0..4).map(|rank| json!([targets[rank]["target"], targets[rank]["count"]])).collect();
    let wanted = [
        json!([settings, 70]),
        json!([format!("{}/", segments.display()), 60]),
        json!([socket, 50]),
        json!(["127.0.0.1:8125", 40]),
    ];
    assert_eq!(largest, wanted, "{targets}");
    assert_eq!(json!([targets[2]["pod"], targets[2]["process"]]), json!(["daemon-0", "daemon"]), "{targets}");
    assert_eq!(
        exhausted(&scan, "ipv6")?["evidence"]["targets"][0],
        json!({"type": "udp", "target": "[::1]:53", "count": 200})
    );
    Ok(())
}

#[test]
fn a_path_with_control_characters_stays_plain_text_and_out_of_the_metrics() -> Result<()> {
    let lab = Lab::new()?;
    let agent = agent(&lab)?;
    let path = folder(&lab, "uploads")?.join(OsStr::from_bytes(b"invoice\n\x1b[2J\"\xff\r\x07.pdf"));
    let _app = at_its_limit(&lab, "odd", &[(file(&path)?, 200)])?;
    let is_plain = |text: &str| text.chars().all(|character| character == '\n' || !character.is_control());

    let target = eventually(PATIENCE, || {
        let findings = lab.json(&["findings"])?;
        let target = &exhausted(&findings, "odd")?["evidence"]["targets"][0]["target"];
        target.as_str().map(str::to_owned).context("no target")
    })?;
    assert!(target.contains("/uploads/invoice") && target.contains(".pdf"), "{target:?}");
    let explained = lab.kleak(&["explain", "odd/app"])?.read()?;
    assert!(explained.contains("/uploads/invoice\\n"), "{explained}");
    for text in [explained, lab.kleak(&["scan"])?.read()?, lab.kleak(&["findings"])?.read()?, agent.log()?] {
        assert!(is_plain(&text) && !text.contains("invoice\n"), "{text:?}");
    }
    let metrics = agent.get("/metrics")?.1;
    assert!(metrics.contains(r#"kind="exhausted""#), "{metrics}");
    assert!(!metrics.contains("uploads") && !metrics.contains("invoice"), "{metrics}");
    Ok(())
}

/// A client and its database on a network that has this many ports, and reuses none in `TIME_WAIT`.
fn with_ports(lab: &Lab, namespace: &str, ports: u16) -> Result<Pair> {
    let network = Network::new()?;
    network.set("ipv4/ip_local_port_range", &format!("40000 {}", 40_000 + ports - 1))?;
    network.set("ipv4/tcp_tw_reuse", "0")?;
    Pair::on(lab, &network, namespace, DATABASE)
}

/// Who has run out of what, to where, and how many there were.
fn brief(finding: &Value) -> Value {
    let evidence = &finding["evidence"];
    json!([finding["pod"], evidence["resource"], finding["destination"], evidence["limit"]])
}

#[test]
fn nine_tenths_of_a_networks_own_ports_to_one_destination_are_exhausted() -> Result<()> {
    let lab = Lab::new()?;
    let mut pairs = Vec::new();
    for (namespace, ports, count) in
        [("near", 100, 90), ("full", 120, 120), ("below", 100, 89), ("wide", 1000, 120)]
    {
        let mut pair = with_ports(&lab, namespace, ports)?;
        pair.connect("all", count)?;
        pairs.push(pair);
    }
    // Each destination has the whole range to itself.
    let mut spread = with_ports(&lab, "spread", 100)?;
    spread.connect("all", 60)?;
    spread.to = spread.server.listen("127.0.0.2:5432")?;
    spread.connect("all", 60)?;

    let scan = scan(&lab)?;
    for (namespace, used, limit) in [("near", 90, 100), ("full", 120, 120)] {
        let finding = exhausted(&scan, namespace)?;
        assert_eq!(brief(finding), json!(["client", "ports", DATABASE, limit]));
        assert_eq!(finding["evidence"]["used"], used);
    }
    assert_eq!(scan["findings"].as_array().map(Vec::len), Some(2), "{}", scan["findings"]);
    Ok(())
}

#[test]
fn connects_that_fail_because_time_wait_holds_every_port_are_exhausted() -> Result<()> {
    let lab = Lab::new()?;
    let agent = agent(&lab)?;
    let mut pair = with_ports(&lab, "batch", 100)?;
    // Ten at a time, so that the sockets that it holds never come near the range.
    for _ in 0..10 {
        pair.connect("job", 10)?;
        pair.client.close("job")?;
        pair.server.each("job", &[Action::AwaitInput])?;
        pair.server.close("job")?;
    }
    let finding = eventually(PATIENCE, || {
        let failures =
            pair.client.take(&Step::Connect { set: "job".into(), to: pair.to, count: 5, wait: true })?;
        pair.client.close("job")?;
        ensure!(failures == 5, "a port was free");
        let metrics = agent.fresh_metrics()?;
        let labels = [("pod", "client"), ("kind", "exhausted"), ("resource", "ports")];
        let left: Vec<_> =
            metrics.select("kleak_finding_exhaustion_seconds", &labels).map(|it| it.value).collect();
        ensure!(left == [0.0], "seconds left: {left:?}");
        exhausted(&lab.json(&["findings"])?, "batch").cloned()
    })?;
    assert_eq!(brief(&finding), json!(["client", "ports", DATABASE, 100]));
    Ok(())
}
