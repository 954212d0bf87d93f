//! The names of Services on real sockets, when the list is late and when a balancer works in `connect`.

mod api;
mod balancer;

use std::{
    net::SocketAddr,
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use serde_json::Value;
use xtask::{
    lab::{Agent, Lab},
    shell::{PATIENCE, eventually},
    workload::Step,
};

use self::{
    api::{Api, DB, KUBERNETES},
    balancer::{BACKEND_PORT, Balancer, PORT, Ports},
};
use crate::{
    counting::{counting, expect_by},
    scene::{Pair, QUICK},
};

fn at(address: &str) -> SocketAddr {
    SocketAddr::new(address.parse().expect("the tests dial addresses"), PORT)
}

/// Waits until the client's counts of `metric`, by destination, are exactly these.
fn expect(agent: &Agent, metric: &str, wanted: &str) -> Result<()> {
    expect_by(agent, metric, &[("process", "client")], "destination", wanted)
}

#[test]
fn connections_that_are_older_than_the_first_list_get_their_names() -> Result<()> {
    counting(|lab| {
        let api = Api::start(&lab)?;
        let mut pair = Pair::new(&lab, "shop", &format!("0.0.0.0:{PORT}"))?;
        pair.client.connect(&mut pair.server, at(KUBERNETES), "watches", 2)?;
        pair.client.connect(&mut pair.server, at(DB[0]), "pool", 3)?;
        let agent = lab.agent(&[&QUICK[..], &["--kubeconfig", &api.kubeconfig]].concat())?;
        expect(&agent, "kleak_sockets", "127.96.0.1:80=2 127.96.0.7:80=3")?;
        api.answer()?;
        expect(&agent, "kleak_sockets", "apiserver=2 shop/db:80=3")
    })
}

/// The one finding about a client that is refused 40 times a second by 20 backends, each too seldom for a storm.
fn storm(ports: Ports) -> Result<Value> {
    let lab = Lab::new()?;
    let api = Api::start(&lab)?;
    api.answer()?;
    let _agent = lab.agent(&[&QUICK[..], &["--window", "4s", "--kubeconfig", &api.kubeconfig]].concat())?;
    let pod = lab.pod("shop/cart")?;
    let (_balancer, mut client) = (Balancer::attach(&pod, ports)?, pod.puppet("client")?);
    let (stop, stopped) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let retries = scope.spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                let connect = Step::Connect { set: "retries".into(), to: at(DB[0]), count: 4, wait: true };
                ensure!(client.take(&connect)? == 4, "a connect was not refused");
                client.close("retries")?;
            }
            Ok(())
        });
        let finding = eventually(PATIENCE, || {
            let report = lab.json(&["findings"])?;
            let [finding] = report["findings"].as_array().map_or(&[][..], Vec::as_slice) else {
                anyhow::bail!("not exactly one finding: {report}");
            };
            Ok(finding.clone())
        });
        drop(stop);
        retries.join().expect("the client does not panic").and(finding)
    })
}

#[test]
fn refusals_that_a_balancer_spreads_over_its_backends_are_one_storm_at_the_service() -> Result<()> {
    let finding = storm(Ports::Different)?;
    assert_eq!([&finding["kind"], &finding["destination"]], ["reset_storm", "shop/db:80"]);
    Ok(())
}

#[test]
fn connections_through_a_balancer_are_counted_for_the_service_and_show_their_backend() -> Result<()> {
    counting(|lab| {
        let api = Api::start(&lab)?;
        api.answer()?;
        let agent = lab.agent(&[&QUICK[..], &["--kubeconfig", &api.kubeconfig]].concat())?;
        let pod = lab.pod("shop/cart")?;
        let (mut client, mut server) = (pod.puppet("client")?, pod.puppet("server")?);
        let _balancer = Balancer::attach(&pod, Ports::Same)?;
        server.listen(&format!("0.0.0.0:{BACKEND_PORT}"))?;

        for address in [DB[0], DB[1], &format!("::ffff:{}", DB[0])] {
            client.connect(&mut server, at(address), "pool", 10)?;
        }
        client.connect(&mut server, at(KUBERNETES), "watches", 2)?;
        client.connect(&mut server, SocketAddr::from(([0; 4], BACKEND_PORT)), "unspecified", 1)?;
        for metric in ["kleak_sockets", "kleak_connections_opened_total"] {
            expect(&agent, metric, "127.0.0.1:8080=1 apiserver=2 shop/db:80=30")?;
        }
        let explanation = lab.json(&["explain", "shop/cart"])?.to_string();
        assert!(explanation.contains(r#""peer":"127.0.1."#), "{explanation}");
        assert!(!explanation.contains(r#""peer":"127.96."#), "{explanation}");

        // A census keeps their records, though a record's port is not the one that was dialled.
        client.close("pool")?;
        server.close("pool")?;
        expect(&agent, "kleak_connections_closed_total", "shop/db:80=30")
    })
}

#[test]
fn with_state_they_keep_the_service_s_name_over_a_restart_though_the_api_server_does_not_answer() -> Result<()>
{
    counting(|lab| {
        let state = lab.path("state");
        let start = |api: &Api| {
            lab.agent(&[&QUICK[..], &["--state", &state, "--kubeconfig", &api.kubeconfig]].concat())
        };
        let api = Api::start(&lab)?;
        api.answer()?;
        let mut agent = start(&api)?;
        let pod = lab.pod("shop/cart")?;
        let (mut client, mut server) = (pod.puppet("client")?, pod.puppet("server")?);
        let _balancer = Balancer::attach(&pod, Ports::Same)?;
        server.listen(&format!("0.0.0.0:{BACKEND_PORT}"))?;
        client.connect(&mut server, at(DB[0]), "pool", 10)?;
        expect(&agent, "kleak_sockets", "shop/db:80=10")?;

        agent.process.end(Signal::TERM)?;
        let silent = Api::start(&lab)?;
        expect(&start(&silent)?, "kleak_sockets", "shop/db:80=10")
    })
}
