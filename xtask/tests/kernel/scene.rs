//! A client pod and a server pod on one network, and what the agent says about them.

use std::net::SocketAddr;

use anyhow::Result;
use xtask::{
    lab::{Agent, Lab, Metrics, Network},
    workload::Puppet,
};

use crate::counting::{counting, expect_in};

/// A census every 100 ms, with series that outlast any test.
pub const QUICK: [&str; 2] = ["--interval", "100ms"];

/// Where a server listens and what its client dials: IPv4, IPv6, and IPv4 through IPv6 sockets.
pub const FAMILIES: [&str; 3] = ["127.0.0.1:0", "[::1]:0", "[::ffff:127.0.0.1]:0"];

pub struct Pair {
    pub client: Puppet,
    pub server: Puppet,
    pub to: SocketAddr,
    name: String,
}

impl Pair {
    /// The pods `NAME/client` and `NAME/server`.
    pub fn new(lab: &Lab, name: &str, address: &str) -> Result<Self> {
        Self::on(lab, &Network::new()?, name, address)
    }

    /// The same on a given network.
    pub fn on(lab: &Lab, network: &Network, name: &str, address: &str) -> Result<Self> {
        let mut server = lab.pod_on(network, &format!("{name}/server"))?.puppet("server")?;
        let client = lab.pod_on(network, &format!("{name}/client"))?.puppet("client")?;
        Ok(Self { client, to: server.listen(address)?, server, name: name.into() })
    }

    pub fn connect(&mut self, set: &str, count: usize) -> Result<()> {
        self.client.connect(&mut self.server, self.to, set, count)
    }

    /// Waits until each side's [`summary`] is exactly this.
    pub fn expect(&self, agent: &Agent, client: &str, server: &str) -> Result<()> {
        expect(agent, &[("namespace", &self.name), ("pod", "client")], client)?;
        expect(agent, &[("namespace", &self.name), ("pod", "server")], server)
    }
}

/// A server that the agent does not see, and a way to connect to it.
pub struct Backend {
    pub network: Network,
    server: Puppet,
    to: SocketAddr,
}

impl Backend {
    pub fn new(lab: &Lab) -> Result<Self> {
        let network = Network::new()?;
        let mut server = lab.outside(&network)?.puppet("backend")?;
        Ok(Self { to: server.listen(FAMILIES[0])?, network, server })
    }

    /// Makes `client` open `count` connections to it, and gives the client back.
    pub fn serve(&mut self, mut client: Puppet, count: usize) -> Result<Puppet> {
        client.connect(&mut self.server, self.to, "all", count)?;
        Ok(client)
    }
}

/// The [`summary`] of a client that has opened `count` connections and holds them all.
pub fn holding(count: usize) -> String {
    format!("held established={count}; opened outbound={count}")
}

/// Runs `scene` for each address family, under one agent.
pub fn in_each_family(scene: impl Fn(&mut Pair, &Agent) -> Result<()>) -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let mut families = ["ipv4", "ipv6", "mapped"].into_iter().zip(FAMILIES);
        families.try_for_each(|(name, address)| scene(&mut Pair::new(&lab, name, address)?, &agent))
    })
}

/// The series with `labels` in one line, as in `held established=3; opened outbound=3`. It has every count that is not
/// zero, so that a stray one fails a test too.
fn summary(metrics: &Metrics, labels: &[(&str, &str)]) -> String {
    let parts = [
        ("held", "kleak_sockets", "state"),
        ("opened", "kleak_connections_opened_total", "direction"),
        ("closed", "kleak_connections_closed_total", "direction"),
        ("wrote", "kleak_writes_after_fin_total", "outcome"),
        ("sent", "kleak_resets_sent_total", "cause"),
        ("received", "kleak_resets_received_total", "outcome"),
        ("queued", "kleak_accept_queue_length", "direction"),
    ];
    let parts = parts.map(|(word, metric, by)| (word, metrics.by(metric, labels, by)));
    let parts = parts
        .iter()
        .filter(|(_, values)| !values.is_empty())
        .map(|(word, values)| format!("{word} {values}"));
    parts.collect::<Vec<_>>().join("; ")
}

/// Waits until the [`summary`] of the series with `labels` is exactly `wanted`.
pub fn expect(agent: &Agent, labels: &[(&str, &str)], wanted: &str) -> Result<()> {
    expect_in(agent, &format!("{labels:?}"), |metrics| summary(metrics, labels), wanted)
}

/// `IP:PORT` as kleak writes it.
pub fn destination(address: SocketAddr) -> String {
    SocketAddr::new(address.ip().to_canonical(), address.port()).to_string()
}
