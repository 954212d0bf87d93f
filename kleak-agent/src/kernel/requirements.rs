//! What the host must allow, checked before loading so that a failure names its cause and its fix.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kleak_common::config::INITIAL_PID_NAMESPACE;
use rustix::thread::CapabilitySet;

use super::btf;

/// `PROC_USER_INIT_INO`, the inode number of the host's user namespace.
const INITIAL_USER_NAMESPACE: u64 = 0xEFFF_FFFD;

/// Checks one requirement. Says what it found, or fails with the cause and the fix.
pub type Requirement = fn() -> Result<String>;

pub const ALL: [(&str, Requirement); 4] =
    [("capabilities", capabilities), ("btf", kernel_types), ("lockdown", lockdown), ("proc", own_proc)];

pub fn enforce() -> Result<()> {
    ALL.iter().try_for_each(|(_, check)| check().map(drop))
}

fn capabilities() -> Result<String> {
    let held = rustix::thread::capabilities(None)?.effective;
    let needed = [(CapabilitySet::BPF, "CAP_BPF"), (CapabilitySet::PERFMON, "CAP_PERFMON")];
    // The kernel takes CAP_SYS_ADMIN for either.
    let missing =
        needed.iter().filter(|(capability, _)| !held.intersects(*capability | CapabilitySet::SYS_ADMIN));
    let missing: Vec<_> = missing.map(|(_, name)| *name).collect();
    ensure!(
        missing.is_empty(),
        "kleak lacks {}: run it with sudo, or add BPF and PERFMON to the container's capabilities",
        missing.join(" and ")
    );
    // Kernels without user namespaces have no such link.
    let initial = fs::metadata("/proc/self/ns/user")
        .map_or(true, |namespace| namespace.ino() == INITIAL_USER_NAMESPACE);
    ensure!(
        initial,
        "kleak runs in a user namespace, where CAP_BPF and CAP_PERFMON do not count: \
         run it as the host's root, or set hostUsers: true in its pod"
    );
    Ok("CAP_BPF and CAP_PERFMON are held".into())
}

fn kernel_types() -> Result<String> {
    if let Err(error) = fs::File::open(btf::PATH) {
        bail!(
            "the kernel's BTF is missing ({}: {error}): use a kernel built with CONFIG_DEBUG_INFO_BTF=y, \
             and mount sysfs at /sys",
            btf::PATH
        );
    }
    Ok(format!("Linux {} describes its types", rustix::system::uname().release().to_string_lossy()))
}

const LOCKDOWN: &str =
    "kernel lockdown in confidentiality mode forbids reading kernel memory: boot with lockdown=integrity";

fn lockdown() -> Result<String> {
    match fs::read_to_string("/sys/kernel/security/lockdown") {
        Ok(modes) if modes.contains("[confidentiality]") => bail!(LOCKDOWN),
        Ok(_) => Ok("kernel memory may be read".into()),
        Err(_) => Ok("none is visible from here".into()),
    }
}

fn own_proc() -> Result<String> {
    let own = fs::read_link("/proc/self").is_ok_and(|pid| pid == Path::new(&std::process::id().to_string()));
    ensure!(
        own,
        "/proc does not show kleak's own pid namespace: mount a new one, as `unshare --mount-proc` does"
    );
    Ok("/proc shows kleak's pid namespace".into())
}

/// The inode number of our pid namespace.
pub fn pid_namespace() -> Result<u64> {
    Ok(fs::metadata("/proc/self/ns/pid").context("cannot read /proc/self/ns/pid")?.ino())
}

/// The census cannot see past our pid namespace, and says nothing about what it misses.
pub fn sees_every_process() -> Result<String> {
    ensure!(
        pid_namespace()? == INITIAL_PID_NAMESPACE,
        "kleak sees only the processes of its own, nested pid namespace. That is right where the node is a container, \
         as under kind. Otherwise set hostPID: true"
    );
    Ok("every process on the machine is visible".into())
}

/// The kernel lists the unified hierarchy only once somebody has mounted it.
pub fn has_unified_cgroups() -> Result<String> {
    ensure!(
        fs::read_to_string("/proc/self/cgroup")?.lines().any(|line| line.starts_with("0::")),
        "this host has only cgroup v1. Pods are named, but not their processes that end before a census, one pod \
         can crowd out another's events, and `check` and --cgroup do not work. Boot with systemd.unified_cgroup_hierarchy=1"
    );
    Ok("the unified hierarchy is in use".into())
}

/// A cgroup's id, which is the inode number of its directory.
pub fn cgroup_id(directory: &Path) -> Result<u64> {
    let name = || format!("--cgroup {}", directory.display());
    let metadata = fs::metadata(directory).with_context(name)?;
    let unified = rustix::fs::statfs(directory).with_context(name)?.f_type == libc::CGROUP2_SUPER_MAGIC;
    ensure!(
        unified && metadata.is_dir(),
        "{} is not a cgroup v2 directory: `findmnt -t cgroup2` shows where those are",
        name()
    );
    Ok(metadata.ino())
}

/// One line for a refusal that the checks did not foresee. The verifier's log goes to the debug level.
pub(super) fn refusal(action: &str, error: &anyhow::Error) -> anyhow::Error {
    let details = format!("{error:#}");
    tracing::debug!("{details}");
    let cause = error.root_cause();
    // Under lockdown the helper simply does not exist, and a container cannot see the lockdown file.
    let complaints = ["unknown func bpf_probe_read", "cannot use helper bpf_probe_read"];
    let advice = if complaints.iter().any(|complaint| details.contains(complaint)) {
        LOCKDOWN
    } else if cause
        .downcast_ref::<std::io::Error>()
        .is_some_and(|cause| cause.raw_os_error() == Some(libc::EPERM))
    {
        "seccomp, SELinux or AppArmor must allow the bpf system call (with SELinux, use the type spc_t)"
    } else {
        "kleak needs Linux 5.15 or later; --log-level debug shows the kernel's reasons"
    };
    anyhow!("the kernel refused to {action} ({cause}): {advice}")
}
