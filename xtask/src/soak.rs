//! `cargo xtask soak`: pods, processes and connections come and go around one slow leak.
//!
//! The agent, with goroutines, stacks, state and a recording on, has to stay flat, find the leak, and find nothing else.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::{
    build,
    go::{Build, NEWEST},
    lab::{Agent, Lab, Pod, Program, process},
    workload::{Puppet, Step},
};

/// The run lasts this many windows, so that history, series and names all go through several lifetimes.
const WINDOWS: u32 = 60;
/// Far below the 30 per window that count as fast.
const LEAKED_PER_WINDOW: u32 = 4;
const TICK: Duration = Duration::from_millis(500);
/// Pods alive at once. One is replaced on every other tick.
const PODS: usize = 12;
/// How far the last quarter's highest value may lie above the second quarter's. The first is warm-up.
const FLAT: f64 = 1.1;

const GAUGES: [&str; 7] =
    ["RSS MiB", "kernel MiB", "descriptors", "sockets map", "counters map", "cgroups map", "series"];

/// Runs for `duration`, and prints each gauge's highest value in each quarter.
pub fn run(duration: Duration) -> Result<()> {
    ensure!(
        duration >= Duration::from_mins(8),
        "a soak needs 8 minutes, for its window of a sixtieth to be long enough"
    );
    let kleak = build::become_root(build::measured()?)?;
    let lab = Lab::with(kleak)?;
    let window = duration / WINDOWS;
    let mut command =
        lab.kleak(&["agent", "--goroutines", "--stacks", &format!("--window={}ms", window.as_millis())])?;
    command
        .arg("--state")
        .arg(lab.folder().join("state"))
        .arg("--record")
        .arg(lab.folder().join("recording"));
    let mut go = lab.pod("soak/go")?.command(Build::new("parked", NEWEST).path()?)?;
    let _go = Program::start(go.arg("0"))?;
    let agent = Agent::start(&mut command, lab.folder())?;
    let mut node = Node::new(&lab)?;

    let mut highest = [[0.0_f64; GAUGES.len()]; 4];
    let mut found = None;
    let began = Instant::now();
    for tick in (1..).take_while(|_| began.elapsed() < duration) {
        node.churn(tick)?;
        if began.elapsed() > window * node.leaked / LEAKED_PER_WINDOW {
            node.leak()?;
        }
        if tick % 4 == 0 {
            let quarter = (1..4).filter(|quarter| began.elapsed() > duration * *quarter / 4).count();
            let (gauges, leak_is_open) = read(&agent)?;
            highest[quarter].iter_mut().zip(gauges).for_each(|(highest, now)| *highest = highest.max(now));
            found = found.or(leak_is_open.then(|| (began.elapsed(), node.leaked)));
        }
        std::thread::sleep((TICK * tick).saturating_sub(began.elapsed()));
    }

    println!(
        "{} pods, {} short-lived processes, {} connections; window {window:?}",
        node.pods_made, node.processes, node.connections
    );
    println!("{:<14}highest in each quarter", "");
    let mut rising = Vec::new();
    for (index, name) in GAUGES.iter().enumerate() {
        let quarters = highest.map(|quarter| quarter[index]);
        println!("{name:<14}{}", quarters.map(|value| format!("{value:>9.1}")).concat());
        // The leak itself adds a record for each of its sockets, and a scrape in progress a descriptor.
        let allowed = if *name == "sockets map" { f64::from(node.leaked) } else { 2.0 };
        if quarters[3] > quarters[1] * FLAT + allowed {
            rising.push(name);
        }
    }
    let findings = lab.json(&["findings", "--all"])?;
    let findings: Vec<_> = findings["findings"].as_array().into_iter().flatten().collect();
    for finding in &findings {
        println!("{} {}: {}", finding["pod"], finding["kind"], finding["summary"]);
    }
    if let Some((after, leaked)) = found {
        println!("the leak was found after {} s, at {leaked} sockets", after.as_secs());
    }
    ensure!(rising.is_empty(), "these did not stay flat: {rising:?}");
    ensure!(
        matches!(findings[..], [only] if only["pod"] == "leaker" && only["kind"] == "abandoned" && only["cleared"].is_null()),
        "the leak should be the one finding, and still open"
    );
    Ok(())
}

/// The [`GAUGES`], and whether the leak has a finding.
fn read(agent: &Agent) -> Result<([f64; GAUGES.len()], bool)> {
    let (pid, metrics) = (agent.process.pid(), agent.metrics()?);
    let entries = |map| metrics.sum("kleak_map_entries", &[("map", map)]);
    let gauges = [
        process::memory(pid, "VmRSS")?,
        process::kernel_memory(pid)?,
        process::descriptors(pid)? as f64,
        entries("sockets"),
        entries("counters"),
        entries("cgroups"),
        metrics.0.len() as f64,
    ];
    Ok((gauges, metrics.count("kleak_finding", &[("pod", "leaker")]) > 0))
}

struct Node<'a> {
    lab: &'a Lab,
    random: fastrand::Rng,
    pods: Vec<(Pod, Puppet)>,
    shell: Puppet,
    leaker: Puppet,
    backend: Puppet,
    pods_made: u32,
    processes: u32,
    connections: u32,
    leaked: u32,
}

impl<'a> Node<'a> {
    fn new(lab: &'a Lab) -> Result<Self> {
        let pod = lab.pod("soak/leaker")?;
        let (leaker, mut backend) = (pod.puppet("app")?, lab.outside(pod.network())?.puppet("backend")?);
        backend.listen("127.0.0.1:5432")?;
        let mut shell = lab.pod("soak/cron")?.puppet("sh")?;
        shell.listen("0.0.0.0:80")?;
        let random = fastrand::Rng::with_seed(1);
        Ok(Self {
            lab,
            random,
            pods: Vec::new(),
            shell,
            leaker,
            backend,
            pods_made: 0,
            processes: 0,
            connections: 0,
            leaked: 0,
        })
    }

    fn churn(&mut self, tick: u32) -> Result<()> {
        if tick.is_multiple_of(2) {
            if self.pods.len() == PODS {
                self.pods.swap_remove(self.random.usize(..PODS)).0.delete()?;
            }
            self.pods_made += 1;
            let pod = self.lab.pod(&format!("soak/worker-{}", self.pods_made))?;
            let mut app = pod.puppet("app")?;
            app.listen("0.0.0.0:80")?;
            app.connect_to_self(Some("pool"), 40, 4)?;
            self.connections += 40;
            self.pods.push((pod, app));
        }
        for (_, app) in &mut self.pods {
            // Requests, some of which stay open until the next tick.
            let (brief, lingering) = (self.random.u32(10..40), self.random.u32(0..10));
            app.close("requests")?;
            app.connect_to_self(None, brief, 16)?;
            app.connect_to_self(Some("requests"), lingering, 4)?;
            self.connections += brief + lingering;
        }
        self.shell.take(&Step::ShortLived { name: "curl".into(), count: 10 })?;
        self.processes += 10;
        self.connections += 10;
        Ok(())
    }

    fn leak(&mut self) -> Result<()> {
        self.leaked += 1;
        self.leaker.connect(&mut self.backend, "127.0.0.1:5432".parse()?, "leaked", 1)
    }
}
