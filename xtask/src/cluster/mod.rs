//! `cargo xtask cluster`: a real Kubernetes node in private namespaces, for as long as one command runs.
//!
//! The node has no route out and changes nothing on the machine but for cgroups of its own. Its first process is
//! this program again (`init`), so when the command ends, the kernel ends everything else.

mod cgroups;
mod init;
mod isolation;
mod node;
mod pki;

use std::{
    ffi::OsString,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
pub use init::{APISERVER_MANIFEST, daemon, init};
pub use node::{NODE, NODE_IP, cgroup, import, kubectl, state};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::cgroups::Cgroups;
use crate::{
    build, deploy, image,
    shell::{Run, as_root, target},
    tools,
};

const PACKAGES: [&str; 10] = [
    "busybox-static",
    "conntrack",
    "containerd",
    "containernetworking-plugins",
    "curl",
    "etcd-server",
    "iproute2",
    "iptables",
    "openssl",
    "runc",
];

/// Starts the node, runs `command` in it, and removes the node however that ends.
pub fn run(command: &[OsString]) -> Result<()> {
    let path = install()?;
    if !rustix::process::geteuid().is_root() {
        return as_root(std::env::current_exe()?).args(["cluster", "--"]).args(command).run();
    }
    let lock = fs::File::create(target().join("cluster.lock"))?;
    lock.try_lock().context("this checkout's cluster is already running")?;
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }

    let cgroups = Cgroups::create(&target().join("cluster.cgroups"))?;
    let state = state();
    if state.exists() {
        fs::remove_dir_all(&state)?;
    }
    pki::create(&state.join("pki"))?;
    toolbox(&state.join("toolbox.tar"))?;

    // Only the first process joins the cgroups: on cgroup v2, one that stayed in them would block their controllers.
    let join = r#"while [ "$1" != -- ]; do echo 0 >"$1/cgroup.procs" || exit; shift; done; exec unshare --cgroup "$@""#;
    let mut node = Command::new("setpriv")
        .args(["--pdeathsig", "KILL", "unshare", "--net", "--mount", "--pid", "--uts", "--ipc"])
        .args(["--fork", "--kill-child", "--mount-proc", "sh", "-c", join, "sh"])
        .args(cgroups.folders())
        .arg("--")
        .arg(std::env::current_exe()?)
        .args(["cluster-init", "--"])
        .args(command)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name == "TERM" || name == "CARGO_TARGET_DIR"))
        .env("PATH", path)
        .env("HOME", "/run/home")
        .env("KUBECONFIG", "/etc/kubernetes/pki/admin.conf")
        .spawn()?;
    loop {
        if interrupted.load(Ordering::Relaxed) {
            node.kill()?;
            node.wait()?;
            bail!("interrupted");
        }
        if let Some(status) = node.try_wait()? {
            ensure!(status.success(), "failed; the node's logs are in {}", state.join("var/log").display());
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Installs what the node runs, and returns its `PATH`.
pub fn install() -> Result<OsString> {
    tools::apt(&PACKAGES)?;
    let kubernetes = tools::conda(
        "kubernetes-1.34.3",
        &["kubernetes-server=1.34.3", "kubernetes-node=1.34.3", "kubernetes-client=1.34.3"],
    )?;
    let helm = deploy::helm()?.with_file_name("");
    let system = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"].map(PathBuf::from);
    Ok(std::env::join_paths(
        [kubernetes.join("bin"), helm, build::plugin().with_file_name("")].iter().chain(&system),
    )?)
}

/// The image of every pod but the agent's, and of their sandboxes: busybox. Its `/lib` leads into `/usr`, so a
/// pod that mounts the machine's `/usr` can run the machine's programs.
fn toolbox(archive: &Path) -> Result<()> {
    let files = tempfile::tempdir()?;
    let bin = files.path().join("bin");
    fs::create_dir(&bin)?;
    fs::copy("/bin/busybox", bin.join("busybox"))?;
    for applet in Command::new("/bin/busybox").arg("--list").read()?.lines().filter(|&name| name != "busybox")
    {
        symlink("busybox", bin.join(applet))?;
    }
    for name in ["lib", "lib64"] {
        symlink(Path::new("usr").join(name), files.path().join(name))?;
    }
    let config = json!({"Env": ["PATH=/bin:/usr/bin"], "Cmd": ["sleep", "1000d"]});
    image::pack(files.path(), &config, "localhost/toolbox:1", archive)
}
