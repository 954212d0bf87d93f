//! What the alerting rules cost a real Prometheus that watches 500 nodes, beside one plain sum.

use std::{
    collections::BTreeMap,
    fmt::Write as _,
    fs,
    io::{BufRead, BufReader, Write as _},
    net::TcpListener,
    process::{Command, Stdio},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::report::{Report, figure_line, median};
use crate::{
    shell::{PATIENCE, eventually, root},
    tools,
};

const NODES: u32 = 500;
const PODS: u32 = 10_000;
const WORKLOADS: u32 = 500;
const SERIES_IN_A_POD: u32 = 4;

/// A bad day: so many workloads leak toward a limit in all their 20 replicas, and as many others have a symptom.
const LEAKING: u32 = 25;

/// One pod in so many has stranded sockets, as do all that leak.
const STRANDED_IN: u32 = 4;

/// The rules read the last five minutes, which is ten of the chart's scrapes, and stranded sockets at two earlier times.
const EARLIER: [Duration; 2] = [Duration::from_mins(31), Duration::from_mins(21)];
const SCRAPES: u32 = 10;
const SCRAPE_INTERVAL: Duration = Duration::from_secs(30);

const EVALUATIONS: usize = 15;
const PLAIN_SUM: &str = "plain";

pub fn run(report: &mut Report) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let agents = TcpListener::bind("127.0.0.1:0")?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let plain =
        json!({"name": PLAIN_SUM, "rules": [{"record": "sockets:sum", "expr": "sum(kleak_sockets)"}]});
    let config = json!({
        "global": {"evaluation_interval": "1s"},
        "rule_files": [root().join("deploy/prometheus/rules.yaml"), "plain.json"],
        "scrape_configs": [{
            "job_name": "fleet", "honor_labels": true, "scrape_interval": "2s",
            "static_configs": [{"targets": [agents.local_addr()?]}],
        }],
    });
    fs::write(folder.path().join("plain.json"), json!({"groups": [plain]}).to_string())?;
    fs::write(folder.path().join("prometheus.json"), config.to_string())?;
    let mut prometheus = Command::new(tools::prometheus("prometheus")?)
        .args(["--config.file=prometheus.json", "--log.level=error", "--web.listen-address", &address])
        .arg("--storage.tsdb.path")
        .arg(folder.path().join("data"))
        .current_dir(folder.path())
        .stdin(Stdio::null())
        .spawn()?;
    let times = serve_history(agents).and_then(|()| measure(&address));
    prometheus.kill()?;
    prometheus.wait()?;

    let mut times = times?;
    let plain = times.remove(PLAIN_SUM).context("the plain sum was not evaluated")?;
    let rules: f64 = times.values().sum();
    let series = PODS * SERIES_IN_A_POD;
    figure_line(&format!("a plain sum of {series} series"), &format!("{:.0} ms", plain * 1e3));
    let figure = format!("{:.0} ms, {:.1} times that", rules * 1e3, rules / plain);
    report.target("all rules, with their annotations", &figure, "at most 10 times", rules <= 10.0 * plain);
    Ok(())
}

/// Answers each scrape with one moment of the fleet's history. Samples that carry their own time do not go stale afterwards.
fn serve_history(agents: TcpListener) -> Result<()> {
    agents.set_nonblocking(true)?;
    let fleet = fleet()?;
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?;
    for ago in EARLIER.into_iter().chain((0..SCRAPES).rev().map(|back| SCRAPE_INTERVAL * back)) {
        let time = now.saturating_sub(ago).as_millis();
        let body = fleet.replace('\n', &format!(" {time}\n"));
        let (mut scrape, _) = eventually(PATIENCE, || agents.accept().context("Prometheus does not scrape"))?;
        let mut request = BufReader::new(&scrape).lines();
        while !request.next().context("the scrape ended early")??.is_empty() {}
        write!(
            scrape,
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )?;
    }
    drop(agents);
    Ok(())
}

/// One scrape of every agent.
fn fleet() -> Result<String> {
    let mut text = String::new();
    let target = |node: u32| format!(r#"job="kleak",node="node-{node}",instance="node-{node}""#);
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?.as_secs();
    for target in (0..NODES).map(target) {
        writeln!(text, "up{{{target}}} 1\nkleak_last_census_timestamp_seconds{{{target}}} {now}")?;
        for probe in 0..7 {
            writeln!(text, r#"kleak_probe_attached{{{target},probe="{probe}"}} 1"#)?;
        }
        for reason in 0..11 {
            writeln!(text, r#"kleak_dropped_total{{{target},reason="{reason}"}} 0"#)?;
        }
    }
    for pod in 0..PODS {
        let workload = pod / (PODS / WORKLOADS);
        let container = format!(
            r#"{},namespace="team-{}",pod="app{workload}-{pod}",container="app""#,
            target(pod % NODES),
            workload % 50
        );
        let group =
            |to: &str| format!(r#"{container},process="app",direction="outbound",destination="{to}""#);
        for port in 0..SERIES_IN_A_POD {
            writeln!(text, r#"kleak_sockets{{{},state="established"}} 9"#, group(&format!("db/pg:{port}")))?;
        }
        if pod % 10 == 0 {
            writeln!(text, r#"kleak_resets_received_total{{{},outcome="refused"}} 3"#, group("apiserver"))?;
        }
        let group = group(&format!("db/pg:{workload}"));
        let is_stranding = workload < LEAKING || workload.is_multiple_of(STRANDED_IN);
        if is_stranding {
            writeln!(text, "kleak_stranded_sockets{{{group}}} 3")?;
        }
        if workload < LEAKING {
            writeln!(text, r#"kleak_finding{{{group},kind="abandoned",class="leak"}} 1"#)?;
            writeln!(
                text,
                r#"kleak_finding_exhaustion_seconds{{{group},kind="abandoned",resource="fds"}} 900"#
            )?;
        } else if workload < 2 * LEAKING {
            writeln!(text, r#"kleak_finding{{{group},kind="reset_storm",class="symptom"}} 1"#)?;
        } else if !is_stranding {
            continue;
        }
        let owner =
            format!(r#"workload="app{workload}",workload_kind="StatefulSet",image="app{workload}:1""#);
        writeln!(text, "kleak_workload_info{{{container},{owner}}} 1")?;
    }
    Ok(text)
}

/// The median time that Prometheus itself reports for each group, in seconds.
fn measure(address: &str) -> Result<BTreeMap<String, f64>> {
    let api = |path: &str| -> Result<Value> {
        let body =
            ureq::get(format!("http://{address}/api/v1/{path}")).call()?.body_mut().read_to_string()?;
        Ok(serde_json::from_str::<Value>(&body)?["data"].take())
    };
    let expect = |query: &str, expected: u32| {
        eventually(PATIENCE, || {
            let found = api(&format!("query?query={query}"))?["result"][0]["value"][1].take();
            ensure!(found.as_str() == Some(&expected.to_string()), "{query} is {found}, not {expected}");
            Ok(())
        })
    };
    expect("count(kleak_sockets)", PODS * SERIES_IN_A_POD)?;
    // A warning and a critical alert for each leak, and a warning for each symptom. Pending ones cost the same.
    expect("count(ALERTS)", 3 * LEAKING)?;

    let mut times = BTreeMap::<String, Vec<f64>>::new();
    for _ in 0..EVALUATIONS {
        std::thread::sleep(Duration::from_secs(1));
        for group in api("rules")?["groups"].as_array().into_iter().flatten() {
            for rule in group["rules"].as_array().into_iter().flatten() {
                ensure!(rule["health"] == "ok", "{} fails: {}", rule["name"], rule["lastError"]);
            }
            let name = group["name"].as_str().unwrap_or_default().into();
            times.entry(name).or_default().push(group["evaluationTime"].as_f64().context("no time")?);
        }
    }
    Ok(times.into_iter().map(|(group, times)| (group, median(times))).collect())
}
