//! One lab: its cgroups and folders, and the pods and agents that it starts in them.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{
    agent::Agent,
    janitor::Janitor,
    network::Network,
    pod::{self, Pod},
};

/// Everything that it starts or makes ends with it, even if this process is killed.
pub struct Lab {
    root: PathBuf,
    folder: PathBuf,
    kleak: PathBuf,
    _janitor: Janitor,
}

impl Lab {
    /// A lab for the `kleak` that [`crate::build::under_test`] gives.
    pub fn new() -> Result<Self> {
        Self::with(crate::build::under_test()?)
    }

    /// A lab for this `kleak` binary.
    pub fn with(kleak: PathBuf) -> Result<Self> {
        ensure!(
            rustix::process::geteuid().is_root(),
            "the lab needs root, to load eBPF programs and to make cgroups and network namespaces: \
             `cargo xtask test` uses sudo for it"
        );
        let name = format!("kleak-lab-{}-{:08x}", std::process::id(), fastrand::u32(..));
        let (root, folder) = (own_cgroup()?.join(&name), std::env::temp_dir().join(&name));
        let lab = Self { _janitor: Janitor::start(&root, &folder)?, root, folder, kleak };
        for cgroup in [lab.cgroup(), lab.root.join("tools")] {
            fs::create_dir_all(&cgroup)
                .with_context(|| format!("the lab cannot make {}", cgroup.display()))?;
        }
        fs::create_dir_all(lab.links())?;
        Ok(lab)
    }

    /// The cgroup that holds every pod, for `--cgroup`.
    pub fn cgroup(&self) -> PathBuf {
        self.root.join("node")
    }

    /// For `--container-links`.
    pub fn links(&self) -> PathBuf {
        self.folder.join("containers")
    }

    /// A scratch folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The path of `name` in the scratch folder, as text for a list of arguments.
    pub fn path(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    /// The binary under test.
    pub fn binary(&self) -> &Path {
        &self.kleak
    }

    /// A pod with one container, `app`, and a network of its own. `name` is `NAMESPACE/POD`.
    pub fn pod(&self, name: &str) -> Result<Pod> {
        self.pod_on(&Network::new()?, name)
    }

    /// The same on a network that it shares with others, which it reaches over loopback.
    pub fn pod_on(&self, network: &Network, name: &str) -> Result<Pod> {
        let uid = pod_uid();
        self.container(network, name, "app", &uid, &format!("kubepods/burstable/pod{uid}/{{id}}"))
    }

    /// A container in the cgroup `layout`, where `{id}` stands for its id.
    pub fn container(
        &self,
        network: &Network,
        name: &str,
        container: &str,
        uid: &str,
        layout: &str,
    ) -> Result<Pod> {
        let (namespace, pod) = name.split_once('/').context("a pod's name is NAMESPACE/POD")?;
        let id = format!("{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..));
        let link = self.links().join(format!("{pod}_{namespace}_{container}-{id}.log"));
        std::os::unix::fs::symlink(
            format!("/var/log/pods/{namespace}_{pod}_{uid}/{container}/0.log"),
            &link,
        )?;
        Pod::new(self.cgroup().join(layout.replace("{id}", &id)), Some(link), network.clone())
    }

    /// A place for host processes: in scope, and in no pod.
    pub fn host(&self, network: &Network) -> Result<Pod> {
        self.unit(network, &format!("unit-{}.service", fastrand::u32(..)))
    }

    /// The same in the systemd unit of this name, such as `rsyslog.service`.
    pub fn unit(&self, network: &Network, name: &str) -> Result<Pod> {
        Pod::new(self.cgroup().join("system.slice").join(name), None, network.clone())
    }

    /// A place for peers that the agent is not to see.
    pub fn outside(&self, network: &Network) -> Result<Pod> {
        Pod::new(self.root.join(format!("outside-{}", fastrand::u32(..))), None, network.clone())
    }

    /// `program`, out of the agent's scope and on this process's network, with the lab's settings as `KLEAK_*` variables.
    pub fn tool(&self, program: impl AsRef<std::ffi::OsStr>) -> Result<Command> {
        let mut command = Command::new(program);
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("KLEAK_") || name.starts_with("KUBERNETES_"))
        {
            command.env_remove(name);
        }
        command
            .env("KLEAK_CGROUP", self.cgroup())
            .env("KLEAK_CONTAINER_LINKS", self.links())
            .env("KLEAK_SOCKET", self.folder.join("kleak.sock"))
            .env("KLEAK_LISTEN", "127.0.0.1:0");
        pod::confine(&mut command, &self.root.join("tools"), None)?;
        Ok(command)
    }

    /// `kleak` with these arguments, scoped to the lab and pointed at its control socket.
    pub fn kleak(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = self.tool(&self.kleak)?;
        command.args(arguments);
        Ok(command)
    }

    /// `kleak` as the chart runs it: as root, with only these capabilities, such as `+bpf`.
    pub fn kleak_with(&self, capabilities: &[&str]) -> Result<Command> {
        let mut command = self.tool("setpriv")?;
        command.args(["--inh-caps=-all", &only("bounding-set", capabilities)]).arg(&self.kleak);
        Ok(command)
    }

    /// What `kleak ARGUMENTS --output json` prints.
    pub fn json(&self, arguments: &[&str]) -> Result<serde_json::Value> {
        use crate::shell::Run;
        Ok(serde_json::from_str(&self.kleak(arguments)?.args(["--output", "json"]).read()?)?)
    }

    /// Starts `kleak agent` with these flags, and waits until it is ready.
    pub fn agent(&self, flags: &[&str]) -> Result<Agent> {
        Agent::start(self.kleak(&["agent"])?.args(flags), &self.folder)
    }
}

/// Makes `shell`, a command for `sh`, run `kleak` as the user nobody with only these capabilities.
pub fn kleak_as_nobody(mut shell: Command, capabilities: &[&str]) -> Result<Command> {
    // That user may not be able to reach the checkout, so it is handed the binary already open.
    shell.args(["-c", r#"exec 3<"$0" setpriv "$@""#]).arg(crate::build::under_test()?);
    shell.args(["--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]);
    shell.args(["bounding-set", "inh-caps", "ambient-caps"].map(|set| only(set, capabilities)));
    shell.arg("/proc/self/fd/3");
    Ok(shell)
}

/// The flag of `setpriv` that leaves only these capabilities in `set`.
fn only(set: &str, capabilities: &[&str]) -> String {
    format!("--{set}={}", [&["-all"], capabilities].concat().join(","))
}

/// Writes a kubeconfig for a mock API server at `address`, and gives its path.
pub fn kubeconfig(lab: &Lab, address: std::net::SocketAddr) -> Result<String> {
    // Without an authority of its own, kube wants the system's certificates, which a test machine may lack.
    let cluster =
        serde_json::json!({"server": format!("http://{address}"), "certificate-authority": "/dev/null"});
    let config = serde_json::json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
    });
    let path = lab.path("kubeconfig");
    fs::write(&path, config.to_string())?;
    Ok(path)
}

/// A random uid for a pod.
pub fn pod_uid() -> String {
    let digits = format!("{:032x}", fastrand::u128(..));
    [&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-")
}

/// This process's directory in the unified hierarchy, which a hybrid host mounts beside the others.
pub fn own_cgroup() -> Result<PathBuf> {
    let mounts = fs::read_to_string("/proc/mounts")?;
    let mount = mounts
        .lines()
        .map(|line| line.split(' ').collect::<Vec<_>>())
        .find(|words| words.get(2) == Some(&"cgroup2"));
    let cgroups = fs::read_to_string("/proc/self/cgroup")?;
    let own = cgroups.lines().find_map(|line| line.strip_prefix("0::/"));
    Ok(Path::new(mount.context("the lab needs cgroup v2 to be mounted")?[1]).join(own.unwrap_or_default()))
}
