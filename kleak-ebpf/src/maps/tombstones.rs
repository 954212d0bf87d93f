//! The records of recently destroyed sockets that we closed first.
//!
//! Data that arrives after such a close draws a reset from what is left of the socket, when its record is gone.
//! This is a cache with one slot for each hash of the addresses, so a burial is a plain copy.

use aya_ebpf::{macros::map, maps::Array};
use kleak_common::field::Field;

use super::{MIX, record::Record, scatter, value};
use crate::kernel::{Object, Socket, number};

const SLOT_BITS: u32 = 14;

#[repr(C)]
struct Tombstone {
    fingerprint: u64,
    record: Record,
}

#[map]
static TOMBSTONES: Array<Tombstone> = Array::with_max_entries(1 << SLOT_BITS, 0);

/// Reads only what a time-wait socket has too.
#[inline(always)]
fn slot(socket: Socket<impl Object>, local_port: u16) -> Option<(u64, &'static mut Tombstone)> {
    let [a, b, c, d] = socket.peer();
    let connection =
        u64::from(a ^ b ^ c ^ d) << 32 | u64::from(socket.peer_port()) << 16 | u64::from(local_port);
    let fingerprint = number(socket.0.read(Field::Net)).wrapping_mul(MIX) ^ connection;
    Some((fingerprint, value(TOMBSTONES.get_ptr_mut(scatter(fingerprint, SLOT_BITS)))?))
}

#[inline(always)]
pub fn bury(socket: Socket<impl Object>, record: &Record) {
    if let Some((fingerprint, tombstone)) = slot(socket, socket.local_port()) {
        tombstone.fingerprint = fingerprint;
        tombstone.record = *record;
    }
}

#[inline(always)]
pub fn find(socket: Socket<impl Object>, local_port: u16) -> Option<&'static mut Record> {
    let (fingerprint, tombstone) = slot(socket, local_port)?;
    (tombstone.fingerprint == fingerprint).then_some(&mut tombstone.record)
}
