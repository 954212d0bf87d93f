//! What one of our own processes uses, from `/proc`.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};

use super::bpf::Map;

/// Its CPU time, in all its threads and in the kernel.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    Ok(nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.try_into()?))?.now()?.into())
}

/// A line of its `status` that is in kB, such as `VmRSS` or its peak `VmHWM`, in MiB.
pub fn memory(pid: u32, key: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    Ok(value(&status, key).with_context(|| format!("no {key} for pid {pid}"))? as f64 / 1024.0)
}

/// Makes its `VmHWM` start again from what is resident now.
pub fn reset_peak_memory(pid: u32) -> Result<()> {
    Ok(fs::write(format!("/proc/{pid}/clear_refs"), "5")?)
}

/// How many descriptors it has open.
pub fn descriptors(pid: u32) -> Result<usize> {
    Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count())
}

/// How many it has of each type, under kleak's names for them, but from what `/proc` says.
pub fn descriptor_types(pid: u32) -> Result<BTreeMap<String, u64>> {
    let mut listeners = HashSet::new();
    for table in ["tcp", "tcp6"] {
        for line in fs::read_to_string(format!("/proc/{pid}/net/{table}"))?.lines() {
            // The fourth column is the state, of which 0A is LISTEN, and the tenth the inode.
            if let [_, _, _, "0A", _, _, _, _, _, inode, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            {
                listeners.insert(inode.parse()?);
            }
        }
    }
    let mut types = BTreeMap::new();
    for entry in fs::read_dir(format!("/proc/{pid}/fd"))? {
        *types.entry(descriptor_type(&entry?.path(), &listeners)?.to_owned()).or_default() += 1;
    }
    Ok(types)
}

fn descriptor_type(link: &Path, listeners: &HashSet<u64>) -> Result<&'static str> {
    let (target, inode) = (fs::read_link(link)?, fs::metadata(link)?);
    if inode.file_type().is_socket() {
        let mut name = [0; 32];
        let length = rustix::fs::getxattr(link, "system.sockprotoname", &mut name)?;
        return Ok(match str::from_utf8(&name[..length])?.trim_end_matches('\0') {
            "TCP" | "TCPv6" if listeners.contains(&inode.ino()) => "listener",
            "TCP" | "TCPv6" => "tcp",
            "UDP" | "UDPv6" => "udp",
            "UNIX" | "UNIX-STREAM" => "unix",
            "NETLINK" => "netlink",
            _ => "socket",
        });
    }
    Ok(match target.to_str() {
        Some("anon_inode:[eventfd]") => "eventfd",
        Some("anon_inode:[eventpoll]") => "epoll",
        Some("anon_inode:inotify") => "inotify",
        Some("anon_inode:[timerfd]") => "timerfd",
        _ if inode.file_type().is_fifo() => "pipe",
        _ if !target.is_absolute() => "other",
        _ if inode.nlink() == 0 => "deleted",
        _ => "file",
    })
}

/// The value of `key`, such as `map_id` or `run_cnt`, for each of its descriptors that has one.
pub fn descriptor_values(pid: u32, key: &str) -> Result<Vec<u64>> {
    Ok(descriptor_infos(pid)?.iter().filter_map(|info| value(info, key)).collect())
}

/// Its eBPF maps of one `enum bpf_map_type`.
pub fn maps(pid: u32, of_type: u64) -> Result<Vec<Map>> {
    let map = |info: &String| {
        let number = |key| value(info, key)?.try_into().ok();
        Some(Map {
            id: number("map_id")?,
            entries: number("max_entries")?,
            value_bytes: number("value_size")?,
        })
    };
    Ok(descriptor_infos(pid)?
        .iter()
        .filter(|info| value(info, "map_type") == Some(of_type))
        .filter_map(map)
        .collect())
}

/// The kernel memory of its eBPF maps and programs, in MiB.
pub fn kernel_memory(pid: u32) -> Result<f64> {
    Ok(descriptor_values(pid, "memlock")?.iter().sum::<u64>() as f64 / f64::from(1 << 20))
}

pub(super) fn descriptor_infos(pid: u32) -> Result<Vec<String>> {
    Ok(fs::read_dir(format!("/proc/{pid}/fdinfo"))?
        .flatten()
        .flat_map(|entry| fs::read_to_string(entry.path()))
        .collect())
}

fn value(text: &str, key: &str) -> Option<u64> {
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok())
}
