//! What one of our own processes uses, from `/proc`.

use std::{fs, time::Duration};

use anyhow::{Context, Result};

/// Its CPU time, in all its threads and in the kernel.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    Ok(nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.try_into()?))?.now()?.into())
}

/// A line of its `status` that is in kB, such as `VmRSS` or its peak `VmHWM`, in MiB.
pub fn memory(pid: u32, key: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    Ok(value(&status, key).with_context(|| format!("no {key} for pid {pid}"))? as f64 / 1024.0)
}

/// How many descriptors it has open.
pub fn descriptors(pid: u32) -> Result<usize> {
    Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count())
}

/// The value of `key`, such as `map_id` or `run_cnt`, for each of its descriptors that has one.
pub fn descriptor_values(pid: u32, key: &str) -> Result<Vec<u64>> {
    Ok(descriptor_infos(pid)?.iter().filter_map(|info| value(info, key)).collect())
}

/// The kernel memory of its eBPF maps and programs, in MiB.
pub fn kernel_memory(pid: u32) -> Result<f64> {
    Ok(descriptor_values(pid, "memlock")?.iter().sum::<u64>() as f64 / f64::from(1 << 20))
}

fn descriptor_infos(pid: u32) -> Result<Vec<String>> {
    Ok(fs::read_dir(format!("/proc/{pid}/fdinfo"))?
        .flatten()
        .flat_map(|entry| fs::read_to_string(entry.path()))
        .collect())
}

fn value(text: &str, key: &str) -> Option<u64> {
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok())
}
