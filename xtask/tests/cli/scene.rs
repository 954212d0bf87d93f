//! What these tests share: a node with one leaking and one healthy pod, and a way to run a command.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xtask::{
    lab::{Agent, Lab, Network, Pod},
    shell::{PATIENCE, eventually},
    workload::{Action, Puppet},
};

/// Makes sockets stale soon, so that a finding that goes by their number alone opens quickly.
pub const QUICK: [&str; 4] = ["--window", "4s", "--stale-after", "300ms"];
pub const LEAKING: &str = "shop/checkout-7d9f6c5b8d-x2k4p";
pub const HEALTHY: &str = "shop/pool-0";
/// The address of the server that resets each connection in [`leak`].
pub const GATEWAY: &str = "127.0.0.1:8443";

/// [`LEAKING`] holds 120 dead descriptors, and [`HEALTHY`] a pool of 200 connections.
pub struct Scene {
    pub agent: Agent,
    pub leaking_pod: Pod,
    pub leaker: Puppet,
    pub network: Network,
    pub gateway: Puppet,
    _database: Puppet,
    pub pooler: Puppet,
    pub lab: Lab,
}

impl Scene {
    /// Returns once the agent has the finding.
    pub fn new(flags: &[&str]) -> Result<Self> {
        let (lab, network) = (Lab::new()?, Network::new()?);
        let agent = lab.agent(&[&QUICK, &["--node", "worker-1"][..], flags].concat())?;
        let mut database = lab.outside(&network)?.puppet("database")?;
        let mut pooler = lab.pod_on(&network, HEALTHY)?.puppet("pooler")?;
        let address = database.listen("127.0.0.1:5432")?;
        pooler.connect(&mut database, address, "pool", 200)?;
        let leaking_pod = lab.pod_on(&network, LEAKING)?;
        let mut leaker = leaking_pod.puppet("checkout")?;
        let mut gateway = lab.outside(&network)?.puppet("gateway")?;
        gateway.listen(GATEWAY)?;
        leak(&mut leaker, &mut gateway, 120)?;
        eventually(PATIENCE, || {
            ensure!(
                lab.json(&["findings", "--all"])?["findings"][0]["evidence"]["sockets"] == 120,
                "no finding"
            );
            Ok(())
        })?;
        Ok(Self { agent, leaking_pod, leaker, network, gateway, _database: database, pooler, lab })
    }

    pub fn run(&self, arguments: &[&str]) -> Result<Ran> {
        run(&mut self.lab.kleak(arguments)?)
    }
}

/// Leaves `client` with `count` more dead descriptors.
pub fn leak(client: &mut Puppet, gateway: &mut Puppet, count: usize) -> Result<()> {
    client.connect(gateway, GATEWAY.parse()?, "dead", count)?;
    gateway.each("dead", &[Action::LingerZero])?;
    gateway.close("dead")
}

/// The outcome of a command.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

pub fn run(command: &mut Command) -> Result<Ran> {
    let output = command.stdin(Stdio::null()).output()?;
    Ok(Ran {
        status: output.status.code(),
        out: String::from_utf8(output.stdout)?,
        err: String::from_utf8(output.stderr)?,
    })
}

impl Ran {
    /// Its standard output, if it succeeded in silence.
    #[track_caller]
    pub fn quiet_success(self) -> String {
        assert_eq!((self.status, self.err.as_str()), (Some(0), ""), "{self:#?}");
        self.out
    }

    /// Asserts its status, and that its standard error has `words`.
    #[track_caller]
    pub fn assert(&self, status: i32, words: &str) {
        assert!(
            self.status == Some(status) && self.err.contains(words),
            "not {status}, {words:?}: {self:#?}"
        );
    }
}

/// Fails unless `text` has all of `parts`, in this order.
pub fn in_order(text: &str, parts: &[&str]) -> Result<()> {
    let mut rest = text;
    for part in parts {
        rest =
            rest.split_once(part).with_context(|| format!("{part:?} is missing or misplaced in:\n{text}"))?.1;
    }
    Ok(())
}
