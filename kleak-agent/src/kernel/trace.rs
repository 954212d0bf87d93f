//! The programs that follow armed processes, which are attached only while there is one, and their maps.

use anyhow::{Context, Result};
use aya::{
    Btf, Ebpf,
    maps::{HashMap, MapData},
    programs::{BtfTracePoint, tp_btf::BtfTracePointLink},
};
use bytemuck::Pod;
use kleak_common::trace::{Armed, ClosedKey, ClosedSums, RawStack, Trace};

use super::{
    births::BirthHooks,
    btf::Layout,
    maps::{entries, map},
    probe::program,
    sys::{self, Plain},
};

/// The loaded programs.
#[derive(Default)]
pub struct TracePrograms {
    names: Vec<&'static str>,
    /// Dropping one detaches its program.
    links: Vec<BtfTracePointLink>,
}

impl TracePrograms {
    /// `kleak_use`, which runs at each send, is loaded only if `stacks` is set.
    pub fn load(programs: &mut Ebpf, btf: &Btf, layout: &Layout, stacks: bool) -> Result<Self> {
        let on_use = if layout.traces_sends { "sock_send_length" } else { "tcp_rcv_space_adjust" };
        // They are attached in this order, so that a dial is never seen without the uses and the end that follow it.
        let all =
            [("kleak_end", "tcp_destroy_sock"), ("kleak_use", on_use), ("kleak_dial", "inet_sock_set_state")];
        let mut names = Vec::new();
        for (name, target) in all.into_iter().filter(|(name, _)| stacks || *name != "kleak_use") {
            program::<BtfTracePoint>(programs, name)?.load(target, btf)?;
            names.push(name);
        }
        Ok(Self { names, links: Vec::new() })
    }

    pub fn set_attached(&mut self, programs: &mut Ebpf, attached: bool) -> Result<()> {
        if !attached {
            self.links.clear();
            return Ok(());
        }
        for name in self.names.iter().skip(self.links.len()) {
            let program: &mut BtfTracePoint = program(programs, name)?;
            let link = program.attach().with_context(|| format!("cannot attach {name}"))?;
            self.links.push(program.take_link(link)?);
        }
        Ok(())
    }
}

pub struct TraceMaps {
    armed: HashMap<MapData, u32, Plain<Armed>>,
    traces: HashMap<MapData, u64, Plain<Trace>>,
    stacks: HashMap<MapData, u32, Plain<RawStack>>,
    closed: HashMap<MapData, Plain<ClosedKey>, Plain<ClosedSums>>,
    /// With `--stacks`.
    pub births: Option<BirthHooks>,
}

impl TraceMaps {
    pub fn take(programs: &mut Ebpf, births: Option<BirthHooks>) -> Result<Self> {
        let (armed, traces) = (map(programs, "ARMED")?, map(programs, "TRACES")?);
        Ok(Self { armed, traces, stacks: map(programs, "STACKS")?, closed: map(programs, "CLOSED")?, births })
    }

    pub fn arm(&mut self, pid: u32, armed: &Armed) -> Result<()> {
        Ok(self.armed.insert(pid, Plain(*armed), 0)?)
    }

    /// Disarms the processes whose salt is not kept, and forgets their sockets and stacks.
    pub fn keep_only(&mut self, is_kept: impl Fn(u32) -> bool) {
        retain(&mut self.armed, |armed| is_kept(armed.salt));
        retain(&mut self.traces, |trace| is_kept(trace.salt));
        retain(&mut self.stacks, |stack| is_kept(stack.salt));
    }

    /// How many different stacks an armed process has had.
    pub fn stack_count(&self, pid: u32) -> usize {
        self.armed.get(&pid, 0).map_or(0, |Plain(armed)| armed.stacks as usize)
    }

    pub fn stack_ids(&self) -> Vec<u32> {
        self.stacks.keys().map_while(Result::ok).collect()
    }

    pub fn stack(&self, id: u32) -> Option<RawStack> {
        self.stacks.get(&id, 0).ok().map(|Plain(stack)| stack)
    }

    pub fn drain_closed(&self, visit: impl FnMut(&ClosedKey, &ClosedSums)) -> Result<()> {
        sys::drain(&self.closed, visit).context("cannot read the closed connections")
    }
}

fn retain<K: aya::Pod, V: Pod>(map: &mut HashMap<MapData, K, Plain<V>>, is_kept: impl Fn(&V) -> bool) {
    let unwanted: Vec<K> = entries(map).filter(|(_, value)| !is_kept(value)).map(|(key, _)| key).collect();
    for key in unwanted {
        // A probe may have removed the entry first.
        let _ = map.remove(&key);
    }
}
