//! The maps that the agent reads and writes.

use anyhow::{Context, Result};
use aya::{
    Ebpf,
    maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray},
};
use kleak_common::{
    config::Control,
    maps::{CGROUP_PATH_BYTES, Cgroup, CounterKey, CounterSlot, CounterSlots, Counts, Tally},
};

use super::sys::{self, Plain};

pub struct Maps {
    control: Array<MapData, Plain<Control>>,
    counters: [HashMap<MapData, Plain<CounterKey>, Plain<Counts>>; 2],
    slots: Array<MapData, Plain<CounterSlots>>,
    tallies: PerCpuArray<MapData, i64>,
}

/// The cgroups that the programs have met.
pub struct CgroupPaths(HashMap<MapData, u64, Plain<Cgroup>>);

pub fn map<M: TryFrom<Map, Error = MapError>>(programs: &mut Ebpf, name: &str) -> Result<M> {
    Ok(programs.take_map(name).with_context(|| format!("the eBPF object has no map {name}"))?.try_into()?)
}

pub fn take(programs: &mut Ebpf) -> Result<(Maps, CgroupPaths)> {
    let maps = Maps {
        control: map(programs, "CONTROL")?,
        counters: [map(programs, "COUNTERS_EVEN")?, map(programs, "COUNTERS_ODD")?],
        slots: map(programs, "COUNTER_SLOTS")?,
        tallies: map(programs, "TALLIES")?,
    };
    Ok((maps, CgroupPaths(map(programs, "CGROUPS")?)))
}

impl Maps {
    pub fn set_control(&mut self, control: Control) -> Result<()> {
        Ok(self.control.set(0, Plain(control), 0)?)
    }

    /// Empties the counters of an epoch that is over.
    pub fn drain_counters(&mut self, epoch: u32, mut visit: impl FnMut(&CounterKey, &Counts)) -> Result<()> {
        let Plain(slots) = self.slots.get(&(epoch % 2), 0)?;
        self.slots.set(epoch % 2, Plain(bytemuck::Zeroable::zeroed()), 0)?;
        for slot in slots.iter().filter(|slot| slot.mark >= CounterSlot::READY) {
            visit(&slot.key, &slot.counts);
        }
        sys::drain(&self.counters[epoch as usize % 2], visit).context("cannot read the event counters")
    }

    pub fn tally(&self, tally: Tally) -> Result<u64> {
        Ok(self.tallies.get(&(tally as u32), 0)?.iter().sum::<i64>().try_into().unwrap_or(0))
    }
}

impl CgroupPaths {
    /// The path in the unified hierarchy, from its true root whatever our cgroup namespace.
    pub fn get(&self, id: u64) -> Option<String> {
        let Plain(cgroup) = self.0.get(&id, 0).ok().filter(|cgroup| cgroup.0.scope != 0)?;
        let mut length = 0;
        let names = cgroup.names.split(|byte| *byte == 0).take_while(|name| {
            let whole = length < CGROUP_PATH_BYTES && !name.is_empty();
            length += name.len() + 1;
            whole
        });
        let mut names: Vec<_> = names.map(String::from_utf8_lossy).collect();
        names.reverse();
        Some(names.join("/"))
    }

    /// Forgets the cgroups last seen `epochs` or more before `epoch`, and returns how many are left.
    pub fn sweep(&mut self, epoch: u32, epochs: u32) -> usize {
        // Deleting while iterating would restart the iteration.
        let entries: Vec<_> = self.0.iter().flatten().map(|(id, cgroup)| (id, cgroup.0.seen)).collect();
        let removed = entries
            .iter()
            .filter(|(id, seen)| epoch.wrapping_sub(*seen) >= epochs && self.0.remove(id).is_ok());
        entries.len() - removed.count()
    }
}

/// The entries of a map that the probes change meanwhile. A deletion can restart the iteration, so some may come twice.
pub fn entries<K: aya::Pod, V: bytemuck::Pod>(
    map: &HashMap<MapData, K, Plain<V>>,
) -> impl Iterator<Item = (K, V)> {
    const MAX_STEPS: usize = 1 << 16;
    map.iter().take(MAX_STEPS).flatten().map(|(key, Plain(value))| (key, value))
}
