//! The command line. As with kubectl, a flag may stand anywhere.

use anyhow::Result;
use clap::{
    ArgAction, Parser,
    error::{ContextKind, ErrorKind},
};

use crate::outcome::misuse;

const COMMANDS: &str = "\
Commands:
  findings [NAME]    What is open on every node
  explain NAME       The evidence about a pod or a workload, also after it was deleted
  explain --pid PID  The evidence about a process; needs --node
  clients TARGET     Who holds connections to svc/NAME, HOST:PORT or :PORT, by workload
  top [NAME]         A live view of one node, or of the pod's node

NAME is POD, the start of its name, po/POD or a workload such as deploy/NAME, and may follow NAMESPACE/.
It may also be a node's systemd unit, such as kubelet.service.";

#[derive(Parser)]
#[command(name = "kubectl-kleak", version, arg_required_else_help = true, args_override_self = true)]
#[command(override_usage = "kubectl kleak COMMAND [NAME] [OPTIONS]", about = COMMANDS)]
#[command(after_help = "Set KLEAK_NAMESPACE to the agents' namespace if they are not found.")]
pub struct Args {
    #[arg(hide = true, required = true)]
    command: String,
    #[arg(hide = true)]
    pub words: Vec<String>,
    /// Only this namespace
    #[arg(short, long, value_parser = lower)]
    namespace: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true", value_name = "BOOL")]
    #[arg(hide_default_value = true, hide_possible_values = true)]
    pub all_namespaces: bool,
    /// Only this node
    #[arg(long, value_parser = node)]
    pub node: Option<String>,
    /// For findings: also muted and cleared ones, and notes
    #[arg(short, long)]
    pub all: bool,
    /// For explain: a process, by its pid on the node
    #[arg(long)]
    pub pid: Option<u32>,
    /// Ask no agent and read the reports, which have only the leaks and limits of pods
    #[arg(long)]
    pub reports: bool,
    /// table, json, or html for explain; top has only table
    #[arg(short, long, default_value = "table", value_name = "FORMAT", value_parser = lower)]
    pub output: String,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Passed on to kubectl")]
struct Connection {
    #[arg(long)]
    context: Vec<String>,
    #[arg(long)]
    kubeconfig: Vec<String>,
    #[arg(long)]
    cluster: Vec<String>,
    #[arg(long)]
    user: Vec<String>,
    #[arg(long = "as", value_name = "USER")]
    as_user: Vec<String>,
    #[arg(long)]
    as_group: Vec<String>,
    #[arg(long)]
    server: Vec<String>,
    #[arg(long)]
    token: Vec<String>,
    #[arg(long)]
    request_timeout: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Findings,
    Explain,
    Clients,
    Top,
}

fn lower(typed: &str) -> Result<String, &'static str> {
    Some(typed.trim().to_lowercase()).filter(|it| !it.is_empty()).ok_or("it needs a value")
}

fn node(typed: &str) -> Result<String, &'static str> {
    lower(typed.strip_prefix("node/").unwrap_or(typed))
}

impl Args {
    pub fn read() -> Result<Self> {
        let parsed = Self::try_parse().and_then(|args| match &*args.command {
            "help" => Self::try_parse_from(["kubectl-kleak", "--help"]),
            _ => Ok(args),
        });
        parsed.map_err(|error| match error.get(ContextKind::InvalidArg).map(ToString::to_string) {
            Some(flag) if error.kind() == ErrorKind::InvalidValue => {
                misuse(format!("{} needs a value", flag.split(' ').next().unwrap_or_default()))
            }
            _ => error.exit(),
        })
    }

    pub fn command(&self) -> Result<Command> {
        let command = match &*self.command {
            "findings" => Command::Findings,
            "explain" => Command::Explain,
            "clients" => Command::Clients,
            "top" => Command::Top,
            other => return Err(misuse(format!("unknown command {other}"))),
        };
        match (command, &*self.output) {
            (Command::Top, other) if other != "table" => {
                Err(misuse(format!("top is a live view, and has no --output {other}")))
            }
            (_, "table" | "json") | (Command::Explain, "html") => Ok(command),
            (Command::Explain, other) => Err(misuse(format!("--output is table, json or html, not {other}"))),
            (_, other) => Err(misuse(format!("--output is table or json, not {other}"))),
        }
    }

    /// The name after the command, for which `svc pg` is the same as `svc/pg`, as in kubectl.
    pub fn typed_name(&self) -> String {
        self.words.join("/")
    }

    /// As for kubectl, -A wins over -n.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|_| !self.all_namespaces)
    }

    /// The flags that every call of kubectl gets.
    pub fn connection(&self) -> Vec<String> {
        let it = &self.connection;
        let flags = [
            ("--context", &it.context),
            ("--kubeconfig", &it.kubeconfig),
            ("--cluster", &it.cluster),
            ("--user", &it.user),
            ("--as", &it.as_user),
            ("--as-group", &it.as_group),
            ("--server", &it.server),
            ("--token", &it.token),
            ("--request-timeout", &it.request_timeout),
        ];
        let pairs = flags.into_iter().flat_map(|(flag, values)| values.iter().map(move |it| [flag, it]));
        pairs.flatten().map(String::from).collect()
    }
}
