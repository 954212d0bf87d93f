//! The kernel's own time since boot, which the probes use.
//!
//! In a time namespace, the agent's clock and the times in `/proc` are shifted. This module undoes that shift.

use std::{sync::LazyLock, time::Duration};

use kleak_core::observation::ProcessId;
use rustix::time::{ClockId, clock_gettime};

/// The shift of our time namespace, in nanoseconds. A kernel without time namespaces has no such file.
static SHIFT: LazyLock<i128> = LazyLock::new(|| {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let shift = |line: &str| {
        let mut numbers = line.strip_prefix("boottime")?.split_whitespace().flat_map(str::parse::<i128>);
        Some(numbers.next()? * 1_000_000_000 + numbers.next()?)
    };
    offsets.lines().find_map(shift).unwrap_or(0)
});

pub fn now() -> Duration {
    unshifted(clock_gettime(ClockId::Boottime).try_into().unwrap_or_default())
}

/// Turns a time since boot, as this process is told it, into the kernel's own.
fn unshifted(time: Duration) -> Duration {
    Duration::from_nanos((time.as_nanos().cast_signed() - *SHIFT).try_into().unwrap_or(0))
}

/// The id that the probes give to the process in `stat`. They keep only the low 32 bits of the start time.
pub fn process_id(stat: &procfs::process::Stat) -> ProcessId {
    let since_boot = unshifted(Duration::from_millis(stat.starttime.saturating_mul(10)));
    let ticks = since_boot.as_millis() / ProcessId::TICK.as_millis();
    ProcessId { pid: stat.pid.cast_unsigned(), start: (ticks & 0xffff_ffff) as u32 }
}
