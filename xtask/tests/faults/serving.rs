//! What a scrape holds, and clients that hold on to the metrics port.

use std::{
    ffi::OsStr,
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    os::unix::ffi::OsStrExt,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use xtask::{
    lab::{Lab, process},
    shell::{PATIENCE, eventually},
    workload::Step,
};

use crate::QUICK;

#[test]
fn hostile_process_names_give_metrics_that_promtool_passes_and_plain_log_lines() -> Result<()> {
    let names: [(&[u8], &str); 4] = [
        (br#"a"b\c{d}"#, r#"a"b\c{d}"#),
        (b"one\ntwo\r", r"one\ntwo\r"),
        (b"\x1b[2J\x1b]0;x\x07", r"\u{1b}[2J\u{1b}]0;x\u{7}"),
        (b"bad\xff\xfe", "bad\u{fffd}\u{fffd}"),
    ];
    let lab = Lab::new()?;
    let agent = lab.agent(&[&QUICK[..], &["--stale-after", "1s"]].concat())?;
    let mut processes = Vec::new();
    for (name, _) in names {
        let mut process = lab.pod("odd/names")?.puppet(OsStr::from_bytes(name))?;
        process.listen("0.0.0.0:80")?;
        process.connect_to_self(None, 3, 1)?;
        process.take(&Step::Connect {
            set: "dead".into(),
            to: "127.0.0.1:1".parse()?,
            count: 120,
            wait: true,
        })?;
        processes.push(process);
    }
    eventually(PATIENCE, || {
        let metrics = agent.fresh_metrics()?;
        for (_, shown) in names {
            ensure!(
                metrics.count("kleak_finding", &[("process", shown), ("kind", "dead_fd")]) == 1,
                "no finding for {shown}"
            );
        }
        Ok(())
    })?;

    let mut promtool = Command::new(xtask::tools::prometheus("promtool")?)
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .spawn()?;
    promtool.stdin.take().unwrap().write_all(agent.get("/metrics")?.1.as_bytes())?;
    assert!(promtool.wait()?.success());

    agent.fresh_metrics()?;
    let log = agent.log()?;
    assert_eq!(
        log.lines().filter(|line| line.contains("finding opened") && line.contains("pids=")).count(),
        names.len()
    );
    assert!(!log.contains(|character: char| character.is_control() && character != '\n'), "{log:?}");
    Ok(())
}

#[test]
fn idle_and_slow_clients_are_bounded_and_cannot_lock_out_a_scrape() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&[])?;
    let before = process::descriptors(agent.process.pid())?;
    let mut clients = Vec::new();
    for index in 0..500 {
        let mut client = TcpStream::connect(agent.address)?;
        client.set_read_timeout(Some(PATIENCE))?;
        if index % 2 == 0 {
            client.write_all(b"GET /metrics HTTP/1.1\r\nHost: ")?;
        }
        clients.push(client);
    }
    assert_eq!([agent.get("/metrics")?.0, agent.get("/healthz")?.0], [200, 200]);
    // The agent serves 64 clients at once.
    assert!(process::descriptors(agent.process.pid())? <= before + 70);
    for mut client in clients {
        // The agent must have closed or reset each one. Otherwise the read times out.
        if let Err(error) = client.read_to_end(&mut Vec::new()) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
    }
    Ok(())
}

#[test]
fn clients_that_never_read_their_answer_share_one_copy_of_it() -> Result<()> {
    const CLIENTS: usize = 60;
    let lab = Lab::new()?;
    let agent = lab.agent(&["--interval", "5s"])?;
    let mut pods = Vec::new();
    for index in 0..80 {
        let mut app = lab.pod(&format!("many/{index:x>100}"))?.puppet("app")?;
        app.listen("0.0.0.0:80")?;
        app.connect_to_self(None, 10, 10)?;
        app.connect_to_self(Some("held"), 10, 10)?;
        pods.push(app);
    }
    agent.fresh_metrics()?;
    let answer_mib = agent.get("/metrics")?.1.len() as f64 / f64::from(1 << 20);
    assert!(answer_mib > 0.5, "{answer_mib}");

    let before = process::memory(agent.process.pid(), "VmRSS")?;
    let mut clients = Vec::new();
    for _ in 0..CLIENTS {
        let mut client = TcpStream::connect(agent.address)?;
        client.write_all(b"GET /metrics HTTP/1.1\r\n\r\n")?;
        client.read_exact(&mut [0; 12])?;
        clients.push(client);
    }
    let grown = process::memory(agent.process.pid(), "VmRSS")? - before;
    assert!(grown < answer_mib * CLIENTS as f64 / 4.0, "{grown} MiB more for answers of {answer_mib} MiB");
    Ok(())
}

#[test]
fn odd_requests_get_their_status() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&[])?;
    let huge = format!("GET /metrics HTTP/1.1\r\nCookie: {}", "x".repeat(16 * 1024 - 31));
    let requests = [
        ("GET /readyz?verbose HTTP/1.0\r\n\r\n", "200"),
        ("GET /findings HTTP/1.1\r\n\r\n", "404"),
        ("POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", "405"),
        ("\x16\x03\x01 not HTTP\r\n\r\n", "400"),
        (&huge, "431"),
    ];
    for (request, status) in requests {
        let mut client = TcpStream::connect(agent.address)?;
        client.write_all(request.as_bytes())?;
        let mut answer = [0; 12];
        client.read_exact(&mut answer)?;
        assert_eq!(&answer[9..], status.as_bytes(), "{}", &request[..16]);
    }
    Ok(())
}
