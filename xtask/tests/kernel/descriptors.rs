//! The census of descriptors, beside what `/proc` says.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use xtask::{
    lab::{Agent, Lab, process},
    shell::{PATIENCE, eventually},
    workload::{Action, Descriptor::*, Puppet, Step},
};

use crate::{
    counting::counting,
    scene::{FAMILIES, QUICK, expect},
};

type Types = BTreeMap<String, u64>;

/// What [`open_every_type`] adds. No two counts are alike, so that two types cannot be swapped unseen.
const EVERY_TYPE: [(&str, u64); 14] = [
    ("tcp", 22),
    ("listener", 3),
    ("udp", 9),
    ("unix", 16),
    ("netlink", 4),
    ("socket", 5),
    ("pipe", 11),
    ("eventfd", 6),
    ("epoll", 7),
    ("inotify", 2),
    ("timerfd", 8),
    ("file", 19),
    ("deleted", 12),
    ("other", 10),
];

fn open_every_type(app: &mut Puppet, folder: &Path) -> Result<()> {
    for address in [FAMILIES[1], FAMILIES[2], FAMILIES[0]] {
        app.listen(address)?;
    }
    // Four connections, with two ends each and two descriptors for each end.
    app.connect_to_self(Some("all"), 4, 1)?;
    app.each("all", &[Action::Duplicate(1)])?;
    app.take(&Step::Unconnected { count: 6 })?;
    let (server, misleading) = (folder.join("server.sock"), folder.join("report (deleted)"));
    app.take(&Step::ListenUnix { path: server.clone() })?;
    fs::write(&misleading, "")?;
    let others = [
        (Udp(None), 2),
        (Udp(Some("127.0.0.1:53".parse()?)), 3),
        (Udp(Some("[::1]:53".parse()?)), 4),
        (UnixTo(server), 4),
        (UnixPair, 5),
        (UnixDatagram, 6),
        (Netlink, 4),
        (Raw, 2),
        (Packet, 3),
        (Pipe, 7),
        (Fifo(folder.into()), 4),
        (Eventfd, 6),
        (Epoll, 7),
        (Inotify, 2),
        (Timerfd, 8),
        (NewFile(folder.into()), 7),
        (Existing(misleading.into()), 5),
        (Existing(folder.into()), 4),
        (Existing("/dev/null".into()), 2),
        (Existing("/proc/self/status".into()), 1),
        (Unlinked(folder.into()), 3),
        (Unnamed(folder.into()), 4),
        (Memfd, 5),
        (Signalfd, 2),
        (Pidfd, 3),
        (Existing("/proc/self/ns/net".into()), 5),
    ];
    others.iter().try_for_each(|(descriptor, count)| app.open("others", descriptor, *count))
}

/// Waits until `kleak_descriptors` of the process name `app` is the sum of what `/proc` says of `pids`.
fn expect_types(agent: &Agent, pids: &[u32]) -> Result<()> {
    let labels = [("namespace", "shop"), ("pod", "cart"), ("container", "app"), ("process", "app")];
    eventually(PATIENCE, || {
        let mut types = Types::new();
        for &pid in pids {
            for (name, count) in process::descriptor_types(pid)? {
                *types.entry(name).or_default() += count;
            }
        }
        let wanted =
            types.iter().map(|(name, count)| format!("{name}={count}")).collect::<Vec<_>>().join(" ");
        let found = agent.fresh_metrics()?.by("kleak_descriptors", &labels, "type");
        ensure!(found == wanted, "\n   found: {found}\n  wanted: {wanted}");
        Ok(())
    })
}

#[test]
fn each_type_is_counted_exactly_while_it_is_open() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let mut app = lab.pod("shop/cart")?.puppet("app")?;
    let mut wanted = process::descriptor_types(app.pid())?;
    open_every_type(&mut app, lab.folder())?;
    for (name, count) in EVERY_TYPE {
        *wanted.entry(name.into()).or_default() += count;
    }
    assert_eq!(process::descriptor_types(app.pid())?, wanted, "the test misreads /proc");
    expect_types(&agent, &[app.pid()])?;

    app.close("others")?;
    app.close("listeners")?;
    expect_types(&agent, &[app.pid()])
}

#[test]
fn one_look_lists_each_process_with_its_types_and_its_limit() -> Result<()> {
    let lab = Lab::new()?;
    let pod = lab.pod("shop/cart")?;
    let (mut app, without_sockets) = (pod.puppet("app")?, pod.puppet("idle")?);
    let _out_of_scope = lab.outside(pod.network())?.puppet("other")?;
    open_every_type(&mut app, lab.folder())?;
    app.limit(512)?;
    without_sockets.limit(64)?;

    let scan = lab.json(&["scan"])?;
    let mut found = scan["processes"].as_array().cloned().unwrap_or_default();
    found.sort_by_key(|process| process["process"].to_string());
    let entry = |name: &str, pid: u32, limit: u32| -> Result<Value> {
        Ok(json!({
            "namespace": "shop", "pod": "cart", "container": "app", "unit": "", "process": name, "pid": pid,
            "descriptors": process::descriptors(pid)?, "descriptor_limit": limit,
            "types": process::descriptor_types(pid)?,
        }))
    };
    assert_eq!(found, [entry("app", app.pid(), 512)?, entry("idle", without_sockets.pid(), 64)?]);
    Ok(())
}

#[test]
fn an_inherited_descriptor_counts_in_every_process_that_holds_it() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let mut app = lab.pod("shop/cart")?.puppet("app")?;
    open_every_type(&mut app, lab.folder())?;
    let child = app.take(&Step::Fork { name: "app".into(), pid: None })?;
    expect_types(&agent, &[app.pid(), child.try_into()?])?;
    app.take(&Step::Reap { pid: child })?;
    expect_types(&agent, &[app.pid()])
}

#[test]
fn a_file_that_is_removed_while_open_becomes_deleted() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let mut app = lab.pod("shop/cart")?.puppet("app")?;
    let log = lab.folder().join("app.log");
    fs::write(&log, "")?;
    app.open("log", &Existing(log.clone().into()), 3)?;
    expect_types(&agent, &[app.pid()])?;
    fs::remove_file(log)?;
    expect_types(&agent, &[app.pid()])
}

#[test]
fn the_usage_ratio_is_that_of_the_process_nearest_to_its_own_soft_limit() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let pod = lab.pod("shop/cart")?;
    let (mut large, mut small, mut other) = (pod.puppet("app")?, pod.puppet("app")?, pod.puppet("other")?);
    for (puppet, held, limit) in [(&mut large, 250, 1000), (&mut small, 50, 100), (&mut other, 75, 100)] {
        puppet.open("all", &Eventfd, held - process::descriptors(puppet.pid())?)?;
        puppet.limit(limit)?;
    }
    let ratios = || -> Result<String> {
        Ok(agent.fresh_metrics()?.by("kleak_descriptor_usage_ratio", &[("pod", "cart")], "process"))
    };
    assert_eq!(ratios()?, "app=0.5 other=0.75");
    small.limit(500)?;
    assert_eq!(ratios()?, "app=0.25 other=0.75");
    Ok(())
}

#[test]
fn tcp_sockets_that_never_connected_or_failed_at_once_are_dead_with_no_destination() -> Result<()> {
    counting(|lab| {
        let mut app = lab.pod("shop/cart")?.puppet("app")?;
        let mut open = || -> Result<()> {
            app.take(&Step::Unconnected { count: 4 })?;
            // The pod's network has only loopback, so these fail for want of a route and send nothing.
            for (to, wait) in [("192.0.2.1:80", true), ("192.0.2.1:80", false), ("[2001:db8::1]:80", true)] {
                app.take(&Step::Connect { set: "unreachable".into(), to: to.parse()?, count: 2, wait })?;
            }
            Ok(())
        };
        open()?;
        let agent = lab.agent(&QUICK)?;
        open()?;
        expect(&agent, &[("direction", "outbound"), ("destination", "unknown")], "held dead=20")?;
        expect(&agent, &[], "held dead=20")?;
        app.close("unreachable")?;
        expect(&agent, &[], "held dead=8")
    })
}
