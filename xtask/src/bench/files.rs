//! One whole pass over 1,000,000 open files, and the memory that they add.

use std::{fs, path::Path};

use anyhow::{Result, ensure};

use super::report::{Report, median};
use crate::{
    build,
    lab::{Lab, Network, Pod, process},
    workload::{Descriptor, Puppet},
};

const PODS: usize = 100;
const FILES: usize = 1_000_000;
const ROUNDS: usize = 7;

pub fn run(lab: impl Fn() -> Result<Lab>, report: &mut Report) -> Result<()> {
    let same = |folder: &Path| Descriptor::Existing(folder.join("settings").into());
    measure(&lab()?, "opens of one file a pod", same, report)?;
    measure(&lab()?, "distinct files", |folder| Descriptor::NewFile(folder.into()), report)
}

fn measure(lab: &Lab, what: &str, file: fn(&Path) -> Descriptor, report: &mut Report) -> Result<()> {
    let agent = lab.agent(&["--interval", "2s"])?;
    let pid = agent.process.pid();
    agent.fresh_metrics()?;
    let idle = process::memory(pid, "VmRSS")?;
    process::reset_peak_memory(pid)?;

    let (network, folder) = (Network::new()?, lab.folder().join("data"));
    fs::create_dir(&folder)?;
    // Each process starts with a few descriptors, which count too.
    let (mut apps, mut all, mut files) = (Vec::new(), FILES as u64, FILES as u64);
    for index in 0..PODS {
        let mut app = with_tmpfs(&lab.pod_on(&network, &format!("bench/store-{index}"))?, &folder)?;
        let types = process::descriptor_types(app.pid())?;
        all += types.values().sum::<u64>();
        files += types.get("file").unwrap_or(&0);
        app.open("files", &file(&folder), FILES / PODS)?;
        apps.push(app);
    }

    let mut passes = Vec::new();
    for _ in 0..ROUNDS {
        let metrics = agent.fresh_metrics()?;
        let counted = [&[][..], &[("type", "file")]].map(|labels| metrics.count("kleak_descriptors", labels));
        ensure!(counted == [all, files], "of {all} descriptors and {files} files kleak saw {counted:?}");
        passes.push(metrics.sum("kleak_census_duration_seconds", &[]) * 1e3);
    }
    let (pass, added) = (median(passes), process::memory(pid, "VmHWM")? - idle);
    report.target(&format!("One pass over 1,000,000 {what}"), &format!("{pass:.0} ms"), "500", pass <= 500.0);
    let figure = format!("{added:.1} MiB above {idle:.1}");
    report.target("  highest RSS, beside the idle agent's", &figure, "16", added <= 16.0);
    Ok(())
}

/// A puppet that alone sees a tmpfs on `folder`, with the file `settings`. The mount and its files end with it.
fn with_tmpfs(pod: &Pod, folder: &Path) -> Result<Puppet> {
    let script = r#"mount -t tmpfs none "$0" && touch "$0/settings" && exec "$1" workload app puppet"#;
    Puppet::start(
        pod.command("unshare")?.args(["--mount", "sh", "-c", script]).arg(folder).arg(build::xtask()?),
    )
}
