//! Counts, privileges and bounds, through each command.

use std::{
    fs,
    net::{SocketAddr, TcpStream},
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use xtask::{
    go::{Build, Link, NEWEST},
    lab::{Agent, Lab, Metrics, Program, Running, http_get},
    shell::{PATIENCE, Run, eventually},
    tools,
};

use super::{parked, start_parked};

const FAST: [&str; 5] = ["--goroutines", "--window", "8s", "--interval", "200ms"];

#[test]
fn nothing_is_read_without_the_flag() -> Result<()> {
    let lab = Lab::new()?;
    let _program = parked(&lab.pod("go/app")?, 600)?;
    let agent = lab.agent(&FAST[1..])?;
    assert!(agent.fresh_metrics()?.0.iter().all(|sample| !sample.name.contains("goroutine")));
    assert_eq!(lab.json(&["scan"])?.get("goroutines"), None);
    Ok(())
}

#[test]
fn scan_counts_exactly_and_reports_a_crowd_but_not_a_busy_pool() -> Result<()> {
    let lab = Lab::new()?;
    let mut pool = lab.pod("go/pool")?.command(Build::new("leaks", NEWEST).path()?)?;
    let _pool = Program::start(pool.args(["busy-pool", "100ms"]))?;
    let (program, count) = parked(&lab.pod("go/crowd")?, 700)?;
    let scan = lab.json(&["scan", "--goroutines"])?;
    let (crowd, pool) = (&scan["goroutines"][0], &scan["goroutines"][1]);
    assert_eq!((&crowd["pid"], &crowd["count"]), (&program.pid().into(), &count.into()));
    assert_eq!((&pool["pod"], &pool["count"]), (&"pool".into(), &602.into()));
    let findings = scan["findings"].as_array().context("no findings")?;
    assert_eq!(findings.iter().map(|finding| &finding["pod"]).collect::<Vec<_>>(), ["crowd"]);
    let table = lab.kleak(&["scan", "--goroutines"])?.read()?;
    assert!(table.contains("700 in chan send at main.mailbox.post (main.go:"), "{table}");
    Ok(())
}

#[test]
fn check_fails_a_command_that_leaks_goroutines() -> Result<()> {
    let lab = Lab::new()?;
    // On a busy machine it may say that it could not judge, but never that the command passed.
    let output = eventually(PATIENCE, || {
        let mut check =
            lab.kleak(&["check", "--goroutines", "--window", "2s", "--", "sh", "-c", "sleep 6 | $0 600"])?;
        let output = check.arg(Build::new("parked", NEWEST).path()?).output()?;
        ensure!(
            !String::from_utf8_lossy(&output.stderr).contains("could not judge"),
            "the reader was starved"
        );
        Ok(output)
    })?;
    let report = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(3), "{report}");
    assert!(report.contains("> main.mailbox.post"), "{report}");
    Ok(())
}

#[test]
fn a_missing_capability_is_named_by_agent_and_doctor() -> Result<()> {
    let lab = Lab::new()?;
    for command in ["agent", "doctor"] {
        let output = lab.kleak_with(&["+bpf", "+perfmon"])?.args([command, "--goroutines"]).output()?;
        let text = String::from_utf8([output.stdout, output.stderr].concat())?;
        assert_eq!(output.status.code(), Some(1), "{text}");
        assert!(text.contains("--goroutines needs CAP_SYS_PTRACE"), "{text}");
    }
    Ok(())
}

#[test]
fn ptrace_alone_reads_another_users_process_and_the_rest_is_unsupported_with_a_reason() -> Result<()> {
    let lab = Lab::new()?;
    let as_nobody = |pod: &str, build: Build, mode| {
        let path = lab.folder().join(pod);
        Command::new("cp").arg(build.path()?).arg(&path).run()?;
        std::os::unix::fs::chown(&path, Some(65_534), None)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(mode))?;
        let mut command = lab.pod(&format!("go/{pod}"))?.command("setpriv")?;
        start_parked(command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]).arg(path), 10)
    };
    let (_readable, count) =
        as_nobody("readable", Build { link: Link::Pie, ..Build::new("parked", NEWEST) }, 0o755)?;
    let _private = as_nobody("private", Build::new("parked", NEWEST), 0o700)?;
    let mut command = lab.kleak_with(&["+bpf", "+perfmon", "+sys_ptrace"])?;
    let agent = Agent::start(command.arg("agent").args(FAST), lab.folder())?;
    eventually(PATIENCE, || {
        let metrics = agent.metrics()?;
        ensure!(metrics.by("kleak_goroutines", &[], "pod") == format!("readable={count}"));
        ensure!(
            metrics.by("kleak_goroutines_unsupported", &[("reason", "permission")], "pod") == "private=1"
        );
        Ok(())
    })?;
    let explanation = lab.kleak(&["explain", "go/private"])?.read()?;
    assert!(explanation.contains("unsupported (permission): cannot open its executable"), "{explanation}");
    Ok(())
}

#[test]
fn series_are_capped_for_each_process_and_for_the_node() -> Result<()> {
    let lab = Lab::new()?;
    let groups = |agent: &Agent, programs| {
        eventually(PATIENCE, || {
            let metrics = agent.metrics()?;
            ensure!(metrics.select("kleak_goroutines", &[]).count() == programs);
            Ok(metrics.select("kleak_goroutine_group", &[]).count())
        })
    };
    let mut programs = vec![parked(&lab.pod("go/first")?, 10)?];
    let agent = lab.agent(&[&FAST[..], &["--max-series", "200"]].concat())?;
    assert_eq!(groups(&agent, 1)?, 5);
    for index in 0..4 {
        programs.push(parked(&lab.pod(&format!("go/more-{index}"))?, 10)?);
    }
    assert_eq!(groups(&agent, 5)?, 15);
    Ok(())
}

#[test]
fn kleak_counts_as_many_goroutines_as_prometheus_reports_of_itself() -> Result<()> {
    /// Serving the scrape takes a few goroutines that are gone when kleak looks.
    const SCRAPE: u64 = 8;
    let lab = Lab::new()?;
    let (pod, config) = (lab.pod("go/prometheus")?, lab.folder().join("prometheus.yml"));
    fs::write(&config, "{}")?;
    let mut command = pod.command(tools::prometheus("prometheus")?)?;
    command.arg("--config.file").arg(config).arg("--storage.tsdb.path").arg(lab.folder().join("data"));
    let address: SocketAddr = "127.0.0.1:9090".parse()?;
    let _prometheus =
        Running::start(command.arg(format!("--web.listen-address={address}")).stderr(Stdio::null()))?;
    let agent = lab.agent(&FAST)?;
    // Prometheus starts a goroutine for each connection.
    let connect = || (0..200).map(|_| Ok(TcpStream::connect(address)?)).collect::<Result<Vec<_>>>();
    let _clients = eventually(PATIENCE, || pod.network().enter(connect))?;
    eventually(PATIENCE, || {
        let (_, scrape) = pod.network().enter(|| http_get(address, "/metrics"))?;
        let own = Metrics::parse(&scrape)?.count("go_goroutines", &[]);
        let counted = agent.fresh_metrics()?.count("kleak_goroutines", &[]);
        ensure!(
            counted > 200 && (counted..=counted + SCRAPE).contains(&own),
            "kleak says {counted}, Prometheus {own}"
        );
        Ok(())
    })
}
