//! A full node at default settings.

use std::{
    fs,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{
    populate::populate,
    report::{Report, median},
};
use crate::{
    lab::{Lab, Network, process},
    workload::{Descriptor, Puppet},
};

const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const SCRAPES: usize = 8;
const DEFAULT_MAX_SERIES: usize = 10_000;

pub fn run(lab: &Lab, report: &mut Report) -> Result<()> {
    let agent = lab.agent(&[])?;
    let mut apps = populate(lab, &Network::new()?, 110, 10_000)?;
    open_other_descriptors(lab, &mut apps)?;
    let held = apps.iter().map(|app| process::descriptors(app.pid())).sum::<Result<usize>>()?;
    let metrics = agent.fresh_metrics()?;
    let counted = ["kleak_sockets", "kleak_descriptors"].map(|name| metrics.count(name, &[]));
    ensure!(
        counted == [10_000, held as u64],
        "of 10000 sockets and {held} descriptors kleak saw {counted:?}"
    );

    let (began, before) = (Instant::now(), process::cpu_time(agent.process.pid())?);
    let mut scrapes = Vec::new();
    for _ in 0..SCRAPES {
        std::thread::sleep(SCRAPE_INTERVAL);
        scrapes.push(scrape(agent.address)?.as_secs_f64() * 1e3);
    }
    let percent = 100.0
        * process::cpu_time(agent.process.pid())?.saturating_sub(before).div_duration_f64(began.elapsed());
    report.target(
        "110 pods, 10,000 sockets, 30,000 other descriptors",
        &format!("{percent:.2}% of a core"),
        "0.4%",
        percent <= 0.4,
    );
    let (scrape, metrics) = (median(scrapes), agent.metrics()?);
    report.target("  a scrape, of one every 15 s", &format!("{scrape:.1} ms"), "20", scrape < 20.0);
    let (series, dropped) = (metrics.0.len(), metrics.count("kleak_dropped_total", &[("reason", "series")]));
    report.target(
        "  its series",
        &format!("{series}, and {dropped} dropped"),
        &format!("{DEFAULT_MAX_SERIES} and 0"),
        series <= DEFAULT_MAX_SERIES && dropped == 0,
    );
    Ok(())
}

/// Shares out 30,000 descriptors: mostly files, then what runtimes use for children and event loops.
/// Every pod gets nearly every type, which is the worst case for the number of series.
fn open_other_descriptors(lab: &Lab, apps: &mut [Puppet]) -> Result<()> {
    let (folder, pods) = (lab.folder().join("data"), apps.len());
    fs::create_dir(&folder)?;
    let mix = [
        (Descriptor::NewFile(folder.clone()), 12_000),
        (Descriptor::Existing("/dev/null".into()), 1_000),
        (Descriptor::Unlinked(folder), 600),
        (Descriptor::Pipe, 6_000),
        (Descriptor::UnixPair, 4_000),
        (Descriptor::Eventfd, 2_400),
        (Descriptor::Epoll, 2_000),
        (Descriptor::Udp(Some(([127, 0, 0, 1], 8125).into())), 1_000),
        (Descriptor::Timerfd, 500),
        (Descriptor::Pidfd, 300),
        (Descriptor::Netlink, 150),
        (Descriptor::Inotify, 30),
        (Descriptor::Packet, 20),
    ];
    for (index, app) in apps.iter_mut().enumerate() {
        mix.iter().try_for_each(|(descriptor, all)| app.open("others", descriptor, (all + index) / pods))?;
    }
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
