//! The control socket: who may serve it, and what a client can make it do.

use std::{
    fs,
    io::{ErrorKind, Read, Write},
    os::unix::{fs::PermissionsExt, net::UnixStream},
};

use anyhow::Result;
use rustix::process::Signal;
use serde_json::json;
use xtask::{
    lab::{Lab, process},
    shell::PATIENCE,
};

use crate::scene::run;

fn connect(lab: &Lab) -> Result<UnixStream> {
    let stream = UnixStream::connect(lab.folder().join("kleak.sock"))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    Ok(stream)
}

#[test]
fn a_second_agent_is_refused_and_a_killed_one_can_be_replaced() -> Result<()> {
    let lab = Lab::new()?;
    let socket = lab.folder().join("kleak.sock");
    let mut first = lab.agent(&[])?;
    assert_eq!(fs::metadata(&socket)?.permissions().mode() & 0o777, 0o600);
    run(&mut lab.kleak(&["agent"])?)?.assert(1, "another agent is already running");
    assert_eq!(lab.json(&["findings"])?, json!({"findings": []}));

    first.process.end(Signal::KILL)?;
    assert!(socket.exists());
    run(&mut lab.kleak(&["findings"])?)?.assert(1, "no agent is running");
    let mut next = lab.agent(&[])?;
    assert_eq!(lab.json(&["findings"])?, json!({"findings": []}));
    assert!(next.process.end(Signal::TERM)?.success());
    assert!(!socket.exists());
    Ok(())
}

#[test]
fn an_unusable_socket_path_is_refused_and_no_file_is_lost() -> Result<()> {
    let lab = Lab::new()?;
    let file = lab.folder().join("notes");
    fs::write(&file, "precious")?;
    run(lab.kleak(&["agent", "--socket"])?.arg(&file))?.assert(1, "is not a socket");
    assert_eq!(fs::read_to_string(&file)?, "precious");
    run(lab.kleak(&["agent", "--socket"])?.arg(lab.folder().join("x".repeat(200))))?.assert(1, "108 bytes");
    Ok(())
}

#[test]
fn silent_clients_cost_few_descriptors_and_are_dropped() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&[])?;
    let descriptors = || process::descriptors(agent.process.pid());
    let before = descriptors()?;
    let mut silent = (0..30).map(|_| connect(&lab)).collect::<Result<Vec<_>>>()?;
    assert_eq!(agent.get("/healthz")?.0, 200);
    // The agent serves 16 clients at once. The 3 are for the health check's connection, or a census, that is not over yet.
    assert!(descriptors()? <= before + 16 + 3);
    assert_eq!(lab.json(&["findings"])?, json!({"findings": []}));
    assert_eq!(silent[0].read(&mut [0])?, 0);
    Ok(())
}

#[test]
fn an_endless_or_garbled_request_is_refused() -> Result<()> {
    let lab = Lab::new()?;
    let _agent = lab.agent(&[])?;
    let error = connect(&lab)?.write_all(&vec![b'['; 16 << 20]).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset), "{error}");

    let (mut client, mut answer) = (connect(&lab)?, String::new());
    client.write_all(b"hello\n")?;
    client.read_to_string(&mut answer)?;
    assert!(answer.contains("cannot read the request"), "{answer}");
    assert_eq!(lab.json(&["findings"])?, json!({"findings": []}));
    Ok(())
}
