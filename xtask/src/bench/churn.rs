//! What the probes cost per connection, beside empty programs and `tcplife`, and that open connections cost nothing.

use std::{
    fs,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::report::{Report, figure_line, median};
use crate::{
    lab::{Lab, Running, bpf, process},
    shell::{PATIENCE, eventually},
    workload::{Action, Puppet},
};

const CONNECTIONS: u32 = 100_000;
const ROUNDS: usize = 5;

/// Microseconds per connection, with both of its ends.
struct Cost {
    kernel: f64,
    user: f64,
    wall: f64,
}

pub fn run(lab: &Lab, report: &mut Report) -> Result<()> {
    // The kernel times eBPF programs for as long as this descriptor is open.
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
    let (mut bare, mut empty, mut ours, mut theirs) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut hooked = Vec::new();
    for _ in 0..ROUNDS {
        bare.push(churn(lab)?);
        empty.push(with_empty_programs(lab)?);
        ours.push(with_kleak(lab)?);
        hooked.push(under_a_connect_hook(lab)?);
        theirs.push(with_tcplife(lab)?);
    }
    figure_line("A connection opened and closed, unwatched", &format!("{:.1} µs", median(bare)));
    let total = |name: &str, costs: &[Cost]| {
        let of = |part: fn(&Cost) -> f64| median(costs.iter().map(part).collect());
        let figure = format!(
            "{:.2} µs in eBPF, {:.2} µs in the process; the connection takes {:.1} µs",
            of(|cost| cost.kernel),
            of(|cost| cost.user),
            of(|cost| cost.wall)
        );
        figure_line(&format!("  watched by {name}"), &figure);
        of(|cost| cost.kernel + cost.user)
    };
    let (empty, ours, theirs) =
        (total("empty programs", &empty), total("kleak", &ours), total("tcplife", &theirs));
    report.target(
        "CPU per connection",
        &format!("{:.2} times the empty programs'", ours / empty),
        "2",
        ours <= 2.0 * empty,
    );
    figure_line("", &format!("1/{:.1} of tcplife's", theirs / ours));
    let hooked = total("kleak, under a connect hook", &hooked);
    figure_line("", &format!("{:.2} times the empty programs'", hooked / empty));
    open_connections(lab, report)
}

/// Returns the microseconds that one connection took.
fn churn(lab: &Lab) -> Result<f64> {
    let mut app = lab.pod("bench/churn")?.puppet("app")?;
    app.listen("0.0.0.0:80")?;
    let began = Instant::now();
    // Enough addresses that the search for a free port stays short.
    app.connect_to_self(None, CONNECTIONS, 64)?;
    Ok(per_connection(began.elapsed()))
}

fn per_connection(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6 / f64::from(CONNECTIONS)
}

/// What the process `pid` and its programs spend on one churn, until `done` says that it has all been reported.
fn measure(lab: &Lab, pid: u32, done: impl Fn() -> Result<()>) -> Result<Cost> {
    let spent = || -> Result<_> {
        let programs = process::descriptor_values(pid, "run_time_ns")?;
        Ok((Duration::from_nanos(programs.iter().sum()), process::cpu_time(pid)?))
    };
    let before = spent()?;
    let wall = churn(lab)?;
    done()?;
    let after = spent()?;
    let (kernel, user) = (after.0.saturating_sub(before.0), after.1.saturating_sub(before.1));
    Ok(Cost { kernel: per_connection(kernel), user: per_connection(user), wall })
}

/// Empty programs on the two hooks that a healthy connection reaches. No process reads from them, so `user` is zero.
fn with_empty_programs(lab: &Lab) -> Result<Cost> {
    let _programs = [bpf::empty_on(c"inet_sock_set_state")?, bpf::empty_on(c"tcp_destroy_sock")?];
    Ok(Cost { user: 0.0, ..measure(lab, std::process::id(), || Ok(()))? })
}

fn with_kleak(lab: &Lab) -> Result<Cost> {
    let agent = lab.agent(&[])?;
    measure(lab, agent.process.pid(), || {
        eventually(PATIENCE, || {
            // As often as an eager Prometheus would ask.
            std::thread::sleep(Duration::from_secs(5));
            let closed = agent.metrics()?.count("kleak_connections_closed_total", &[]);
            ensure!(closed == 2 * u64::from(CONNECTIONS), "kleak counted {closed} ends");
            Ok(())
        })
    })
}

/// Any program in `connect` may be a balancer, so kleak then also reads the address that was dialled.
fn under_a_connect_hook(lab: &Lab) -> Result<Cost> {
    let program = bpf::load(bpf::CGROUP_SOCK_ADDR, bpf::INET4_CONNECT, &bpf::returning(1))?;
    let _link = bpf::attach(&program, &fs::File::open(lab.cgroup())?, bpf::INET4_CONNECT)?;
    with_kleak(lab)
}

fn with_tcplife(lab: &Lab) -> Result<Cost> {
    // tcplife cannot be scoped to a cgroup, so its output is discarded. It needs tracefs, and gets a private mount of it.
    let mut command = lab.tool("unshare")?;
    command.args([
        "--mount",
        "sh",
        "-c",
        "mount -t tracefs none /sys/kernel/tracing; exec /usr/sbin/tcplife",
    ]);
    let tcplife = Running::start(command.stdout(Stdio::null()))?;
    eventually(PATIENCE, || {
        let mut descriptors = fs::read_dir(format!("/proc/{}/fd", tcplife.pid()))?
            .flatten()
            .flat_map(|fd| fs::read_link(fd.path()));
        ensure!(
            descriptors.any(|target| target.ends_with("anon_inode:[eventpoll]")),
            "tcplife is not waiting for events"
        );
        Ok(())
    })?;
    measure(lab, tcplife.pid(), || Ok(()))
}

/// The probes fire for the whole machine, so this needs one on which nothing else connects meanwhile.
fn open_connections(lab: &Lab, report: &mut Report) -> Result<()> {
    const EXCHANGES: usize = 100_000;
    const BULK_MIB: usize = 1024;
    // No census falls into the measurement.
    let agent = lab.agent(&["--window", "16h", "--interval", "1h"])?;
    let pod = lab.pod("bench/transfer")?;
    let (mut client, mut server) = (pod.puppet("client")?, pod.puppet("server")?);
    let to = server.listen("127.0.0.1:80")?;
    let runs =
        || Ok::<u64, anyhow::Error>(process::descriptor_values(agent.process.pid(), "run_cnt")?.iter().sum());

    let idle = runs()?;
    client.connect(&mut server, to, "all", 100)?;
    std::thread::sleep(Duration::from_secs(1));
    let connected = runs()?;
    figure_line("Program runs for opening 100 connections", &(connected - idle).to_string());

    let mut exchange = |bytes: usize| {
        let send = |from: &mut Puppet, to: &mut Puppet| {
            from.each("all", &[Action::Write(bytes)]).and_then(|()| to.each("all", &[Action::Read(bytes)]))
        };
        send(&mut client, &mut server).and_then(|()| send(&mut server, &mut client))
    };
    (0..EXCHANGES / 100).try_for_each(|_| exchange(200))?;
    let exchanged = runs()?;
    (0..(BULK_MIB << 20).div_ceil(200 << 15)).try_for_each(|_| exchange(1 << 15))?;
    for (what, runs) in [
        (format!("{EXCHANGES} requests and responses"), exchanged - connected),
        (format!("{BULK_MIB} MiB of bulk transfer"), runs()? - exchanged),
    ] {
        report.target(&format!("Program runs for {what}"), &runs.to_string(), "0", runs == 0);
    }
    Ok(())
}
