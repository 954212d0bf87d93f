//! `kleak explain`: the running agent's evidence on one pod or process.

use std::process::ExitCode;

use anyhow::{Context, Result};

use super::options::{ControlSocket, Format, Output};
use crate::{
    control::{self, Explained, Request},
    report::Target,
    text,
    view::{self, schema},
};

/// Kubernetes allows 63 bytes for a namespace and 253 for a pod.
const LONGEST_NAME: usize = 63 + 1 + 253;

#[derive(clap::Args)]
#[command(override_usage = "kleak explain [OPTIONS] <NAMESPACE/POD | --pid PID>")]
pub struct Args {
    /// The pod, also one that was deleted after a finding
    #[arg(value_name = "NAMESPACE/POD", value_parser = pod, required_unless_present = "pid", conflicts_with = "pid")]
    pod: Option<Target>,
    /// A process instead, by its pid on the node
    #[arg(long)]
    pid: Option<u32>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    socket: ControlSocket,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let target = args.pod.clone().or(args.pid.map(Target::Pid)).context("name a pod or a pid")?;
    show(&control::ask(&args.socket.path, &Request::Explain(target))?, args.output.format)?;
    Ok(ExitCode::SUCCESS)
}

pub fn show(explained: &Explained, format: Format) -> Result<()> {
    match format {
        Format::Json => view::print(&view::json(&schema::Explain::new(explained))?),
        Format::Table => view::show(|width| view::explain::explain(explained, width)),
    }
}

pub fn pod(name: &str) -> Result<Target, String> {
    if name.len() > LONGEST_NAME {
        return Err(format!("no pod has a name longer than {LONGEST_NAME} bytes"));
    }
    match text::plain(name.trim().as_bytes()).split('/').collect::<Vec<_>>()[..] {
        // The longer form has the name as `kubectl get --output name` prints it.
        [namespace, pod] | [namespace, "pod" | "pods", pod] if !namespace.is_empty() && !pod.is_empty() => {
            Ok(Target::Pod { namespace: namespace.into(), pod: pod.into() })
        }
        [pid] if pid.parse::<u32>().is_ok() => Err(format!("for a process, write --pid {pid}")),
        _ => Err("write the namespace and the pod, as in default/web-0".into()),
    }
}
