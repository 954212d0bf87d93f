//! The maps, each with the code that keeps it.

pub mod cgroups;
pub mod counters;
pub mod endings;
pub mod listeners;
pub mod record;
pub mod records;
pub mod tables;
pub mod tombstones;
pub mod traces;

use aya_ebpf::{
    macros::map,
    maps::{Array, PerCpuArray},
};
use kleak_common::{config::Control, maps::Tally};

/// The size that an LRU map needs depends on the number of processors.
const SIZED_BY_AGENT: u32 = 1;

#[map]
static CONTROL: Array<Control> = Array::with_max_entries(1, 0);

#[map]
static TALLIES: PerCpuArray<i64> = PerCpuArray::with_max_entries(Tally::COUNT, 0);

/// A map's value, to change in place.
#[inline(always)]
pub fn value<'a, T>(pointer: Option<*mut T>) -> Option<&'a mut T> {
    // SAFETY: RCU keeps a map value allocated while a program runs, and all of ours are plain data.
    pointer.map(|pointer| unsafe { &mut *pointer })
}

/// 2^64 over the golden ratio. Multiplying by it spreads nearby inputs over the top bits.
pub const MIX: u64 = 0x9E37_79B9_7F4A_7C15;

/// An index of so many `bits` for `key`.
#[inline(always)]
pub fn scatter(key: u64, bits: u32) -> u32 {
    (key.wrapping_mul(MIX) >> (u64::BITS - bits)) as u32
}

#[inline(always)]
pub fn control() -> Option<&'static mut Control> {
    value(CONTROL.get_ptr_mut(0))
}

#[inline(always)]
pub fn epoch() -> u32 {
    control().map_or(0, |control| control.epoch)
}

#[inline(always)]
pub fn add<T: Copy>(counter: &mut T, amount: T) {
    // SAFETY: `T` is an integer at every call, and a reference is aligned.
    unsafe {
        core::intrinsics::atomic_xadd::<_, _, { core::intrinsics::AtomicOrdering::Relaxed }>(counter, amount)
    };
}

/// A word that other processors change.
#[inline(always)]
pub fn current(word: &u64) -> u64 {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(word) }
}

/// Sets `word` to `mark` if it is 0. Two that try at once may both fail.
///
/// This only adds, because arm64 has no other atomic operation before Linux 5.18.
#[inline(always)]
pub fn claim(word: &mut u64, mark: u64) -> bool {
    if current(word) != 0 {
        return false;
    }
    add(word, mark);
    let won = current(word) == mark;
    if !won {
        add(word, mark.wrapping_neg());
    }
    won
}

#[inline(always)]
pub fn tally(tally: Tally, amount: i64) {
    if let Some(total) = value(TALLIES.get_ptr_mut(tally as u32)) {
        add(total, amount);
    }
}
