//! The flags that commands share, and their validation.

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::{Args, FromArgMatches, ValueEnum, ValueHint};
use kleak_core::{findings, selectors::selector::Selector, text};
use tracing::level_filters::LevelFilter;

use super::values::{self, List};
use crate::{cluster, monitor};

pub const DEFAULT_SOCKET: &str = "/run/kleak/kleak.sock";
/// Below this, the census would take a noticeable share of a core.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// Rules judge each eighth of a window, and need two censuses in it.
const FEWEST_CENSUSES_PER_WINDOW: u32 = 16;
const USUAL_CENSUSES_PER_WINDOW: u32 = 60;

/// A mistake in the command line that clap cannot see. Exits with status 2.
#[derive(Debug)]
pub struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
}

impl From<LogLevel> for LevelFilter {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Error => Self::ERROR,
            LogLevel::Warn => Self::WARN,
            LogLevel::Info => Self::INFO,
            LogLevel::Debug => Self::DEBUG,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

#[derive(Args)]
pub struct Output {
    /// The form of the result
    #[arg(long = "output", short = 'o', default_value = "table", ignore_case = true)]
    pub format: Format,
}

#[derive(Args)]
pub struct ControlSocket {
    /// The agent's control socket
    #[arg(long = "socket", default_value = DEFAULT_SOCKET)]
    pub path: PathBuf,
}

#[derive(Args)]
pub struct Record {
    /// Write each observation to this file, for `kleak replay`; it holds names and addresses, and no payload
    #[arg(id = "record", long, value_name = "FILE")]
    pub path: Option<PathBuf>,
}

impl Record {
    /// Refuses a command line in which two flags, this one or any of `others`, would write to one file.
    pub fn keep_apart(&self, others: &[(&str, Option<&Path>)]) -> Result<()> {
        let old = self.path.as_deref().map(crate::recorder::kept_as);
        let own = [("--record", self.path.as_deref()), ("the earlier recording of --record", old.as_deref())];
        let named: Vec<_> =
            own.iter().chain(others).filter_map(|(flag, path)| Some((flag, (*path)?))).collect();
        for (index, (flag, path)) in named.iter().enumerate() {
            if let Some((other, _)) =
                named[..index].iter().find(|(_, other)| crate::files::are_one(path, other))
            {
                let path = path.display();
                anyhow::bail!(Usage(format!(
                    "{other} and {flag} name the same file, {path}; give each its own"
                )));
            }
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Stacks {
    /// Name the line of Go, Python, Java or Node behind a leak; needs the ptrace capability, with which `check`
    /// always does
    #[arg(id = "stacks", long)]
    pub is_on: bool,
}

#[derive(Args)]
pub struct Ignore {
    /// Mute findings, as in namespace=kube-system,pod=etcd-*,kind=churn; repeat it, or separate selectors with ";"
    #[arg(long, value_name = "SELECTOR")]
    ignore: Vec<List<Selector, ';'>>,
}

impl Ignore {
    pub fn selectors(&self) -> Vec<Selector> {
        List::join(&self.ignore)
    }
}

/// Which processes a census covers, and what they are called.
#[derive(Args, Clone)]
pub struct Scope {
    /// Report only on processes in this cgroup v2 directory and below [default: the whole node]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    cgroup: Option<PathBuf>,
    /// The kubelet's container links, which name the pods
    #[arg(long, value_name = "DIR", default_value = "/var/log/containers", value_hint = ValueHint::DirPath)]
    container_links: PathBuf,
}

/// The flags of every command that loads the probes.
#[derive(Args)]
#[command(next_help_heading = "What to watch")]
pub struct MonitorOptions {
    #[command(flatten)]
    scope: Scope,
    /// Also count the goroutines of Go processes; needs the ptrace capability
    #[arg(long)]
    goroutines: bool,
    #[command(flatten)]
    rules: RuleOptions,
    #[command(flatten)]
    names: NameOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Rules")]
struct RuleOptions {
    /// The time scale of every rule: most leaks are reported in two to three windows
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = values::duration, allow_hyphen_values = true)]
    window: Duration,
    /// Time between censuses, from 100ms to a 16th of the window [default: a 60th of the window]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    interval: Option<Duration>,
    /// A socket with no payload either way for this long is stale [default: half the window]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    stale_after: Option<Duration>,
    /// No healthy API server connection is silent for longer
    #[arg(long, value_name = "DURATION", default_value = "70m", value_parser = values::duration, allow_hyphen_values = true)]
    watch_timeout: Duration,
    #[command(flatten)]
    ignore: Ignore,
}

#[derive(Args)]
#[command(next_help_heading = "Names")]
struct NameOptions {
    /// Also treat this as the API server, such as its load balancer; repeat it, or separate addresses with ","
    #[arg(long, value_name = "HOST:PORT")]
    apiserver: Vec<List<cluster::HostPort, ','>>,
    /// The cluster that names destinations [default: in-cluster if present, else none]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Do not watch Services: destinations other than the API server and kubelets stay addresses
    #[arg(long)]
    no_service_names: bool,
    /// The name of this node [default: the host name]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

impl MonitorOptions {
    /// These options with the given scope, and the default of every other flag.
    pub fn within(scope: Scope) -> Result<Self> {
        let defaults = Self::augment_args(clap::Command::new("kleak")).try_get_matches_from(["kleak"])?;
        Ok(Self { scope, ..Self::from_arg_matches(&defaults)? })
    }

    /// Settings for a monitor that keeps history and asks the cluster only for names. Each command adjusts them.
    pub fn settings(&self) -> Result<monitor::Settings> {
        let Self { scope, goroutines, rules, names } = self;
        let host = rustix::system::uname();
        let node = text::plain(
            names.node.as_ref().map_or(host.nodename().to_bytes(), |name| name.trim().as_bytes()),
        );
        Ok(monitor::Settings {
            findings: findings::Settings {
                window: rules.window,
                interval: interval(rules.window, rules.interval)?,
                stale_after: rules.stale_after.unwrap_or(rules.window / 2),
                watch_timeout: rules.watch_timeout,
                ignore: rules.ignore.selectors(),
                node: node.clone(),
                kernel: Some(text::plain(host.release().to_bytes())),
                one_look: false,
            },
            cluster: cluster::Settings {
                kubeconfig: names.kubeconfig.clone(),
                apiservers: List::join(&names.apiserver),
                service_names: !names.no_service_names,
                node,
                ..cluster::Settings::default()
            },
            cgroup: scope.cgroup.clone(),
            container_links: scope.container_links.clone(),
            goroutines: *goroutines,
            stacks: false,
            is_check: false,
            record: None,
        })
    }
}

/// The interval that was asked for, if the window allows it, or else the window's default.
fn interval(window: Duration, asked: Option<Duration>) -> Result<Duration> {
    let exact = humantime::format_duration;
    let longest = window / FEWEST_CENSUSES_PER_WINDOW;
    ensure!(
        longest >= SHORTEST_INTERVAL,
        Usage(format!(
            "--window {} is too short: it must hold {FEWEST_CENSUSES_PER_WINDOW} censuses {} apart, so at least {}",
            exact(window),
            exact(SHORTEST_INTERVAL),
            text::duration(SHORTEST_INTERVAL * FEWEST_CENSUSES_PER_WINDOW),
        ))
    );
    let interval = asked.unwrap_or((window / USUAL_CENSUSES_PER_WINDOW).max(SHORTEST_INTERVAL));
    ensure!(
        interval >= SHORTEST_INTERVAL,
        Usage(format!(
            "--interval {} is too short: the least is {}",
            exact(interval),
            exact(SHORTEST_INTERVAL)
        ))
    );
    ensure!(
        interval <= longest,
        Usage(format!(
            "--interval {} is too long for --window {}: the most is a {FEWEST_CENSUSES_PER_WINDOW}th of the window, {}",
            exact(interval),
            exact(window),
            exact(longest),
        ))
    );
    Ok(interval)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(window: u64, asked: Option<u64>) -> Option<u128> {
        interval(Duration::from_millis(window), asked.map(Duration::from_millis))
            .ok()
            .map(|it| it.as_millis())
    }

    #[test]
    fn the_interval_defaults_to_a_sixtieth_of_the_window_and_at_least_100ms() {
        assert_eq!(millis(600_000, None), Some(10_000));
        assert_eq!(millis(1_600, None), Some(100));
        assert_eq!(millis(1_599, None), None);
    }

    #[test]
    fn the_interval_lies_between_100ms_and_a_sixteenth_of_the_window() {
        let allowed = [99, 100, 500, 501].map(|asked| millis(8_000, Some(asked)));
        assert_eq!(allowed, [None, Some(100), Some(500), None]);
    }
}
