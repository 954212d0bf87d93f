//! Keys and values of the maps that the agent reads.

use bytemuck::{Pod, Zeroable};

use crate::Event;

/// Sockets that have a record at once. The census counts the rest too, but their events are lost.
pub const MAX_RECORDS: u32 = 1 << 18;
/// Combinations of process and destination with events in one interval.
pub const MAX_COUNTERS: u32 = 1 << 15;
/// A cgroup's share of [`MAX_COUNTERS`]. Past it, its processes are counted together by name;
/// past twice this, its destinations too; past three times, everything.
pub const COUNTERS_PER_CGROUP: u32 = MAX_COUNTERS / 8;
/// Its share once the map is half full. A pod can have many containers, and together they must not fill the rest.
pub const COUNTERS_PER_CGROUP_WHEN_CROWDED: u32 = 64;
/// Cgroups with a recently active process.
pub const MAX_CGROUPS: u32 = 1 << 14;

/// A process, as the kernel knows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Holder {
    /// The id of its cgroup in the unified hierarchy.
    pub cgroup: u64,
    /// In the agent's pid namespace.
    pub pid: u32,
    /// Its start in ticks of 10 ms since boot, as in `/proc/PID/stat`.
    pub start: u32,
    /// The name of its leader thread, up to the first zero byte.
    pub comm: [u64; 2],
}

/// An IPv6 or IPv4-mapped address, in network byte order.
pub type Address = [u32; 4];

/// Whom an event is counted for.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct CounterKey {
    /// The process.
    pub holder: Holder,
    /// What an outbound socket dialled; zero for an inbound one.
    pub address: Address,
    /// The port that it dialled, or the listening port.
    pub port: u32,
    /// 1 for an accepted socket.
    pub inbound: u16,
    /// 1 if this stands for all destinations past the cgroup's share.
    pub folded: u16,
}

/// What happened under one [`CounterKey`] in one interval.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Counts {
    /// A count for each [`Event`] but the last. Signed, because a probe may take back what another has just counted.
    pub events: [i32; Event::BytesAtClose as usize],
    /// [`Event::BytesAtClose`], which a busy client would take past 32 bits.
    pub bytes_at_close: u64,
}

/// Sizes the array in front of each counter map. A hash look-up for every event would be a quarter of a connection's cost.
pub const COUNTER_SLOT_BITS: u32 = 9;

/// All the slots of one epoch. Each slot belongs to the first key that hashes to it.
pub type CounterSlots = [CounterSlot; 1 << COUNTER_SLOT_BITS];

/// One of [`CounterSlots`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct CounterSlot {
    /// 0 while it is free, and at least [`Self::READY`] once it has its key.
    pub mark: u64,
    /// Whom it counts for.
    pub key: CounterKey,
    /// As in the hash maps.
    pub counts: Counts,
}

impl CounterSlot {
    /// Each CPU that tries to claim a slot adds 1 to its mark, so this is far more than they can add up to.
    pub const READY: u64 = 1 << 32;
}

/// Bytes of cgroup names kept; the names nearest the root are the ones cut.
pub const CGROUP_PATH_BYTES: usize = 512;
/// The longest name of one cgroup, with its zero byte.
pub const CGROUP_NAME_BYTES: usize = 256;

/// A cgroup, described while one of its processes runs, so that it can be named after it is gone.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cgroup {
    /// One of the constants below, or 0 while `names` is being written.
    pub scope: u32,
    /// The epoch in which one of its processes was last seen.
    pub seen: u32,
    /// The epoch that `counters` is about.
    pub counted: u32,
    /// The counter entries that it made in that epoch.
    pub counters: u32,
    /// The epoch that `records` is about.
    pub rationed: u32,
    /// The records that the census of that epoch has counted against the cgroup's share.
    pub records: u32,
    /// Its name and those of its ancestors, nearest first, each ended by a zero byte.
    pub names: [u8; CGROUP_PATH_BYTES + CGROUP_NAME_BYTES],
}

impl Cgroup {
    /// Its processes are reported.
    pub const IN_SCOPE: u32 = 1;
    /// It lies outside `--cgroup`.
    pub const OUT_OF_SCOPE: u32 = 2;
}

/// The programs' own bookkeeping, per CPU.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Tally {
    /// Records made, less those removed.
    Records,
    /// Sockets that got no record, or lost it, for want of room.
    RecordsLost,
    /// Events that found no room in the counter map.
    EventsLost,
    /// Events counted with less detail, because their cgroup was past its share.
    EventsFolded,
    /// Times that a cgroup found no room, which hides its processes.
    CgroupsLost,
}

impl Tally {
    /// How many there are.
    pub const COUNT: u32 = Self::CgroupsLost as u32 + 1;
}
