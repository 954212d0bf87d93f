//! Where the records are kept, by the address of their socket, which is never followed and never leaves the kernel.
//!
//! A hash map's insertion and deletion would cost more than all else that the probes do. So a record goes into the array
//! slot that its address hashes to, which takes no call, and spills into a hash map only if that slot is taken.
//! Neither evicts: that would lose the idle sockets, which are the leaks.

use core::hint::black_box;

use aya_ebpf::{
    bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST},
    macros::map,
    maps::{Array, HashMap},
};
use kleak_common::maps::{MAX_RECORDS, Tally};

use super::{add, claim, current, record::Record, scatter, tally, value};
use crate::kernel::{Object, Socket};

const SLOT_BITS: u32 = 16;
/// A slot counts the records that have spilled from it in eight bytes, chosen by this many more bits of the hash.
/// In a full map nearly every slot has spilled, but most bytes are 0, which saves a look-up for a socket with no record.
const LANE_BITS: u32 = 3;
/// Added to an address, which is even, while its record is being written.
const UNFINISHED: u64 = 1;
const EEXIST: i32 = 17;

#[repr(C)]
struct Slot {
    /// The address of the record's socket, or 0.
    socket: u64,
    /// How many records that belong here are in [`SPILLED`]: see [`lane`].
    spilled: u64,
    record: Record,
}

#[map]
static SLOTS: Array<Slot> = Array::with_max_entries(1 << SLOT_BITS, 0);
#[map]
static SPILLED: HashMap<u64, Record> =
    HashMap::with_max_entries(MAX_RECORDS - (1 << SLOT_BITS), BPF_F_NO_PREALLOC);

impl Slot {
    #[inline(always)]
    fn of(socket: u64) -> Option<&'static mut Self> {
        value(SLOTS.get_ptr_mut(scatter(socket, SLOT_BITS)))
    }

    #[inline(always)]
    fn socket(&self) -> u64 {
        current(&self.socket)
    }

    #[inline(always)]
    fn may_have_spilled(&self, socket: u64) -> bool {
        self.spilled & (0xff * lane(socket)) != 0
    }
}

/// A 1 in the byte of [`Slot::spilled`] that counts this socket. A full map has under one record for each such byte.
#[inline(always)]
fn lane(socket: u64) -> u64 {
    1 << (8 * (scatter(socket, SLOT_BITS + LANE_BITS) % (1 << LANE_BITS)))
}

/// Brings a socket's slot into the processor's cache. It spans up to three lines of that.
#[inline(always)]
pub fn touch(socket: Socket<impl Object>) {
    if let Some(slot) = Slot::of(socket.id()) {
        slot.socket();
        black_box((slot.record.key.port, slot.record.epoch));
    }
}

#[inline(always)]
pub fn get(socket: Socket<impl Object>) -> Option<&'static mut Record> {
    let socket = socket.id();
    let slot = Slot::of(socket)?;
    if slot.socket() == socket {
        Some(&mut slot.record)
    } else if slot.may_have_spilled(socket) {
        value(SPILLED.get_ptr_mut(socket))
    } else {
        None
    }
}

/// Gives the errno on failure: `EEXIST` if the address has a record.
#[inline(always)]
pub fn insert(socket: Socket<impl Object>, record: &Record) -> Result<(), i32> {
    let socket = socket.id();
    let slot = Slot::of(socket).ok_or(0)?;
    if slot.socket() & !UNFINISHED == socket
        || slot.may_have_spilled(socket) && SPILLED.get_ptr(socket).is_some()
    {
        return Err(EEXIST);
    }
    if claim(&mut slot.socket, socket + UNFINISHED) {
        slot.record = *record;
        // The BPF target has no fence to keep the record ahead of the mark.
        black_box(&mut slot.record);
        add(&mut slot.socket, UNFINISHED.wrapping_neg());
    } else {
        SPILLED.insert(socket, record, BPF_NOEXIST.into()).map_err(i32::wrapping_neg)?;
        add(&mut slot.spilled, lane(socket));
    }
    tally(Tally::Records, 1);
    Ok(())
}

#[inline(always)]
pub fn remove(socket: Socket<impl Object>) {
    let socket = socket.id();
    let Some(slot) = Slot::of(socket) else { return };
    if slot.socket() == socket {
        add(&mut slot.socket, socket.wrapping_neg());
    } else if SPILLED.remove(socket).is_ok() {
        add(&mut slot.spilled, lane(socket).wrapping_neg());
    } else {
        return;
    }
    tally(Tally::Records, -1);
}
