//! Plays one case in a lab of its own, under an agent that records.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs,
    io::Write,
    net::{Ipv4Addr, SocketAddr, TcpStream},
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Mutex, PoisonError},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::{
    case::{Case, Process, Wait},
    placeholders::{Installed, Placeholders},
};
use crate::{
    lab::{Agent, Lab, Network, Pod, Running},
    shell::{PATIENCE, eventually},
};

/// Scenes and their agents go before whatever else the machine does, such as a build.
const NICENESS: i32 = -10;
/// How often the processes are checked.
const TICK: Duration = Duration::from_millis(100);
/// A run is discarded if it stalls for this many windows. The drivers hold themselves to the same.
const LONGEST_STALL: f64 = 1.0 / 8.0;
/// It is also discarded if the agent took less than this share of the censuses that were due.
pub const FEWEST_CENSUSES: f64 = 0.95;

/// Starting takes far more processor time than playing, so cases start one at a time.
static STARTING: Mutex<()> = Mutex::new(());

/// Installs and builds whatever the case runs.
pub fn install(case: &Case, installed: &Installed) -> Result<()> {
    let play = case.play.as_ref().context("it has no play")?;
    let scratch = tempfile::tempdir()?;
    let placeholders = Placeholders { case, play, installed, folder: scratch.path(), copy: 1 };
    for process in &play.processes {
        placeholders.words(&process.run)?;
        process.env.values().try_for_each(|value| placeholders.fill(value).map(drop))?;
    }
    Ok(())
}

/// Plays the case, and returns the size of its new recording. After a failure the old one stays.
pub fn record(case: &Case, kleak: &Path, installed: &Installed) -> Result<u64> {
    let play = case.play.as_ref().context("it has no play")?;
    // On Linux this sets the calling thread's priority, which the processes that it starts inherit.
    rustix::process::setpriority_process(None, NICENESS).context("cannot raise the priority")?;
    let lab = Lab::with(kleak.to_owned())?;
    let recording = lab.folder().join("recording.kleak");
    let logs = match &case.elsewhere {
        Some(folder) => folder.join(&case.name),
        None => lab.folder().join("logs"),
    };
    fs::create_dir_all(&logs)?;
    let mut scene = Scene::new(&lab, logs)?;

    let mut agent = {
        let _turn = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        let placeholders = |copy| Placeholders { case, play, installed, folder: lab.folder(), copy };
        for process in &play.processes {
            for copy in 1..=process.copies.unwrap_or(1) {
                scene.start(process, &placeholders(copy))?;
            }
        }
        start_agent(&lab, &placeholders(1), &recording)?
    };
    scene.release()?;
    println!("{}: playing for {:.0} s", case.name, play.length * play.window());
    wait_out(play.window(), play.length, || scene.check())?;

    let censuses = agent.metrics()?.sum("kleak_censuses_total", &[]);
    let due = play.length * play.window() / play.interval();
    ensure!(censuses >= FEWEST_CENSUSES * due, "the agent took only {censuses} of {due:.0} censuses");
    // The agent stops first, so that the recording does not end with everything being closed.
    let status = agent.process.end(Signal::TERM)?;
    ensure!(status.success(), "the agent ended with {status}: {}", agent.log()?);
    scene.check()?;
    let bytes = fs::read(&recording)?;
    fs::write(case.recording(), &bytes)?;
    Ok(bytes.len().try_into()?)
}

/// Waits for `length` windows of `window` seconds each, and fails as soon as `check` does or the machine stalls.
pub fn wait_out(window: f64, length: f64, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    let mut last = 0.0;
    while last < length {
        sleep(TICK);
        let now = start.elapsed().as_secs_f64() / window;
        ensure!(now - last < LONGEST_STALL, "the machine stalled from {last:.2} W to {now:.2} W");
        check().with_context(|| format!("at {now:.2} W"))?;
        last = now;
    }
    Ok(())
}

fn start_agent(lab: &Lab, placeholders: &Placeholders, recording: &Path) -> Result<Agent> {
    let mut command = lab.kleak(&["agent", "--node", "field", "--record"])?;
    command.arg(recording);
    let play = placeholders.play;
    for (flag, seconds) in [("--window", play.window), ("--interval", play.interval)] {
        if let Some(seconds) = seconds {
            command.arg(flag).arg(format!("{:.0}ms", seconds * 1000.0));
        }
    }
    for flag in &play.agent {
        command.arg(placeholders.fill(flag)?);
    }
    Agent::start(&mut command, lab.folder())
}

/// The pods and processes of one run, all on one network.
struct Scene<'a> {
    lab: &'a Lab,
    network: Network,
    logs: PathBuf,
    outside: Pod,
    /// The uid of each pod, which its containers share.
    uids: BTreeMap<String, String>,
    /// By pod and container name.
    containers: BTreeMap<(String, String), Pod>,
    started: Vec<Started>,
}

impl<'a> Scene<'a> {
    fn new(lab: &'a Lab, logs: PathBuf) -> Result<Self> {
        let network = Network::new()?;
        let outside = lab.outside(&network)?;
        Ok(Self {
            lab,
            network,
            logs,
            outside,
            uids: BTreeMap::new(),
            containers: BTreeMap::new(),
            started: Vec::new(),
        })
    }

    fn container(&mut self, pod: &str, container: &str) -> Result<&Pod> {
        let uid = self.uids.entry(pod.to_owned()).or_insert_with(crate::lab::pod_uid);
        Ok(match self.containers.entry((pod.to_owned(), container.to_owned())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let layout = format!("kubepods/burstable/pod{uid}/{{id}}");
                new.insert(self.lab.container(&self.network, pod, container, uid, &layout)?)
            }
        })
    }

    /// Starts a process, and waits for its sign.
    fn start(&mut self, process: &Process, placeholders: &Placeholders) -> Result<()> {
        let words = placeholders.words(&process.run)?;
        let (program, arguments) = words.split_first().context("a command line is empty")?;
        let service;
        let place = match (&process.pod, &process.unit) {
            (Some(pod), _) => {
                self.container(&placeholders.fill(pod)?, process.container.as_deref().unwrap_or("app"))?
            }
            (None, Some(unit)) => {
                service = self.lab.unit(&self.network, unit)?;
                &service
            }
            (None, None) => &self.outside,
        };
        let mut command = place.command(program)?;
        // The user's environment may name a proxy, or change a library's defaults.
        command.args(arguments).current_dir(self.lab.folder()).env_clear().envs([
            ("PATH", "/usr/sbin:/usr/bin:/sbin:/bin"),
            ("LANG", "C.UTF-8"),
            ("PYTHONDONTWRITEBYTECODE", "1"),
        ]);
        command.env("HOME", self.lab.folder()).env("FIELD_WINDOW", placeholders.play.window().to_string());
        for (name, value) in &process.env {
            command.env(name, placeholders.fill(value)?);
        }
        let log = self.logs.join(format!("{}.log", self.started.len() + 1));
        let output = fs::File::create(&log)?;
        command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
        let running = Running::start(&mut command).with_context(|| format!("cannot start {program}"))?;
        let mut started = Started { running, process: process.clone(), log };
        started.wait(&self.network)?;
        self.started.push(started);
        Ok(())
    }

    /// Lets all drivers begin at once.
    fn release(&mut self) -> Result<()> {
        self.check()?;
        for driver in self.started.iter_mut().filter(|started| started.process.wait == Some(Wait::Ready)) {
            driver.running.0.stdin.as_mut().context("its input is not a pipe")?.write_all(b"\n")?;
        }
        Ok(())
    }

    fn check(&mut self) -> Result<()> {
        self.started.iter_mut().try_for_each(|started| started.has_ended().map(drop))
    }
}

/// A process of the scene.
struct Started {
    running: Running,
    process: Process,
    log: PathBuf,
}

impl Started {
    /// Fails if it has ended badly or too early.
    fn has_ended(&mut self) -> Result<bool> {
        let Some(status) = self.running.0.try_wait()? else { return Ok(false) };
        let may_end = self.process.ends || self.process.wait == Some(Wait::Exit);
        ensure!(
            may_end && status.success(),
            "`{}` ended with {status}:\n{}",
            self.process.run,
            self.last_lines()
        );
        Ok(true)
    }

    fn wait(&mut self, network: &Network) -> Result<()> {
        let Some(sign) = self.process.wait else { return Ok(()) };
        let connect = |address: SocketAddr| network.enter(|| Ok(TcpStream::connect(address).map(drop)?));
        // The inner result is a failure that no waiting will mend.
        eventually(PATIENCE, || {
            let ended = match self.has_ended() {
                Ok(ended) => ended,
                Err(error) => return Ok(Err(error)),
            };
            match sign {
                Wait::Ready => ensure!(self.output().lines().any(|line| line == "ready"), "it is not ready"),
                Wait::Exit => ensure!(ended, "it is running"),
                Wait::Port(port) => connect((Ipv4Addr::LOCALHOST, port).into())?,
                Wait::Address(address) => connect(address)?,
            }
            Ok(Ok(()))
        })
        .with_context(|| format!("`{}` did not start:\n{}", self.process.run, self.last_lines()))?
    }

    fn output(&self) -> String {
        fs::read(&self.log)
            .map_or_else(|error| error.to_string(), |bytes| String::from_utf8_lossy(&bytes).into())
    }

    fn last_lines(&self) -> String {
        let output = self.output();
        let lines: Vec<_> = output.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}
