//! `kubectl kleak clients`: who holds connections to a server, over all nodes.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
};

use anyhow::{Context, Result, ensure};
use kleak_core::{
    query::Server,
    report::clients::{Client, by_workload},
    view::{self, schema},
};
use serde::Deserialize;

use crate::{
    agents,
    cluster::Cluster,
    kubectl::is_forbidden,
    outcome::{misuse, say, silent},
};

/// Bounds a Service's addresses, since they all go into the URL of each exec and into one request to each agent.
const MAX_ADDRESSES: usize = 2000;

#[derive(Deserialize)]
struct Service {
    spec: ServiceSpec,
}

#[derive(Deserialize)]
struct ServiceSpec {
    #[serde(default)]
    ports: Vec<Port>,
}

#[derive(Deserialize)]
struct Port {
    #[serde(default)]
    name: String,
    port: Option<u16>,
}

#[derive(Deserialize)]
struct EndpointSlice {
    ports: Option<Vec<Port>>,
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Deserialize)]
struct Endpoint {
    addresses: Vec<String>,
}

pub fn run(cluster: &Cluster) -> Result<()> {
    let server: Server = cluster.args.typed_name().parse().map_err(misuse)?;
    let server = server.within(cluster.default_namespace().as_deref());
    let agents = cluster.required_agents(cluster.args.node.as_deref())?;
    let mut names = vec![server.to_string()];
    if let Server::Service { namespace, name, port } = &server {
        let namespace = namespace
            .as_ref()
            .ok_or_else(|| misuse("a Service is in one namespace; name it in place of -A"))?;
        match backends(cluster, namespace, name, *port) {
            Err(error) if is_forbidden(&error) => {
                say(format!("those who dial its pods are not counted: {error}"));
            }
            found => names.extend(found?.iter().map(ToString::to_string)),
        }
    }
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let (mut clients, mut is_whole) = (Vec::<Client>::new(), true);
    for (agent, answer) in agents.iter().zip(agents::ask_each::<schema::Clients>(&agents, "clients", &names))
    {
        is_whole &= answer.is_ok();
        match answer {
            Ok(answer) => clients.extend(answer.clients),
            Err(error) => say(format!("no answer from node {}: {error:#}", agent.node)),
        }
    }
    // A client on another node is listed twice: by name on its own node, and by address on the server's. Keep the name.
    let addresses = clients.iter().filter(|it| !it.workload.is_empty()).flat_map(|it| &it.addresses);
    let counted: BTreeSet<IpAddr> = addresses.copied().filter(|it| !it.is_loopback()).collect();
    clients.retain(|it| !it.workload.is_empty() || it.addresses.is_disjoint(&counted));
    let clients = by_workload(&clients);
    if cluster.args.output == "json" {
        view::print(&view::json(&schema::Clients { clients })?)?;
    } else if is_whole || !clients.is_empty() {
        view::show(|width| view::clients::listed(names[0], &clients, width))?;
    }
    if is_whole { Ok(()) } else { Err(silent(1)) }
}

/// The addresses of a Service's pods, ready or not, with the ports behind `port` or behind all of its own.
fn backends(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    port: Option<u16>,
) -> Result<BTreeSet<SocketAddr>> {
    let service: Option<Service> = cluster.kubectl.get("service", namespace, name)?;
    let mut ports = service.with_context(|| format!("there is no Service {namespace}/{name}"))?.spec.ports;
    // A headless Service need not list any port.
    let unlisted = port.filter(|_| ports.is_empty());
    ports.retain(|it| port.is_none() || it.port == port);
    ensure!(
        !ports.is_empty() || unlisted.is_some(),
        "name a port that the Service {namespace}/{name} has, as in svc/{name}:PORT"
    );
    let selector = format!("kubernetes.io/service-name={name}");
    let mut backends = BTreeSet::new();
    for slice in cluster.kubectl.list::<EndpointSlice>("endpointslices", Some(namespace), &selector)? {
        let behind = slice.ports.iter().flatten().filter(|it| ports.iter().any(|own| own.name == it.name));
        for port in behind.filter_map(|it| it.port).chain(unlisted) {
            // A slice may hold host names instead.
            let addresses = slice.endpoints.iter().flatten().flat_map(|it| &it.addresses);
            backends.extend(addresses.filter_map(|it| it.parse().ok()).map(|ip| SocketAddr::new(ip, port)));
        }
    }
    ensure!(
        backends.len() <= MAX_ADDRESSES,
        "the Service has {} addresses and ports, and the limit is {MAX_ADDRESSES}; name one port, or use :PORT",
        backends.len()
    );
    Ok(backends)
}
