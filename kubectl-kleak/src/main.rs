//! `kubectl kleak`: asks the kleak agents of a cluster through `kubectl exec`, or reads their `LeakReport`s.
//!
//! Every call goes through the user's own kubectl, so that their contexts, proxies and ways to log in all work.

mod agents;
mod args;
mod clients;
mod cluster;
mod explain;
mod findings;
mod kubectl;
mod locate;
mod outcome;
mod pod;
mod reports;

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    args::{Args, Command},
    cluster::Cluster,
    outcome::{Exit, misuse, say},
};

fn main() -> ExitCode {
    let Err(error) = Args::read().and_then(|args| run(&args)) else { return ExitCode::SUCCESS };
    let words = format!("{error:#}");
    if !words.is_empty() {
        say(words);
    }
    error.downcast_ref::<Exit>().map_or(1, |exit| exit.status).into()
}

fn run(args: &Args) -> Result<()> {
    let cluster = Cluster::new(args);
    match (args.command()?, args.pid) {
        (Command::Explain, Some(_)) if !args.words.is_empty() => Err(misuse("name a pod or a pid, not both")),
        (Command::Explain, Some(pid)) => {
            cluster.on_one_node(&["explain", "--output", &args.output, "--pid", &pid.to_string()])
        }
        (_, Some(_)) => Err(misuse("only explain takes --pid")),
        (Command::Explain, None) => explain::run(&cluster),
        (Command::Findings, None) => findings::run(&cluster),
        (Command::Clients, None) => clients::run(&cluster),
        (Command::Top, None) => top(&cluster),
    }
}

fn top(cluster: &Cluster) -> Result<()> {
    match (cluster.name()?, cluster.args.namespace()) {
        (Some(name), _) if !name.is_unit() => {
            let node = locate::locate(cluster, &name)?.pod.node;
            cluster.only_agent(Some(&node))?.show(&["top"])
        }
        (_, Some(namespace)) => cluster.on_one_node(&["top", "--namespace", namespace]),
        (_, None) => cluster.on_one_node(&["top"]),
    }
}
