//! `kleak clients`, and the clients in `explain` of a server.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use xtask::{
    lab::{Lab, Network},
    shell::{PATIENCE, eventually},
    workload::Action,
};

use crate::scene::{QUICK, in_order, run};

#[test]
fn a_servers_clients_are_named_by_workload_with_what_they_hold_and_do_not_use() -> Result<()> {
    let (lab, network) = (Lab::new()?, Network::new()?);
    let _agent = lab.agent(&QUICK)?;
    let mut server = lab.pod_on(&network, "db/pg-0")?.puppet("postgres")?;
    let address = server.listen("127.0.0.1:5432")?;
    let mut clients = Vec::new();
    for (pod, count) in
        [("shop/cart-7d9f6c5b8d-x2k4p", 9), ("shop/cart-7d9f6c5b8d-bbbbb", 7), ("ops/cron-0", 2)]
    {
        let mut client = lab.pod_on(&network, pod)?.puppet("app")?;
        client.connect(&mut server, address, "all", count)?;
        clients.push(client);
    }
    let mut stranger = lab.outside(&network)?.puppet("stranger")?;
    stranger.connect(&mut server, address, "all", 1)?;

    let brief = |answer: Value| -> Value {
        let clients = answer["clients"].as_array().into_iter().flatten();
        clients.map(|it| json!([it["workload"], it["sockets"], it["unused"]])).collect()
    };
    let expected = json!([["cart", 9, 9], ["cart", 7, 7], ["cron", 2, 0], ["", 1, 1]]);
    for question in [["clients", "127.0.0.1:5432"], ["clients", ":5432"], ["explain", "db/pg-0"]] {
        eventually(PATIENCE, || {
            clients[2].each("all", &[Action::Write(300)])?;
            let found = brief(lab.json(&question)?);
            ensure!(found == expected, "{question:?} gives {found}");
            Ok(())
        })?;
    }
    let table = run(&mut lab.kleak(&["clients", "localhost:5432"])?)?.quiet_success();
    in_order(&table, &["HELD", "OLDEST", "shop/cart ", " 16 ", "ops/cron ", "127.0.0.1", "19 connections"])?;
    in_order(&run(&mut lab.kleak(&["clients", ":1"])?)?.quiet_success(), &["No connections to :1."])
}
