//! What the walkers of all runtimes share.

use aya_ebpf::{macros::map, maps::Array};
use kleak_common::{field::Field, trace::RawStack};

use crate::{
    kernel::{Object, Task, User},
    maps::{MIX, scatter, value},
};

const CACHE_BITS: u32 = 10;

/// A thread, and the runtime's structure that was last found for it.
#[map]
static THREAD_STATES: Array<[u64; 2]> = Array::with_max_entries(1 << CACHE_BITS, 0);

/// What a thread is doing when its stack is captured.
#[derive(Clone, Copy)]
pub enum Moment {
    Dial,
    /// It uses a socket of the process `pid`, which need not be its own process.
    Use {
        pid: u32,
    },
    /// It opens a descriptor other than a TCP connection.
    Open,
    /// It starts a goroutine.
    Start,
    /// In Node, it makes or borrows a socket.
    Lend,
}

impl Moment {
    pub const COUNT: u32 = 5;

    #[inline(always)]
    pub fn index(self) -> u32 {
        match self {
            Self::Dial => 0,
            Self::Use { .. } => 1,
            Self::Open => 2,
            Self::Start => 3,
            Self::Lend => 4,
        }
    }
}

/// A stack as it is being walked.
pub struct Walk {
    pub stack: &'static mut RawStack,
    pub hash: u64,
}

impl Walk {
    /// The index is that of the caller's loop, so that the verifier knows its bound.
    #[inline(always)]
    pub fn set(&mut self, index: usize, word: u64) {
        if let Some(place) = self.stack.words.get_mut(index) {
            (*place, self.stack.length) = (word, index as u32 + 1);
            self.hash = (self.hash.rotate_left(23) ^ word).wrapping_mul(MIX);
        }
    }

    /// Read from the map each time. If the verifier knew it, it would try each length in each round of a loop.
    #[inline(always)]
    pub fn length(&self) -> usize {
        // SAFETY: it reads through a reference.
        unsafe { core::ptr::read_volatile(&raw const self.stack.length) as usize }
    }

    /// For a loop that passes over some frames.
    #[inline(always)]
    pub fn push(&mut self, word: u64) {
        self.set(self.length(), word);
    }
}

/// The runtime's structure for the running thread. A search takes long, so its result is kept while it `is_ours`.
#[inline(always)]
pub fn known_thread(
    task: Task,
    is_ours: impl Fn(User) -> bool,
    search: impl FnOnce() -> Option<User>,
) -> Option<User> {
    // The thread pointer would not do as the key: the next thread gets the same.
    let tid = task.0.read::<u32>(Field::Tid).into();
    let cached = value(THREAD_STATES.get_ptr_mut(scatter(tid, CACHE_BITS)))?;
    let [owner, known] = *cached;
    if owner == tid && is_ours(User(known)) {
        return Some(User(known));
    }
    let found = search()?;
    *cached = [tid, found.0];
    Some(found)
}
