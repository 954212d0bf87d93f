//! Who sent last on a socket, and what closed sockets had received. No output shows the latter, so the tests ask the control socket.

use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::{
    lab::{Agent, Lab},
    shell::{PATIENCE, eventually},
    workload::{Action::*, Puppet},
};

use crate::{
    counting::counting,
    scene::{FAMILIES, Pair, QUICK},
};

/// All that the agent knows of a puppet's one group in `direction`, after a fresh census.
fn group(lab: &Lab, agent: &Agent, puppet: &Puppet, direction: &str) -> Result<Value> {
    agent.fresh_metrics()?;
    let (mut stream, mut reply) = (UnixStream::connect(lab.folder().join("kleak.sock"))?, String::new());
    writeln!(stream, "{}", json!({"Explain": {"Pid": puppet.pid()}}))?;
    stream.read_to_string(&mut reply)?;
    let answer: Value = serde_json::from_str(&reply)?;
    let mut groups = answer["answer"]["Ok"]["explanation"]["groups"].as_array().into_iter().flatten();
    groups.find(|group| group["summary"]["direction"] == direction).cloned().context(reply)
}

/// Who sent last on a group's sockets: the distinct values of `last_word`, as in `null us`.
fn last_words(group: &Value) -> String {
    let sockets = group["samples"].as_array().into_iter().flatten();
    let mut words: Vec<_> = sockets.map(|socket| socket["last_word"].as_str().unwrap_or("null")).collect();
    words.sort_unstable();
    words.dedup();
    words.join(" ")
}

#[test]
fn the_last_word_follows_each_payload_and_no_handshake_or_fin() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let mut pair = Pair::new(&lab, "words", FAMILIES[0])?;
    let words = |pair: &Pair| -> Result<_> {
        let client = last_words(&group(&lab, &agent, &pair.client, "outbound")?);
        Ok([client, last_words(&group(&lab, &agent, &pair.server, "inbound")?)])
    };
    pair.connect("all", 3)?;
    assert_eq!(words(&pair)?, ["null", "null"]);
    pair.client.each("all", &[Write(10)])?;
    assert_eq!(words(&pair)?, ["us", "peer"]);
    pair.server.each("all", &[Read(10), Write(10)])?;
    assert_eq!(words(&pair)?, ["peer", "us"]);
    pair.client.each("all", &[Read(10), Write(10)])?;
    assert_eq!(words(&pair)?, ["us", "peer"]);
    pair.server.each("all", &[Shutdown])?;
    assert_eq!(words(&pair)?, ["us", "peer"]);
    Ok(())
}

#[test]
fn payloads_within_one_tick_are_told_apart_until_a_keepalive_hides_their_order() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let mut both = lab.pod("words/both")?.puppet("both")?;
    both.listen(FAMILIES[0])?;
    // The puppet holds both ends, and writes to the accepted one microseconds after the one that dialled.
    // So the one gets an answer at once, and the other follows what it received with a request that gets none.
    both.connect_to_self(Some("all"), 5, 1)?;
    both.each("all", &[Write(10), Read(10), Write(10)])?;
    let words = || -> Result<_> {
        let outbound = last_words(&group(&lab, &agent, &both, "outbound")?);
        Ok([outbound, last_words(&group(&lab, &agent, &both, "inbound")?)])
    };
    assert_eq!(words()?, ["peer", "us"]);

    both.each("all", &[Keepalive])?;
    eventually(PATIENCE, || {
        let outbound = last_words(&group(&lab, &agent, &both, "outbound")?);
        assert!(!outbound.contains("us"), "the reply to a keepalive was taken for that to a request");
        // Only a tie can become unknown, so this also shows that there were ties above.
        ensure!(outbound.contains("null"), "{outbound}");
        Ok(())
    })
}

#[test]
fn what_closed_outbound_sockets_had_received_is_summed_up_to_a_cap_for_each() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let mut pair = Pair::new(&lab, "bytes", FAMILIES[0])?;
        for (set, count, bytes) in
            [("silent", 2, 0), ("refused", 3, 100), ("served", 2, 20_000), ("held", 1, 7)]
        {
            pair.connect(set, count)?;
            pair.client.each(set, &[Write(5)])?;
            pair.server.each(set, &[Read(5), Write(bytes)])?;
            pair.server.close(set)?;
            pair.client.each(set, &[ReadToEnd])?;
        }
        ["silent", "refused", "served"].into_iter().try_for_each(|set| pair.client.close(set))?;
        pair.expect(
            &agent,
            "held close_wait=1; opened outbound=8; closed outbound=7",
            "opened inbound=8; closed inbound=8",
        )?;
        let sum = |puppet, direction| -> Result<_> {
            let group = group(&lab, &agent, puppet, direction)?;
            group["summary"]["events"]
                .as_array()
                .and_then(|events| events.last()?.as_u64())
                .context("no events")
        };
        assert_eq!(
            [sum(&pair.client, "outbound")?, sum(&pair.server, "inbound")?],
            [3 * 100 + 2 * 16_384, 0]
        );
        Ok(())
    })
}
