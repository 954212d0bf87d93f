//! What `--stacks` costs a process that is traced, and the others meanwhile.

use std::{
    ffi::OsString,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::report::{Report, figure_line, median};
use crate::{
    go::{Build, NEWEST},
    java,
    lab::{Lab, Network, Program, process, programs::Programs},
    node, python,
    shell::{PATIENCE, eventually},
};

const PER_SEND: &str = "kleak_use";
const PER_LOAN: &str = "kleak_lend";
const ROUNDS: usize = 3;
/// Leaves fewer sends than the 1,500 a second that the kernel captures, so each is captured.
const PAUSE: Duration = Duration::from_millis(1);
const CAPTURED_SENDS: u32 = 1000;
const OTHER_SENDS: u32 = 200_000;

const CAPTURED_MICROSECONDS: f64 = 10.0;
const OTHER_MICROSECONDS: f64 = 0.3;
/// What the agent's budget assumes that its hook adds to a system call.
const CALL_MICROSECONDS: f64 = 0.5;
/// What the agent's budget assumes that one hit of a breakpoint costs.
const HIT_MICROSECONDS: f64 = 25.0;
const PERCENT_OF_A_CORE: f64 = 2.0;

pub(super) fn run(lab: &Lab, report: &mut Report) -> Result<()> {
    let shop = Build::new("shop", NEWEST).path()?;
    let interpreter = python::with_libraries(python::WITH_LIBRARIES[1])?;
    let python = |module: &str| -> Vec<OsString> {
        let script = python::shop().join("main.py");
        vec![interpreter.clone().into(), "-B".into(), script.into(), module.into(), "send".into()]
    };
    let mut jvm = vec![java::launcher(java::OLDEST)?.into()];
    jvm.extend(["-cp", &java::shop()?, "shop.Shop", "httpclient", "send"].map(OsString::from));
    // The kernel times eBPF programs for as long as this descriptor is open.
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
    let network = Network::new()?;
    let outside = lab.outside(&network)?;
    let mut server = Program::start(outside.command(&shop)?.arg("serve"))?;
    server.ready()?;
    let sink = python("with_sink");
    let mut other = Program::start(outside.command(&sink[0])?.args(&sink[1..]))?;
    other.ready()?;

    let mut others = Vec::new();
    // `burst` is a number of sends that takes a second or two. `is_client` is false for a bare loop of sends.
    // `weight` is how many captures the agent's budget charges for one capture of this runtime.
    for (name, words, burst, is_client, weight) in [
        ("Go's net/http", vec![shop.into(), "send".into()], 30_000, true, 1),
        ("Python's requests", python("with_requests"), 3000, true, 1),
        ("Apache HttpClient", jvm, 30_000, true, 2),
        (
            "Node's http",
            node::shop_command("24", &[])?
                .into_iter()
                .chain(["http".into(), "send".into()])
                .map(Into::into)
                .collect(),
            // The burst has to last several times as long as the pause of Node's breakpoints.
            40_000,
            true,
            2,
        ),
        ("Python's socket.sendall", sink, 500_000, false, 1),
    ] {
        let mut command = lab.kleak(&["check", "--stacks", "--"])?;
        command.args(words).stderr(Stdio::null());
        let mut traced = network.enter(|| Program::start(&mut command))?;
        traced.ready()?;
        let kleak = traced.pid();
        eventually(PATIENCE, || {
            ensure!(Programs::of(kleak)?.is_attached(PER_SEND), "kleak does not trace {name}");
            Ok(())
        })?;

        let per_other = median_of(|| {
            let cost = measure(kleak, &mut other, OTHER_SENDS, Duration::ZERO)?;
            Ok(cost.programs / cost.runs)
        })?;
        others.push(per_other);
        // The program also runs for the server's answers, which are the sends of another process.
        let own = |cost: &Cost, sends: u32| cost.programs - per_other * (cost.runs - f64::from(sends));

        let captured = median_of(|| {
            let cost = measure(kleak, &mut traced, CAPTURED_SENDS, PAUSE * weight)?;
            Ok(own(&cost, CAPTURED_SENDS) / f64::from(CAPTURED_SENDS))
        })?;
        let most = CAPTURED_MICROSECONDS * f64::from(weight);
        report.target(
            &format!("A captured send of {name}"),
            &format!("{captured:.1} µs"),
            &format!("{most} µs"),
            captured <= most,
        );

        let costs: Vec<_> =
            (0..ROUNDS).map(|_| measure(kleak, &mut traced, burst, Duration::ZERO)).collect::<Result<_>>()?;
        let per_wall =
            |part: &dyn Fn(&Cost) -> f64| median(costs.iter().map(|it| part(it) / it.wall).collect());
        // The trap of a breakpoint is in no statistic, so each hit is priced as `breakpoints` confirms.
        let total = |part: fn(&Cost) -> f64| costs.iter().map(part).sum::<f64>();
        let in_breakpoints = total(|cost| cost.hits) * HIT_MICROSECONDS / total(|cost| cost.wall);
        let percent = 100.0 * (per_wall(&|cost| own(cost, burst)) + in_breakpoints);
        let per_second = 1e6 * per_wall(&|_| f64::from(burst));
        let (what, share) =
            (format!("  at full speed, {per_second:.0} sends a second"), format!("{percent:.2}% of a core"));
        if is_client {
            report.target(&what, &share, &format!("{PERCENT_OF_A_CORE}%"), percent <= PERCENT_OF_A_CORE);
        } else {
            // At this pace merely entering a program on each send takes more than that share, armed or not.
            figure_line(&what, &share);
            let each = 1e4 * percent / per_second;
            let target = format!("{OTHER_MICROSECONDS} µs");
            report.target(
                "  which is, a send",
                &format!("{each:.2} µs"),
                &target,
                each <= OTHER_MICROSECONDS,
            );
        }
        let own_process = 100.0 * per_wall(&|cost| cost.kleak);
        figure_line("  kleak check's own process meanwhile", &format!("{own_process:.2}% of a core"));
    }
    let per_other = median(others);
    report.target(
        "A send of a process that is not traced",
        &format!("{per_other:.2} µs"),
        &format!("{OTHER_MICROSECONDS} µs"),
        per_other <= OTHER_MICROSECONDS,
    );
    Ok(())
}

/// How much longer the cheapest system call takes while another process's descriptors are followed.
pub(super) fn system_calls(lab: &Lab, report: &mut Report) -> Result<()> {
    const CALLS: u32 = 1_000_000;
    let each = || {
        median_of(|| {
            let began = Instant::now();
            (0..CALLS).for_each(|_| _ = rustix::process::getppid());
            Ok(began.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS))
        })
    };
    let (agent, unhooked) = (lab.agent(&["--stacks", "--window", "6s", "--interval", "300ms"])?, each()?);
    let mut leaking = lab.pod("bench/files")?.command(Build::new("shop", NEWEST).path()?)?;
    let _leaking = Program::start(leaking.args(["file", "150ms"]))?;
    let is_hooked = || {
        ensure!(Programs::of(agent.process.pid())?.is_attached("kleak_open"), "no system call is hooked");
        Ok(())
    };
    eventually(PATIENCE, is_hooked)?;
    let added = each()? - unhooked;
    is_hooked()?;
    let (figure, target) = (format!("{added:.2} µs"), format!("{CALL_MICROSECONDS} µs"));
    report.target(
        "A system call while descriptors are followed",
        &figure,
        &target,
        added <= CALL_MICROSECONDS,
    );
    Ok(())
}

/// What one hit of a hardware breakpoint costs. Most of that is the trap, which the programs' statistics leave out.
pub(super) fn breakpoints(lab: &Lab, report: &mut Report) -> Result<()> {
    // Few enough for the budget of two seconds.
    const HITS: u32 = 500;
    let (network, shop) = (Network::new()?, node::shop_command("24", &[])?);
    let each = |mut command: Command| {
        let mut lender =
            network.enter(|| Program::start(command.args(["lend", "send"]).stderr(Stdio::null())))?;
        lender.ready()?;
        let cost = median_of(|| {
            sleep(Duration::from_secs(2));
            let began = Instant::now();
            lender.tell(&format!("{HITS} 0"))?;
            lender.ready()?;
            Ok(began.elapsed().as_secs_f64() * 1e6 / f64::from(HITS))
        })?;
        anyhow::Ok((cost, Programs::of(lender.pid())?.spent(PER_LOAN).runs))
    };
    let (mut alone, mut traced) = (Command::new(&shop[0]), lab.kleak(&["check", "--stacks", "--"])?);
    alone.args(&shop[1..]);
    traced.args(&shop);
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
    let ((unarmed, _), (armed, hits)) = (each(alone)?, each(traced)?);
    ensure!(hits >= u64::from(HITS) * ROUNDS as u64, "the breakpoint was hit only {hits} times");
    let added = armed - unarmed;
    let (figure, target) = (format!("{added:.1} µs"), format!("{HIT_MICROSECONDS} µs"));
    report.target("A hit of a breakpoint in Node", &figure, &target, added <= HIT_MICROSECONDS);
    Ok(())
}

/// What one series of sends has cost. Times are in microseconds.
struct Cost {
    /// How often the program on sends ran, for any process of the machine.
    runs: f64,
    /// The time of those runs.
    programs: f64,
    /// How often Node's breakpoints were hit.
    hits: f64,
    /// The CPU time of kleak's own process.
    kleak: f64,
    wall: f64,
}

fn measure(kleak: u32, sender: &mut Program, sends: u32, pause: Duration) -> Result<Cost> {
    let spent = || {
        let programs = Programs::of(kleak)?;
        anyhow::Ok((programs.spent(PER_SEND), process::cpu_time(kleak)?, programs.spent(PER_LOAN).runs))
    };
    let (before, began) = (spent()?, Instant::now());
    sender.tell(&format!("{sends} {}", pause.as_micros()))?;
    sender.ready()?;
    let (wall, after) = (began.elapsed(), spent()?);
    let runs = after.0.runs - before.0.runs;
    ensure!(runs >= sends.into(), "{PER_SEND} ran {runs} times for {sends} sends; this needs Linux 6.3");
    let microseconds = |time: Duration| time.as_secs_f64() * 1e6;
    Ok(Cost {
        runs: runs as f64,
        hits: after.2.saturating_sub(before.2) as f64,
        programs: microseconds(after.0.time.saturating_sub(before.0.time)),
        kleak: microseconds(after.1.saturating_sub(before.1)),
        wall: microseconds(wall),
    })
}

fn median_of(mut round: impl FnMut() -> Result<f64>) -> Result<f64> {
    Ok(median((0..ROUNDS).map(|_| round()).collect::<Result<_>>()?))
}
