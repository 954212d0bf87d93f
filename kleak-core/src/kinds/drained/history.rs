//! Sorts each owner's outbound sockets into pools. A pool belongs to one process, since no other can borrow from it.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::pool::{Load, Pool};
use crate::{
    growth::Clock,
    kinds::{
        connections::{held::Held, history::OwnerView, place::Side},
        context::Context,
    },
    observation::{Destination, Direction, Event, Group, GroupKey, Observation, Owner, SocketState},
    table,
};

/// A larger pool is no small limit, and the other rules see its leak first.
const LARGEST: u32 = 200;
/// The pools of one owner that are followed, largest first.
const MAX_POOLS: usize = 64;

/// The pools of every owner.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pools(FxHashMap<Arc<Owner>, OwnerPools>);

/// By pid and destination. A tree takes room for eleven entries at once, so they are boxed.
type OwnerPools = BTreeMap<(u32, Destination), Box<Pool>>;

/// One pool at one census.
pub struct PoolView<'a> {
    pub pid: u32,
    pub group: &'a GroupKey,
    pub pool: &'a Pool,
    /// In the order of the pool's members.
    pub sockets: Vec<&'a Held<'a>>,
}

impl Pools {
    /// Adds one owner's census, and gives its pools.
    pub fn record<'a>(&'a mut self, context: &Context, view: &'a OwnerView<'a>) -> Vec<PoolView<'a>> {
        let outbound =
            view.populations.iter().filter(|it| it.side == Side::Outbound).flat_map(|it| &it.sockets);
        // A group lies within one population, so each pool gets its sockets in the order of their inodes.
        let mut found = BTreeMap::<_, Vec<&Held>>::new();
        for held in outbound
            .filter(|held| !matches!(held.group.destination, Destination::Other | Destination::Unknown))
        {
            found.entry((held.socket.pid, &held.group.destination)).or_default().push(held);
        }
        found.retain(|_, sockets| sockets.len() > 1 && Held::count(sockets.iter().copied()) <= LARGEST);
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_by_key(|(_, sockets)| Reverse(sockets.len()));
        found.truncate(MAX_POOLS);
        if found.is_empty() {
            self.0.remove(view.owner);
            return Vec::new();
        }

        let (pools, loads) = (self.0.entry(view.owner.clone()).or_default(), loads(context.clock, view));
        let mut before = std::mem::take(pools);
        for ((pid, destination), sockets) in &found {
            let (key, group) = (
                (*pid, (*destination).clone()),
                view.groups.iter().find(|it| std::ptr::eq(&raw const it.key, sockets[0].group)),
            );
            let mut pool = before.remove(&key).unwrap_or_default();
            pool.record(
                context,
                sockets,
                group.is_some_and(|group| has_dialled(group, *pid)),
                loads.get(pid),
            );
            pools.insert(key, pool);
        }
        let pools = &*pools;
        let views = found.into_iter().map(|((pid, to), sockets)| PoolView {
            pid,
            group: sockets[0].group,
            pool: &pools[&(pid, to.clone())],
            sockets,
        });
        views.collect()
    }

    /// Forgets the owners whose processes have all ended.
    pub fn forget(&mut self, observation: &Observation) {
        let runs =
            |owner: &Owner, pid: u32| observation.processes.get(&pid).is_some_and(|(it, _)| **it == *owner);
        self.0.retain(|owner, pools| pools.keys().any(|(pid, _)| runs(owner, *pid)));
        table::shrink(&mut self.0);
    }
}

/// A pool that can still open a connection is not empty.
fn has_dialled(group: &Group, pid: u32) -> bool {
    group
        .events
        .iter()
        .any(|(id, events)| id.pid == pid && events[Event::Opened] + events[Event::ReceivedRefused] > 0)
        || group.sockets.iter().any(|socket| socket.pid == pid && socket.state == SocketState::SynSent)
}

/// The load of each process, if the owner serves clients at all.
fn loads(clock: &Clock, view: &OwnerView) -> BTreeMap<u32, Load> {
    let mut loads = BTreeMap::new();
    if view.groups.iter().all(|group| group.key.direction == Direction::Outbound) {
        return loads;
    }
    let none = || Load { waiting: 0, newest_waiter: f32::INFINITY, in_flight: 0 };
    for held in view.populations.iter().flat_map(|it| &it.sockets) {
        if held.awaits_server() {
            loads.entry(held.socket.pid).or_insert_with(none).in_flight += held.socket.weight;
        } else if held.has_waiting_request() {
            let load = loads.entry(held.socket.pid).or_insert_with(none);
            load.waiting += held.socket.weight;
            load.newest_waiter = load.newest_waiter.min(clock.windows_in(held.socket.idle_ms));
        }
    }
    for socket in view.groups.iter().flat_map(|it| &it.sockets).filter(|it| it.state == SocketState::SynSent)
    {
        loads.entry(socket.pid).or_insert_with(none).in_flight += socket.weight;
    }
    loads
}
