//! The probes, and which of them this kernel accepts.

use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result};
use aya::{
    Btf, Ebpf,
    programs::{BtfTracePoint, FEntry, Iter, Program, ProgramError},
};

use super::{btf::Layout, requirements};

pub const CENSUS: &str = "kleak_census";
pub const THREADS: &str = "kleak_threads";

/// A source of data in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Destroy,
    ResetReceived,
    ResetSent,
    State,
    Census,
    TcpClose,
    ResetTimeWait,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbeStatus {
    Attached,
    /// An optional probe was refused, for this reason.
    Refused(String),
}

impl Probe {
    /// In the order of attachment. The probes that remove records come first, so that no record is left behind.
    const ALL: [Self; 7] = [
        Self::Destroy,
        Self::ResetReceived,
        Self::ResetSent,
        Self::State,
        Self::Census,
        Self::TcpClose,
        Self::ResetTimeWait,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Destroy => "destroy",
            Self::ResetReceived => "reset_received",
            Self::ResetSent => "reset_sent",
            Self::State => "state",
            Self::Census => "census",
            Self::TcpClose => "tcp_close",
            Self::ResetTimeWait => "reset_time_wait",
        }
    }

    /// Says that an optional probe was refused, what that costs and what would mend it.
    pub fn refusal(self, cause: &str) -> String {
        format!(
            "the kernel refused the {} probe ({cause}), so {}. Every finding still works. \
             That probe needs fentry: CONFIG_FUNCTION_TRACER, and on arm64 Linux 6.4",
            self.name(),
            self.loss().unwrap_or_default()
        )
    }

    /// What is lost without it, for the probes that kleak can run without.
    fn loss(self) -> Option<&'static str> {
        match self {
            Self::TcpClose => Some("kleak_closes_total is absent"),
            Self::ResetTimeWait => Some("resets that answer data after a finished close are not counted"),
            _ => None,
        }
    }

    fn attach(self, programs: &mut Ebpf, btf: &Btf, layout: &Layout) -> Result<()> {
        let mut tracepoint = |name, target| {
            let program: &mut BtfTracePoint = program(programs, name)?;
            program.load(target, btf)?;
            Ok(program.attach().map(drop)?)
        };
        match self {
            Self::Destroy => tracepoint("kleak_destroy", "tcp_destroy_sock"),
            Self::ResetReceived => tracepoint("kleak_reset_in", "tcp_receive_reset"),
            Self::ResetSent => tracepoint("kleak_reset_out", "tcp_send_reset"),
            Self::State => tracepoint("kleak_state", "inet_sock_set_state"),
            Self::Census => {
                program::<Iter>(programs, CENSUS)?.load("task_file", btf)?;
                Ok(program::<Iter>(programs, THREADS)?.load("task", btf)?)
            }
            Self::TcpClose => fentry(programs, btf, "kleak_close", "tcp_close"),
            Self::ResetTimeWait if layout.traces_time_wait_resets => Ok(()),
            Self::ResetTimeWait => {
                fentry(programs, btf, "kleak_reset_tw4", "tcp_v4_send_reset")?;
                fentry(programs, btf, "kleak_reset_tw6", "tcp_v6_send_reset")
            }
        }
    }
}

pub fn attach_all(programs: &mut Ebpf, btf: &Btf, layout: &Layout) -> Result<Vec<(Probe, ProbeStatus)>> {
    let attach = |probe: Probe| match probe.attach(programs, btf, layout) {
        Ok(()) => Ok((probe, ProbeStatus::Attached)),
        Err(error) if probe.loss().is_some() => {
            tracing::debug!("{} was refused: {error:#}", probe.name());
            Ok((probe, ProbeStatus::Refused(error.root_cause().to_string())))
        }
        Err(error) => Err(requirements::refusal(&format!("load the {} probe", probe.name()), &error)),
    };
    Probe::ALL.into_iter().map(attach).collect()
}

fn fentry(programs: &mut Ebpf, btf: &Btf, name: &str, function: &str) -> Result<()> {
    let program: &mut FEntry = program(programs, name)?;
    program.load(function, btf)?;
    Ok(program.attach().map(drop)?)
}

pub fn program<'a, P>(programs: &'a mut Ebpf, name: &str) -> Result<&'a mut P>
where
    &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
{
    Ok(programs
        .program_mut(name)
        .with_context(|| format!("the eBPF object has no program {name}"))?
        .try_into()?)
}

pub fn skipped_runs(program: &Program) -> Option<u64> {
    let info =
        std::fs::read_to_string(format!("/proc/self/fdinfo/{}", program.fd().ok()?.as_fd().as_raw_fd()))
            .ok()?;
    info.lines().find_map(|line| line.strip_prefix("recursion_misses:"))?.trim().parse().ok()
}
