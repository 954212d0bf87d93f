//! A client pod and a server pod on one network, each following a plan.

use std::{net::SocketAddr, ops::Range, time::Duration};

use anyhow::{Result, ensure};

use super::{network::Network, pod::Pod, sandbox::Lab};
use crate::workload::play::{self, Act, Call, Listener, Manner, Plan, Player, Reception};

/// What two pods do with each other. Times are in seconds.
#[derive(Clone, Debug)]
pub struct Pair {
    /// Where the client connects, unless a call says otherwise.
    pub to: SocketAddr,
    /// The connections of the client.
    pub calls: Vec<Call>,
    /// What the server does with them; `None` if nothing listens.
    pub reception: Option<Reception>,
}

impl Pair {
    /// A server at `address` that does `acts` with each connection, and no call yet.
    pub fn serving(address: &str, acts: &[Act]) -> Self {
        Self::with(address, Some(Reception::Accept(acts.into())))
    }

    /// The same with any reception.
    pub fn with(address: &str, reception: Option<Reception>) -> Self {
        Self {
            to: address.parse().expect("addresses are written in the source"),
            calls: Vec::new(),
            reception,
        }
    }

    /// Adds `count` calls, evenly over `span`. `acts` gives those of each by its number and time.
    #[must_use]
    pub fn each(mut self, span: Range<f64>, count: u32, mut acts: impl FnMut(u32, f64) -> Vec<Act>) -> Self {
        for number in 0..count {
            let at = span.start + (span.end - span.start) * f64::from(number) / f64::from(count);
            self.calls.push(Call {
                at,
                to: self.to,
                from: None,
                manner: Manner::Answered,
                acts: acts(number, at),
            });
        }
        self
    }

    /// Adds `count` calls, evenly over `span`, all alike.
    #[must_use]
    pub fn calls(self, span: Range<f64>, count: u32, acts: &[Act]) -> Self {
        self.each(span, count, |_, _| acts.into())
    }

    /// Changes every call so far, given its number.
    #[must_use]
    pub fn changing(mut self, change: impl Fn(u32, &mut Call)) -> Self {
        (0..).zip(&mut self.calls).for_each(|(number, call)| change(number, call));
        self
    }

    /// Makes every call so far in this manner.
    #[must_use]
    pub fn made(self, manner: Manner) -> Self {
        self.changing(|_, call| call.manner = manner)
    }
}

/// Pairs that play side by side.
#[derive(Default)]
pub struct Cast {
    players: Vec<Player>,
}

impl Cast {
    /// Sets up a pair, and returns the client's pod. Each end is `NAMESPACE/POD` and a process name;
    /// a server without a name is out of the agent's sight.
    pub fn add(
        &mut self,
        lab: &Lab,
        pair: &Pair,
        client: (&str, &str),
        server: Option<(&str, &str)>,
    ) -> Result<Pod> {
        let network = Network::new()?;
        if let Some(reception) = pair.reception.clone() {
            // One listener takes IPv4 and IPv6, to any address.
            let address = SocketAddr::new(std::net::Ipv6Addr::UNSPECIFIED.into(), pair.to.port());
            let plan = Plan { listeners: vec![Listener { address, reception }], calls: Vec::new() };
            let (pod, process) = match server {
                Some((pod, process)) => (lab.pod_on(&network, pod)?, process),
                None => (lab.outside(&network)?, "server"),
            };
            self.players.push(Player::prepare(&mut pod.workload(process, &["play"])?, &plan)?);
        }
        let pod = lab.pod_on(&network, client.0)?;
        let plan = Plan { listeners: Vec::new(), calls: pair.calls.clone() };
        self.players.push(Player::prepare(&mut pod.workload(client.1, &["play"])?, &plan)?);
        Ok(pod)
    }

    /// Starts them all, and returns a clock that gives the seconds since.
    pub fn begin(&mut self) -> Result<impl Fn() -> f64 + use<>> {
        let start = play::now() + Duration::from_millis(300);
        self.players.iter_mut().try_for_each(|player| player.begin(start))?;
        Ok(move || play::now().as_secs_f64() - start.as_secs_f64())
    }

    /// Fails if a player has failed.
    pub fn check(&mut self) -> Result<()> {
        for player in &mut self.players {
            let status = player.0.0.try_wait()?;
            ensure!(status.is_none_or(|status| status.code().is_none()), "a player ended with {status:?}");
        }
        Ok(())
    }
}
