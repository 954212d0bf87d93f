//! `cargo xtask deploy`: renders deploy/kleak.yaml and fills the chart's files/, or checks
//! everything under deploy/ that needs no cluster.

mod alerts;
mod chart;
pub mod dashboard;
mod paths;

use std::{fs, process::Command};

use anyhow::{Result, ensure};
pub use paths::{chart, helm};

use crate::{
    shell::{Run, root},
    version,
};

/// What the chart cannot create for itself.
const PREAMBLE: &str = "\
# Rendered from deploy/helm/kleak by `cargo xtask deploy`. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: kleak
  labels:
    # No lesser level admits hostPID, a hostPath volume or the BPF capability.
    pod-security.kubernetes.io/enforce: privileged
";

/// Files under deploy/, and their copies in the chart. A chart cannot read outside its folder, and Flux drops
/// symbolic links, after which Helm reads them as empty.
const COPIES: [(&str, &str); 3] = [
    ("deploy/prometheus/rules.yaml", "files/rules.yaml"),
    ("deploy/prometheus/per-pod.yaml", "files/per-pod.yaml"),
    ("deploy/grafana/kleak.json", "files/dashboard.json"),
];

/// Brings the chart's version and copies and deploy/kleak.yaml up to date.
pub fn render() -> Result<()> {
    version::write_copies()?;
    for (source, copy) in COPIES {
        fs::write(chart().join(copy), fs::read(root().join(source))?)?;
    }
    Ok(fs::write(root().join("deploy/kleak.yaml"), manifest()?)?)
}

/// Checks the chart, the manifest, the alerts with their runbook, and the dashboard.
pub fn check() -> Result<()> {
    version::check()?;
    let links = Command::new("find").arg(chart()).args(["-type", "l"]).read()?;
    ensure!(links.is_empty(), "the chart has symbolic links, which Flux drops:\n{links}");
    for (source, copy) in COPIES {
        ensure!(
            fs::read(root().join(source))? == fs::read(chart().join(copy))?,
            "the chart's {copy} differs from {source}: change the latter, and run `cargo xtask deploy`"
        );
    }
    ensure!(
        fs::read_to_string(root().join("deploy/kleak.yaml"))? == manifest()?,
        "deploy/kleak.yaml differs from the chart: run `cargo xtask deploy`"
    );
    alerts::check()?;
    dashboard::check()?;
    chart::check()?;
    println!("deploy/ is in order");
    Ok(())
}

fn manifest() -> Result<String> {
    Ok(PREAMBLE.to_owned() + &chart::template(&serde_json::json!({}))?)
}
