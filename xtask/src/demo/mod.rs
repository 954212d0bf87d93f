//! `cargo xtask demo`: three incidents beside their healthy twins, and what kleak makes of them.

pub mod incidents;

use std::{thread::sleep, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    build,
    lab::{Cast, Lab},
    shell::Run,
};

/// The real incidents take hours, and the default window of ten minutes suits that.
const WINDOW: &str = "8s";
/// The findings are shown after this many seconds, and the workloads go on for a while longer.
const SHOW_AT: f64 = 33.0;
const END: f64 = 60.0;

/// Plays the demo, as root.
pub fn run() -> Result<()> {
    let lab = Lab::with(build::become_root(build::under_test()?)?)?;
    let _agent = lab.agent(&["--window", WINDOW, "--apiserver", incidents::API_SERVER])?;
    let pods = [
        (
            "broken/informer",
            "node",
            "opens two watches for each one that ends",
            incidents::informer(4.0, 10, 2),
        ),
        ("healthy/informer", "node", "replaces each watch that ends", incidents::informer(4.0, 15, 1)),
        (
            "broken/exec-loop",
            "operator",
            "writes on after the peer's FIN: a reset and a broken pipe",
            incidents::exec_loop_that_writes_on(0.0..END, 180),
        ),
        (
            "healthy/exec-loop",
            "operator",
            "says a TLS goodbye after the peer's FIN: ten times the resets",
            incidents::exec_loop_that_says_goodbye(0.0..END, 1800),
        ),
        (
            "broken/apiserver",
            "kube-apiserver",
            "keeps a kubelet connection after each failed exec",
            incidents::kubelet_connections_kept(0.0..END, 300),
        ),
        (
            "healthy/apiserver",
            "kube-apiserver",
            "holds a pool of 400 idle connections",
            incidents::kubelet_pool(400),
        ),
    ];

    println!(
        "Six sandbox pods on real sockets, for {SHOW_AT} seconds, under `kleak agent --window {WINDOW}`:\n"
    );
    let mut cast = Cast::default();
    for (pod, process, story, pair) in &pods {
        println!("  {pod:18} {story}");
        cast.add(&lab, pair, (pod, process), None)?;
    }
    let clock = cast.begin()?;
    sleep(Duration::from_secs_f64(SHOW_AT - clock()));
    cast.check()?;

    let report = lab.json(&["findings"])?;
    for command in [&["findings"][..], &["explain", "broken/informer"]] {
        println!("\n$ kleak {}", command.join(" "));
        lab.kleak(command)?.run()?;
    }
    let namespaces: Vec<_> =
        report["findings"].as_array().into_iter().flatten().map(|one| &one["namespace"]).collect();
    ensure!(namespaces == ["broken"; 3], "kleak should have reported the three broken pods, and only those");
    Ok(())
}
