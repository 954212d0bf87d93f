//! Furnishes the node's fresh namespaces, so that nothing it does reaches the machine.

use std::{fs, path::Path, process::Command};

use anyhow::Result;

use super::{
    cgroups::Hierarchy,
    node::{NODE, NODE_IP, state},
};
use crate::shell::Run;

/// The kubelet sets these for the whole machine unless they already have these values. So plain files with the values
/// are mounted over them.
const KUBELET_SYSCTLS: [(&str, u32); 6] = [
    ("kernel/keys/root_maxbytes", 25_000_000),
    ("kernel/keys/root_maxkeys", 1_000_000),
    ("kernel/panic", 10),
    ("kernel/panic_on_oops", 1),
    ("vm/overcommit_memory", 1),
    ("vm/panic_on_oom", 0),
];

pub fn furnish() -> Result<()> {
    rustix::system::sethostname(NODE.as_bytes())?;
    files()?;
    cgroups()?;
    sysctls()?;
    // Pods' volumes need shared mounts. `unshare` has already cut the ties to the machine's.
    run("mount --make-rshared /")?;
    network()
}

fn run(line: &str) -> Result<()> {
    let mut words = line.split(' ');
    Command::new(words.next().unwrap_or_default()).args(words).current_dir(state()).run()
}

fn files() -> Result<()> {
    for folder in ["etc", "etc.work", "var/lib", "var/log/containers"] {
        fs::create_dir_all(state().join(folder))?;
    }
    run("mount -t tmpfs tmpfs /run")?;
    run("mount -t tmpfs tmpfs /dev/shm")?;
    run("mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=etc.work overlay /etc")?;
    run("mount --bind var/lib /var/lib")?;
    run("mount --bind var/log /var/log")?;
    for (file, content) in [
        ("/etc/hosts", format!("127.0.0.1 localhost\n{NODE_IP} {NODE}\n")),
        ("/etc/machine-id", format!("{:032x}\n", fastrand::u128(..))),
        ("/etc/resolv.conf", String::new()),
    ] {
        // Any of them may be a link that leads out of the overlay.
        let _ = fs::remove_file(file);
        fs::write(file, content)?;
    }
    Ok(())
}

/// Mounts each hierarchy anew, which roots it at the node's own cgroup.
fn cgroups() -> Result<()> {
    let hierarchies = Hierarchy::all()?;
    run("umount --recursive --lazy /sys")?;
    run("mount -t sysfs -o ro sysfs /sys")?;
    if !hierarchies.iter().any(Hierarchy::is_alone) {
        run("mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup")?;
    }
    for hierarchy in hierarchies {
        let Hierarchy { controllers, mount, .. } = &hierarchy;
        let kind = match controllers.as_str() {
            "" => "cgroup2".to_owned(),
            named if named.starts_with("name=") => format!("cgroup -o none,{named}"),
            controllers => format!("cgroup -o {controllers}"),
        };
        fs::create_dir_all(mount)?;
        run(&format!("mount -t {kind} cgroup {}", mount.display()))?;
        fs::create_dir(mount.join("system"))?;
        fs::write(mount.join("system/cgroup.procs"), "0")?;
        if hierarchy.is_alone() {
            for controller in fs::read_to_string(mount.join("cgroup.controllers"))?.split_whitespace() {
                fs::write(mount.join("cgroup.subtree_control"), format!("+{controller}"))?;
            }
        }
    }
    Ok(())
}

/// Leaves only the network's settings writable, which belong to the namespace.
fn sysctls() -> Result<()> {
    run("mount --bind /proc/sys /proc/sys")?;
    run("mount --bind /proc/sys/net /proc/sys/net")?;
    run("mount -o remount,bind,ro /proc/sys")?;
    for (name, value) in KUBELET_SYSCTLS {
        let file = Path::new("/run").join(name.replace('/', "."));
        fs::write(&file, format!("{value}\n"))?;
        run(&format!("mount --bind -o ro {} /proc/sys/{name}", file.display()))?;
    }
    Ok(())
}

/// Gives the node an `eth0` that leads nowhere: both ends of its veth pair stay in the node's namespace.
fn network() -> Result<()> {
    run("ip link set lo up")?;
    run("ip link add eth0 type veth peer name nowhere")?;
    run("ip link set nowhere up")?;
    run("ip link set eth0 up")?;
    run(&format!("ip address add {NODE_IP}/24 dev eth0"))?;
    // kube-proxy rewrites a ClusterIP only after the kernel has found some route for it.
    run("ip route add 10.96.0.0/16 dev eth0")?;
    Ok(fs::write("/proc/sys/net/ipv4/ip_forward", "1")?)
}
