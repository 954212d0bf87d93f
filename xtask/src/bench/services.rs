//! Memory under a large and hostile API server: 60,000 Services, a huge error, a line without an end, and a second list.

use std::{
    io::{BufRead, BufReader, BufWriter, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::mpsc,
    time::Duration,
};

use anyhow::{Context, Result};
use serde_json::json;

use super::report::Report;
use crate::lab::{Lab, kubeconfig, process};

const SERVICES: u32 = 60_000;
/// A node that knows so many Services lists again at a random time within 10 minutes.
const PATIENCE: Duration = Duration::from_mins(12);

pub fn run(lab: &Lab, report: &mut Report) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let agent = lab.agent(&["--interval=1s", "--kubeconfig", &kubeconfig(lab, listener.local_addr()?)?])?;
    let pid = agent.process.pid();
    agent.fresh_metrics()?;
    process::reset_peak_memory(pid)?;
    let before = process::memory(pid, "VmRSS")?;

    let (done, finished) = mpsc::channel();
    std::thread::spawn(move || serve(&listener, &done));
    finished.recv_timeout(PATIENCE).context("the agent did not list twice")?;
    agent.fresh_metrics()?;
    let more = process::memory(pid, "VmHWM")? - before;
    report.at_most("60,000 Services of 2 KB twice, and endless answers", more, "MiB more", 24.0);
    Ok(())
}

/// Answers the first watch with an error of 300 MiB, the second with a line as long, and signals `done` at the third.
fn serve(listener: &TcpListener, done: &mpsc::Sender<()>) {
    let (mut waiting, mut heads) = (Vec::new(), ["500 Internal Server Error", "200 OK"].into_iter());
    for stream in listener.incoming().flatten() {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request: String = lines.take_while(|line| !line.is_empty()).collect();
        // The agent hangs up on what is too long.
        let _ = match (request.contains("/api/v1/services"), request.contains("watch=true")) {
            (true, false) => list(&stream),
            (true, true) => match heads.next() {
                Some(head) => flood(&stream, head),
                None => done.send(()).map_err(Into::into),
            },
            (false, _) => {
                waiting.push(stream);
                continue;
            }
        };
    }
}

fn list(stream: &TcpStream) -> Result<()> {
    let mut output = BufWriter::new(stream);
    write!(output, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{{\"items\":[")?;
    for index in 0..SERVICES {
        let metadata = json!({
            "namespace": format!("team-{}", index % 500),
            "name": format!("service-{index}"),
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "x".repeat(1800)},
        });
        let spec = json!({"clusterIPs": [Ipv4Addr::from(0x0a60_0000 + index)], "ports": [{"port": 80}, {"port": 443}]});
        write!(
            output,
            "{}{}",
            if index == 0 { "" } else { "," },
            json!({"metadata": metadata, "spec": spec})
        )?;
    }
    write!(output, r#"],"metadata":{{"resourceVersion":"1"}}}}"#)?;
    Ok(output.flush()?)
}

fn flood(mut stream: &TcpStream, head: &str) -> Result<()> {
    write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n")?;
    let block = vec![b'x'; 1 << 20];
    Ok((0..300).try_for_each(|_| stream.write_all(&block))?)
}
