//! The node's first process: starts Kubernetes, runs the command, and reaps orphans meanwhile.

use std::{
    ffi::OsString,
    fs,
    os::unix::{fs::symlink, process::CommandExt},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, WaitOptions, getpid, wait};

use super::{
    isolation,
    node::{NODE, NODE_IP, import, kubectl, state},
};
use crate::shell::{Run, eventually, root};

/// The API server is a static pod, as kubeadm makes it. It runs while this file exists.
pub const APISERVER_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";

const PATIENCE: Duration = Duration::from_mins(3);

/// Runs in the namespaces that [`super::run`] has made.
pub fn init(command: &[OsString]) -> Result<()> {
    ensure!(getpid().is_init(), "this is a part of `cargo xtask cluster`");
    let start = Instant::now();
    isolation::furnish()?;
    configure()?;
    start_kubernetes()?;
    eprintln!("{NODE} is ready after {:.0?}", start.elapsed());

    let (program, arguments) = command.split_first().context("no command")?;
    let child = Command::new(program)
        .args(arguments)
        .spawn()
        .with_context(|| format!("cannot start {}", program.display()))?;
    loop {
        if let Some((pid, status)) = wait(WaitOptions::empty())?
            && pid == Pid::from_child(&child)
        {
            std::process::exit(status.exit_status().unwrap_or(1));
        }
    }
}

fn configure() -> Result<()> {
    // /etc is an overlay here, so this hides the machine's own settings from the node and does not delete them.
    Command::new("rm").args(["-rf", "/etc/kubernetes", "/etc/containerd", "/etc/cni"]).run()?;
    Command::new("cp").arg("-r").arg(root().join("xtask/cluster/.")).arg("/etc").run()?;
    Command::new("cp").arg("-r").arg(state().join("pki")).arg("/etc/kubernetes").run()?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let programs = std::env::split_paths(&path).next().context("PATH starts with the Kubernetes programs")?;
    Ok(symlink(programs, "/run/kubernetes-bin")?)
}

fn start_kubernetes() -> Result<()> {
    let pki = "/etc/kubernetes/pki";
    // etcd's data is thrown away with the node, so it needs no sync. Beside a build, one can outlast a request's deadline.
    daemon("etcd --data-dir=/var/lib/etcd --unsafe-no-fsync")?;
    daemon("containerd")?;
    eventually(PATIENCE, || import(&state().join("toolbox.tar")))?;
    daemon(&format!(
        "kubelet --config=/etc/kubernetes/kubelet.yaml --kubeconfig={pki}/kubelet.conf --node-ip={NODE_IP}"
    ))?;
    eventually(PATIENCE, || kubectl("get --raw /readyz")).context("no API server")?;

    daemon(&format!(
        "kube-controller-manager --kubeconfig={pki}/controller-manager.conf --leader-elect=false --secure-port=0 \
         --use-service-account-credentials --service-account-private-key-file={pki}/tokens.key \
         --root-ca-file={pki}/ca.crt --flex-volume-plugin-dir=/var/lib/kubelet/plugins"
    ))?;
    daemon(&format!(
        "kube-scheduler --kubeconfig={pki}/scheduler.conf --leader-elect=false --secure-port=0"
    ))?;
    eventually(PATIENCE, || kubectl(&format!("wait --for=condition=Ready node/{NODE}")))?;
    daemon("kube-proxy --config=/etc/kubernetes/proxy.yaml")?;
    eventually(PATIENCE, || kubectl("get serviceaccount/default configmap/kube-root-ca.crt"))?;
    eventually(PATIENCE, || kubectl("--server https://10.96.0.1 --request-timeout 1s get --raw /readyz"))
        .context("no ClusterIPs")
        .map(drop)
}

/// Starts a program that runs until the node ends, with its output in `/var/log/PROGRAM.log`.
pub fn daemon(line: &str) -> Result<()> {
    let mut words = line.split_whitespace();
    let program = words.next().unwrap_or_default();
    let log = fs::File::create(format!("/var/log/{}.log", program.rsplit('/').next().unwrap_or(program)))?;
    Command::new(program)
        .args(words)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()
        .with_context(|| format!("cannot start {program}"))
        .map(drop)
}
