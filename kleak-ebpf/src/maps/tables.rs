//! The tables of descriptors that a census has visited through a thread other than the leader.
//!
//! The iterator skips a thread only if it shares the leader's table. Once the leader has exited, it walks the same
//! table again for every thread. This is a cache with one slot for each hash, so a collision only costs a second visit.

use aya_ebpf::{macros::map, maps::Array};
use kleak_common::field::Field;

use super::{scatter, value};
use crate::kernel::{Object, Task, number};

const SLOT_BITS: u32 = 10;

#[derive(PartialEq)]
#[repr(C)]
struct Visit {
    table: u64,
    tgid: u32,
    epoch: u32,
}

#[map]
static TABLES: Array<Visit> = Array::with_max_entries(1 << SLOT_BITS, 0);

#[inline(always)]
pub fn is_first_visit(task: Task, epoch: u32) -> bool {
    let tgid = task.0.read(Field::Tgid);
    if task.0.read::<u32>(Field::Tid) == tgid {
        return true;
    }
    let visit = Visit { table: number(task.0.read(Field::Files)), tgid, epoch };
    let Some(last) = value(TABLES.get_ptr_mut(scatter(visit.table, SLOT_BITS))) else { return true };
    let is_new = *last != visit;
    *last = visit;
    is_new
}
