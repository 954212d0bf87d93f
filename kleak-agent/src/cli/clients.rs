//! `kleak clients`: who holds connections to a server.

use std::{net::ToSocketAddrs, process::ExitCode};

use anyhow::{Context, Result};
use kleak_core::{
    query::{Request, Server},
    report::clients::{Client, by_workload},
    view::{self, schema},
};

use super::{
    answerer,
    options::{Format, Output},
    pods::Namespace,
};

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.help("The namespace of the Service")))]
pub struct Args {
    /// svc/NAME, a destination as in the metrics, HOST:PORT or :PORT; several are counted together
    #[arg(value_name = "TARGET", required = true)]
    servers: Vec<Server>,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    answerer: answerer::Args,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut servers = Vec::new();
    for server in &args.servers {
        if let Server::Host(name, port) = server {
            let addresses =
                (&**name, *port).to_socket_addrs().with_context(|| format!("cannot resolve {name}"))?;
            servers.extend(addresses.map(|address| Server::Address(address.into())));
        } else {
            servers.push(server.clone().within(args.namespace.chosen()));
        }
    }
    let (clients, _): (Vec<Client>, _) = args.answerer.ask(&Request::Clients(servers), true)?;
    if clients.is_empty() && matches!(args.servers[..], [Server::Service { .. }]) {
        tracing::warn!(
            "a node knows a Service only by its ClusterIP; `kubectl kleak clients` also counts those who dial its pods"
        );
    }
    let names: Vec<_> = args.servers.iter().map(ToString::to_string).collect();
    match args.output.format {
        Format::Json => view::print(&view::json(&schema::Clients { clients })?)?,
        Format::Table => {
            view::show(|width| view::clients::listed(&names.join(" and "), &by_workload(&clients), width))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
