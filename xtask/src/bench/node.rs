//! A full node at default settings.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Report, median, populate};
use crate::lab::{Lab, Metrics, Network, process};

const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const SCRAPES: usize = 8;

pub fn run(lab: &Lab, report: &mut Report) -> Result<()> {
    let agent = lab.agent(&[])?;
    let _pods = populate(lab, &Network::new()?, 110, 10_000)?;
    ensure!(agent.fresh_metrics()?.count("kleak_sockets", &[]) == 10_000, "kleak missed sockets");

    let (began, before) = (Instant::now(), process::cpu_time(agent.process.pid())?);
    let (mut scrapes, mut series) = (Vec::new(), 0);
    for _ in 0..SCRAPES {
        std::thread::sleep(SCRAPE_INTERVAL);
        let asked = Instant::now();
        let text = agent.get("/metrics")?.1;
        scrapes.push(asked.elapsed().as_secs_f64() * 1e3);
        series = Metrics::parse(&text)?.0.len();
    }
    let percent = 100.0
        * process::cpu_time(agent.process.pid())?.saturating_sub(before).div_duration_f64(began.elapsed());
    report.target(
        "110 pods and 10,000 sockets, scraped every 15 s",
        &format!("{percent:.2}% of a core"),
        "0.3%",
        percent <= 0.3,
    );
    let scrape = median(scrapes);
    report.target(&format!("  a scrape of {series} series"), &format!("{scrape:.1} ms"), "20", scrape < 20.0);
    Ok(())
}
