//! Event counts by process and destination.
//!
//! There are two maps. The probes write to one while the agent empties the other, so a key lives for one interval.
//! In front of each lies a small array, which takes the keys that come first.

use core::hint::black_box;

use aya_ebpf::{
    bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST},
    macros::map,
    maps::{Array, HashMap},
};
use kleak_common::{
    Event,
    maps::{
        COUNTER_SLOT_BITS, COUNTERS_PER_CGROUP, COUNTERS_PER_CGROUP_WHEN_CROWDED, CounterKey, CounterSlot,
        CounterSlots, Counts, MAX_COUNTERS, Tally,
    },
};

use super::{add, cgroups, claim, control, current, epoch, scatter, tally, value};

#[map]
static COUNTERS_EVEN: HashMap<CounterKey, Counts> =
    HashMap::with_max_entries(MAX_COUNTERS, BPF_F_NO_PREALLOC);
#[map]
static COUNTERS_ODD: HashMap<CounterKey, Counts> = HashMap::with_max_entries(MAX_COUNTERS, BPF_F_NO_PREALLOC);

#[map]
static COUNTER_SLOTS: Array<CounterSlots> = Array::with_max_entries(2, 0);

#[unsafe(no_mangle)]
static ZERO: Counts = Counts { events: [0; _], bytes_at_close: 0 };

/// One entry of a counter map.
pub struct Counter(&'static mut Counts);

impl Counter {
    /// The entry for `key` in `epoch`, made if need be.
    #[inline(always)]
    pub fn open(key: &CounterKey, epoch: u32) -> Option<Self> {
        if let Some(counts) = in_slot(key, epoch) {
            return Some(Self(counts));
        }
        // The kernel inlines a lookup only where it can be of one map alone. The hints keep the two apart.
        let (map, found) = if epoch.is_multiple_of(2) {
            (&COUNTERS_EVEN, black_box(COUNTERS_EVEN.get_ptr_mut(key)))
        } else {
            (&COUNTERS_ODD, COUNTERS_ODD.get_ptr_mut(key))
        };
        if let Some(counts) = value(found) {
            return Some(Self(counts));
        }
        let (mut key, control) = (*key, control()?);
        let mut cgroup = cgroups::get(key.holder.cgroup);
        if let Some(cgroup) = &mut cgroup {
            // The census counts into the epoch before the probes', and must not renew the share.
            if epoch.wrapping_sub(cgroup.counted).cast_signed() > 0 {
                (cgroup.counted, cgroup.counters) = (epoch, 0);
            }
            let is_crowded = control.counters >= MAX_COUNTERS / 2;
            let share = if is_crowded { COUNTERS_PER_CGROUP_WHEN_CROWDED } else { COUNTERS_PER_CGROUP };
            fold(&mut key, cgroup.counters, share);
        }
        if map.insert(&key, &ZERO, BPF_NOEXIST.into()).is_ok()
            && let Some(cgroup) = cgroup
        {
            add(&mut cgroup.counters, 1);
            add(&mut control.counters, 1);
        }
        let counts = value(map.get_ptr_mut(&key));
        if counts.is_none() {
            tally(Tally::EventsLost, 1);
        }
        counts.map(Self)
    }

    #[inline(always)]
    pub fn add(&mut self, event: Event, amount: i32) {
        if let Some(count) = self.0.events.get_mut(event as usize) {
            add(count, amount);
        }
    }

    #[inline(always)]
    pub fn add_bytes_at_close(&mut self, received: u64) {
        add(&mut self.0.bytes_at_close, received.min(Event::MAX_BYTES_AT_CLOSE));
    }
}

/// The counts in the slot of `key`, unless another key has that.
#[inline(always)]
fn in_slot(key: &CounterKey, epoch: u32) -> Option<&'static mut Counts> {
    let words: &[u64; 7] = bytemuck::cast_ref(key);
    let [_, process, _, _, network, host, port] = *words;
    let index =
        scatter(process ^ network ^ host.swap_bytes().rotate_left(16) ^ port << 40, COUNTER_SLOT_BITS);
    let slot = value(COUNTER_SLOTS.get_ptr_mut(epoch % 2))?.get_mut(index as usize)?;
    if current(&slot.mark) < CounterSlot::READY {
        if !claim(&mut slot.mark, 1) {
            return None;
        }
        slot.key = *key;
        // The BPF target has no fence to keep the key ahead of the mark.
        black_box(&mut slot.key);
        add(&mut slot.mark, CounterSlot::READY);
    }
    let known: &[u64; 7] = bytemuck::cast_ref(&slot.key);
    let mut difference = 0;
    for index in 0..words.len() {
        difference |= known[index] ^ words[index];
    }
    (difference == 0).then_some(&mut slot.counts)
}

#[inline(always)]
pub fn count(key: &CounterKey, event: Event) {
    if let Some(mut counter) = Counter::open(key, epoch()) {
        counter.add(event, 1);
    }
}

/// Blurs the key of a cgroup that has `used` more than its `share`, so that it cannot crowd out the others.
#[inline(always)]
fn fold(key: &mut CounterKey, used: u32, share: u32) {
    if used >= share {
        (key.holder.pid, key.holder.start) = (0, 0);
        tally(Tally::EventsFolded, 1);
    }
    if used >= 2 * share {
        (key.address, key.port, key.folded) = ([0; 4], 0, 1);
    }
    if used >= 3 * share {
        key.holder.comm = [u64::from_ne_bytes(*b"other\0\0\0"), 0];
    }
}
