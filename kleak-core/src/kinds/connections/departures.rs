//! What became of the sockets that were stranded at the previous census and are not now.
//!
//! One that was closed or used again was no leak. Those that went with their process were never released, and are
//! *written off*: they stay in the floor, so that recycling a leaking worker does not hide its leak.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{held::Held, usage::Usage};
use crate::{
    growth::{Clock, Population, Windows},
    observation::Observation,
};

/// A process that exits within this long of closing all its sockets to a place was shutting down. Python does that.
const SHUTDOWN: Windows = 0.125;

/// The sockets that one process has lost all at once.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Loss {
    pid: u32,
    age: Windows,
    /// For how long each of the stranded ones had been unused.
    unused: Vec<Windows>,
    /// How many further sockets those stood for in a sample.
    unsampled: u32,
    /// Those that were too young to be stranded, and had been used only once.
    young: u32,
}

impl Loss {
    /// All but one, since exiting is how a short-lived process closes its last connection.
    fn never_released(&self) -> u32 {
        let earlier = u32::try_from(self.unused.len() - 1).unwrap_or(u32::MAX);
        if earlier > 0 { earlier.saturating_add(self.unsampled).saturating_add(self.young) } else { 0 }
    }

    /// How many sockets each stranded one stood for in a sample.
    fn weight(&self) -> u32 {
        1 + self.unsampled / u32::try_from(self.unused.len()).unwrap_or(u32::MAX)
    }
}

/// The losses of one population whose processes may yet turn out to be exiting. They are written off meanwhile.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Departures(Vec<Loss>);

impl Departures {
    /// Compares a population's sockets `before` with those of its place `now`, which are sorted by inode.
    /// `total` is the population of its whole side.
    pub fn record<'a>(
        &mut self,
        clock: &Clock,
        observation: &Observation,
        before: impl Iterator<Item = &'a Usage> + Clone,
        now: &[Held],
        population: &mut Population,
        total: &mut Population,
    ) {
        let find = |usage: &Usage| now.binary_search_by_key(&usage.inode, |held| held.usage.inode).ok();
        let (mut losses, mut holders) = (BTreeMap::<u32, Loss>::new(), None::<FxHashSet<u32>>);
        for usage in before.clone().filter(|usage| usage.is_stranded) {
            let all_holders = || now.iter().map(|held| held.socket.pid).collect();
            match find(usage) {
                Some(index) if now[index].is_unused() => {}
                None if !holders.get_or_insert_with(all_holders).contains(&usage.pid) => {
                    let loss = losses.entry(usage.pid).or_default();
                    loss.unused.push(usage.unused);
                    loss.unsampled += usage.weight - 1;
                }
                _ => population.depart(usage.unused, usage.weight),
            }
        }
        for usage in before.filter(|usage| !usage.is_stranded && usage.is_reused != Some(true)) {
            losses
                .entry(usage.pid)
                .and_modify(|loss| loss.young += u32::from(find(usage).is_none()) * usage.weight);
        }
        let mut write_off = |population: &mut Population, count: i64| {
            population.write_off(count);
            total.write_off(count);
        };
        for (pid, loss) in losses {
            write_off(population, loss.never_released().into());
            self.0.push(Loss { pid, ..loss });
        }
        self.0.retain_mut(|loss| {
            if !observation.processes.contains_key(&loss.pid) {
                let exits = if loss.unused.len() == 1 { loss.weight() } else { 1 };
                population.depart(loss.unused.iter().copied().fold(f32::INFINITY, f32::min), exits);
                return false;
            }
            let is_alive_for_good = loss.age >= SHUTDOWN;
            if is_alive_for_good {
                write_off(population, -i64::from(loss.never_released()));
                loss.unused.iter().for_each(|unused| population.depart(*unused, loss.weight()));
            }
            loss.age += clock.step();
            !is_alive_for_good
        });
    }
}
