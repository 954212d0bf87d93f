//! A full node at default settings.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{Report, median, populate};
use crate::lab::{Lab, Network, process};

const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const SCRAPES: usize = 8;

pub fn run(lab: &Lab, report: &mut Report) -> Result<()> {
    let agent = lab.agent(&[])?;
    let _pods = populate(lab, &Network::new()?, 110, 10_000)?;
    ensure!(agent.fresh_metrics()?.count("kleak_sockets", &[]) == 10_000, "kleak missed sockets");

    let (began, before) = (Instant::now(), process::cpu_time(agent.process.pid())?);
    let mut scrapes = Vec::new();
    for _ in 0..SCRAPES {
        std::thread::sleep(SCRAPE_INTERVAL);
        scrapes.push(scrape(agent.address)?.as_secs_f64() * 1e3);
    }
    let percent = 100.0
        * process::cpu_time(agent.process.pid())?.saturating_sub(before).div_duration_f64(began.elapsed());
    report.target(
        "110 pods and 10,000 sockets, scraped every 15 s",
        &format!("{percent:.2}% of a core"),
        "0.3%",
        percent <= 0.3,
    );
    let (scrape, series) = (median(scrapes), agent.metrics()?.0.len());
    report.target(&format!("  a scrape of {series} series"), &format!("{scrape:.1} ms"), "20", scrape < 20.0);
    Ok(())
}

/// The time from connecting to the last byte. An HTTP client in this unoptimised program would take most of it.
fn scrape(agent: SocketAddr) -> Result<Duration> {
    let (asked, mut answer) = (Instant::now(), Vec::new());
    let mut stream = TcpStream::connect(agent)?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    stream.read_to_end(&mut answer)?;
    let took = asked.elapsed();
    ensure!(String::from_utf8(answer)?.contains("\nprocess_cpu_seconds_total "), "the scrape is incomplete");
    Ok(took)
}
