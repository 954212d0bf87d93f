//! The replicas of a Deployment fill a real PostgreSQL, and a sound client suffers with them.

use std::{collections::BTreeSet, fs, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    agent, pods, prometheus,
    timing::{PATIENCE, WINDOW},
};
use crate::{
    cluster::kubectl,
    shell::{Run, eventually},
};

const CLUSTER_IP: &str = "10.96.0.70";
const SERVICE: &str = "default/postgres:5432";
const REPLICAS: usize = 6;

/// A replica leaks the connection of every fourth request, which at the default window is one a minute. The server's
/// 100 slots then last 1.6 windows.
const REQUESTS_PER_WINDOW: u32 = 40;

/// A pod whose script finds PostgreSQL, and a Python with its driver, in `$BIN`.
fn pod(name: &str, script: &str) -> Result<Value> {
    // conda writes its folder's path into the programs, so it is mounted under the same one.
    let folder = fs::canonicalize("/run/programs/postgresql")?;
    let mut pod = pods::pod(name, &format!("BIN={}/bin; {script}", folder.display()));
    pods::mount(&mut pod, "postgresql", &folder);
    Ok(pod)
}

fn client(name: &str, ending: &str) -> Result<Value> {
    let period = (WINDOW / REQUESTS_PER_WINDOW).as_secs_f64();
    pod(name, &format!("exec $BIN/python3 /programs/orders.py {CLUSTER_IP} {period} {ending}"))
}

pub fn postgresql_runs_behind_a_service() -> Result<()> {
    let mut server = pod(
        "postgres",
        "export PGDATA=/data/files; $BIN/initdb --username=postgres --auth=trust --no-sync --no-locale && \
         echo 'host all all all trust' >>$PGDATA/pg_hba.conf && \
         exec $BIN/postgres -h '*' -k '' -c max_connections=100 -c shared_buffers=16MB",
    )?;
    // initdb wants its user to have a name, and this one is `nobody`.
    server["spec"]["securityContext"]["runAsUser"] = 65534.into();
    pods::mount(&mut server, "users", "/etc/passwd".as_ref());
    pods::add_volume(&mut server, json!({"name": "data", "emptyDir": {}}), "/data".as_ref());
    pods::start(&server)?;
    pods::expose("postgres", CLUSTER_IP, 5432, 5432)
}

/// Two Deployments hold connections: one through the ClusterIP, and one to the pod's address, as with a headless Service.
pub fn clients_agrees_with_its_own_count_by_workload() -> Result<()> {
    pods::apply(&json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "headless"},
        "spec": {"clusterIP": "None", "selector": {"app": "postgres"}, "ports": [{"port": 5432}]},
    }))?;
    let address = kubectl("get pod postgres --output jsonpath={.status.podIP}")?;
    for (name, host, each, replicas) in [("billing", CLUSTER_IP, 3, 2), ("reports", &address, 4, 1)] {
        let hold = format!("sleep 1000d | $BIN/psql 'host={host} user=postgres application_name={name}' & ");
        pods::roll_out("default", &pod(name, &(hold.repeat(each) + "wait"))?, replicas)?;
    }
    let query = "select json_object_agg(application_name, count) from (select application_name, count(*) \
        from pg_stat_activity where client_addr is not null and pid <> pg_backend_pid() group by 1) as counts";
    eventually(PATIENCE, || {
        let mut psql = Command::new("/run/programs/postgresql/bin/psql");
        let own: Value =
            serde_json::from_str(&psql.args(["-h", &address, "-U", "postgres", "-Atc", query]).read()?)?;
        ensure!(own == json!({"billing": 6, "reports": 4}), "the database counts {own}");
        for service in ["svc/postgres", "svc/headless"] {
            let answer: Value = serde_json::from_str(&kubectl(&format!("kleak clients {service} -o json"))?)?;
            let clients = answer["clients"].as_array().into_iter().flatten();
            let counts: Value = clients
                .map(|it| (it["workload"].as_str().unwrap_or_default(), it["sockets"].clone()))
                .collect();
            ensure!(counts == own, "the database counts {own}, and {service} has {answer}");
        }
        Ok(())
    })?;
    print!("{}", kubectl("kleak clients svc/postgres")?);
    kubectl("delete deployment/billing deployment/reports service/headless").map(drop)
}

pub fn six_replicas_fill_it_and_one_critical_alert_names_them_and_not_the_bystander() -> Result<()> {
    pods::start(&client("bystander", "sound")?)?;
    prometheus::await_true(&format!(
        r#"kleak_connections_opened_total{{pod="bystander", destination="{SERVICE}"}} >= 20"#
    ))?;
    pods::roll_out("default", &client("orders", "leaky")?, REPLICAS)?;
    agent::await_output("logs postgres", &["too many clients already"])?;

    // The alerts are judged once every pod has its finding, since any of those could raise one of its own.
    agent::await_finding(&json!({"kind": "exhausted", "pod": "bystander", "destination": SERVICE}))?;
    eventually(PATIENCE, || {
        let findings = agent::findings_on_the_node()?;
        let leak = json!({"kind": "abandoned", "class": "leak", "workload": "orders", "cleared": null});
        let pods: BTreeSet<_> =
            findings.iter().filter(|it| agent::matches(it, &leak)).map(|it| it["pod"].as_str()).collect();
        ensure!(pods.len() == REPLICAS, "only {pods:?} have a leak");
        Ok(())
    })?;
    eventually(PATIENCE, the_one_critical_alert)?;
    std::thread::sleep(WINDOW / 3);
    let alert = the_one_critical_alert()?;
    println!("        {}", alert["annotations"]["description"].as_str().unwrap_or_default().trim());
    prometheus::ensure_empty(
        r#"max_over_time(ALERTS{alertstate="firing", severity="critical", workload="bystander"}[1h])"#,
    )?;
    for finding in agent::findings_on_the_node()? {
        let is_innocent = finding["pod"] == "bystander" || finding["pod"] == "postgres";
        ensure!(!is_innocent || finding["class"] != "leak", "an innocent pod is blamed: {finding}");
    }
    kubectl("delete deployment/orders pod/bystander pod/postgres").map(drop)
}

fn the_one_critical_alert() -> Result<Value> {
    let mut alerts = prometheus::firing()?;
    alerts.retain(|alert| {
        let is_about_us =
            ["postgres", "orders", "bystander"].iter().any(|name| alert.to_string().contains(name));
        is_about_us && alert["labels"]["severity"] == "critical"
    });
    let text = Value::from(alerts.clone()).to_string();
    let [alert] = alerts.try_into().ok().with_context(|| format!("not one critical alert: {text}"))?;
    ensure!(
        text.contains("Deployment default/orders") && !text.contains("bystander"),
        "it names the wrong pods: {text}"
    );
    Ok(alert)
}
