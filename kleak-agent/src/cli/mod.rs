//! The command line: one file per command.

mod agent;
mod answerer;
mod check;
mod clients;
mod doctor;
mod explain;
mod findings;
mod options;
mod pods;
mod replay;
mod scan;
mod top;
mod values;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::{
    Arg, ArgAction, Command, CommandFactory, FromArgMatches, Parser, Subcommand, builder::BoolishValueParser,
    error::ContextKind,
};

use self::options::{LogFormat, LogLevel, Usage};

/// This variable tells the kubectl plugin where the agents run. So it does not stand for `--namespace`, as its name
/// suggests: whoever sets it for the plugin would see only the findings of kleak's own namespace.
const AGENTS_NAMESPACE: &str = "KLEAK_NAMESPACE";

/// Tells which pod is leaking connections, sockets or files, to where, and how fast
#[derive(Parser)]
#[command(name = "kleak", version, args_override_self = true, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    action: Action,
    /// How much to log on standard error; debug includes the kernel programs [default: info for the agent, else warn]
    #[arg(long, global = true, value_name = "LEVEL", ignore_case = true, display_order = 100)]
    log_level: Option<LogLevel>,
    /// The form of the log; json is one object a line
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true,
        display_order = 100
    )]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Action {
    /// Watch this node: serve metrics and the control socket, and log findings
    Agent(agent::Args),
    /// Take one census, without an agent: who holds what, and what one look can find
    Scan(scan::Args),
    /// List the running agent's findings
    Findings(findings::Args),
    /// Show the evidence on one pod, unit or process: growth, sockets, likely causes and the next step
    Explain(explain::Args),
    /// List who holds connections to a server, largest first
    Clients(clients::Args),
    /// Watch the groups of sockets live, worst first
    Top(top::Args),
    /// Run a command, and fail if it or its children leak connections
    Check(check::Args),
    /// Judge a recording that --record made, without privileges
    Replay(replay::Args),
    /// Tell what this machine and these privileges allow, and how to fix the rest
    Doctor(doctor::Args),
    /// Print the completion script for a shell
    Completions {
        /// The shell that will load the script
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// Runs the `kleak` command with this process's arguments.
pub fn main() -> ExitCode {
    crate::symbols::abort_on_other_panics();
    crate::kernel::tune_allocator();
    let parsed = command().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches));
    let cli = parsed.unwrap_or_else(|error| refuse(&error));
    let is_agent = matches!(cli.action, Action::Agent(_));
    let level = cli.log_level.unwrap_or(if is_agent { LogLevel::Info } else { LogLevel::Warn });
    let is_json = cli.log_format == LogFormat::Json;
    let log = crate::logging::start(level.into(), is_json, is_agent);
    let failure = if matches!(cli.action, Action::Check(_)) { check::KLEAK_FAILED } else { 1 };
    let result = run(cli.action);
    if is_json && let Err(error) = &result {
        tracing::error!("{error:#}");
    }
    drop(log);
    result.unwrap_or_else(|error| {
        if !is_json {
            crate::logging::complain(&error);
        }
        ExitCode::from(if error.is::<Usage>() { 2 } else { failure })
    })
}

/// Prints clap's error and exits. clap names the flag even if the value came from its variable, so this adds a hint.
fn refuse(error: &clap::Error) -> ! {
    let _ = error.print();
    let blamed = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let name = blamed.strip_prefix("--").and_then(|flag| flag.split([' ', '[']).next()).map(variable);
    if let Some(name) = name.filter(|name| name != AGENTS_NAMESPACE && std::env::var_os(name).is_some()) {
        let _ = writeln!(io::stderr(), "The variable {name} is set, and stands for that flag.");
    }
    std::process::exit(error.exit_code())
}

fn run(action: Action) -> Result<ExitCode> {
    match action {
        Action::Agent(args) => agent::run(&args),
        Action::Scan(args) => scan::run(&args),
        Action::Findings(args) => findings::run(&args),
        Action::Explain(args) => explain::run(&args),
        Action::Clients(args) => clients::run(&args),
        Action::Top(args) => top::run(&args),
        Action::Check(args) => check::run(&args),
        Action::Replay(args) => replay::run(&args),
        Action::Doctor(args) => doctor::run(&args),
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "kleak", &mut script);
            kleak_core::view::print(&String::from_utf8(script)?)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn command() -> Command {
    Cli::command().mut_args(conventional).mut_subcommands(|command| command.mut_args(conventional))
}

/// Gives every flag its `KLEAK_*` variable, and lets every switch take a value, as in `--goroutines=false`.
fn conventional(mut arg: Arg) -> Arg {
    let Some(long) = arg.get_long() else { return arg };
    let variable = variable(long);
    // Templates and unit files leave a variable empty to say that it is not set.
    if variable != AGENTS_NAMESPACE && std::env::var_os(&variable).is_none_or(|value| !value.is_empty()) {
        arg = arg.env(&*variable.leak()).hide_env_values(true);
    }
    if matches!(arg.get_action(), ArgAction::SetTrue) {
        arg = arg
            .action(ArgAction::Set)
            .value_parser(BoolishValueParser::new())
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .hide_possible_values(true);
    }
    arg
}

fn variable(flag: &str) -> String {
    format!("KLEAK_{}", flag.to_uppercase().replace('-', "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_tree_is_consistent() {
        command().debug_assert();
    }

    #[test]
    fn the_commands_flags_and_variables_are_those_listed() {
        let mut kleak = command();
        kleak.build();
        let mut found = std::collections::BTreeSet::new();
        for command in kleak.get_subcommands() {
            let name = command.get_name();
            found.insert(name.to_owned());
            for arg in command.get_arguments() {
                found.extend(arg.get_long().map(|long| format!("{name} --{long}")));
                found.extend(arg.get_short().map(|short| format!("{name} -{short}")));
                found.extend(arg.get_env().map(|variable| format!("{name} ${}", variable.display())));
            }
        }
        xtask::surface::compare("flags.txt", &found).unwrap();
    }
}
