//! Walks the runtime's list of goroutines, and the stack of each that is parked.
//!
//! The process keeps running. The list only grows and a `g` is never freed, so the count is sound. A stack can
//! change under the read, and then at worst puts its one goroutine in the wrong group for one pass.

use kleak_core::{
    code::{Reason, Result, go::Role},
    observation::goroutines::Census,
};

use super::{
    streams::Counter,
    tally::{Place, Tally, Wait},
    turnover::{Sighting, Turnover},
};
use crate::symbols::{
    Architecture, Fields, Memory, Span, at_most, cover,
    go::{Binary, Layout, Symbols},
};

/// The most goroutines that are read of one pod in one pass, so that one pod cannot hold up the others for long.
/// The stacks of that many would alone take 8 GiB.
pub const MAX_GOROUTINES: u64 = 4_000_000;
/// Goroutines that are read together. Their stacks take 1 MiB at most.
const BATCH: usize = 256;
/// The innermost part of a stack that is read. It reaches the caller of a read through TLS and HTTP.
const STACK_BYTES: usize = 4096;
/// The most frames that are unwound. This bounds the look-ups for a goroutine that has recursed.
const MAX_FRAMES: usize = 48;

/// The values of `g.atomicstatus`, from `runtime/runtime2.go`. No `g` in the list is idle (0).
mod status {
    pub const RUNNABLE: u32 = 1;
    pub const RUNNING: u32 = 2;
    pub const SYSCALL: u32 = 3;
    pub const WAITING: u32 = 4;
    pub const DEAD: u32 = 6;
    pub const COPYING_STACK: u32 = 8;
    pub const PREEMPTED: u32 = 9;
    pub const LEAKED: u32 = 10;
    pub const DEAD_EXTRA: u32 = 11;
    /// A bit that is added to the status while the garbage collector scans the stack.
    pub const SCAN: u32 = 0x1000;
}

/// The fields of a live `runtime.g` that matter here. Code addresses are as loaded.
struct Goroutine {
    id: u64,
    runs: u8,
    wait: Wait,
    creator_pc: u64,
    start_pc: u64,
    /// Where it stopped, and the innermost part of its stack. Empty while it runs.
    pc: u64,
    stack: Span,
}

impl Goroutine {
    /// `None` for a `g` that waits to be reused, or is being set up.
    fn parse(layout: &Layout, address: u64, g: &[u8]) -> Result<Option<Self>> {
        let own_address = g.u64_at(layout.saved_g);
        if !address.is_multiple_of(8) || ![0, address].contains(&own_address) {
            return Err(Reason::Memory.because("the list holds something other than goroutines"));
        }
        let (wait, pc, sp) = match g.u32_at(layout.status) & !status::SCAN {
            status::DEAD | status::DEAD_EXTRA => return Ok(None),
            status::RUNNABLE | status::RUNNING | status::COPYING_STACK | status::PREEMPTED => {
                (Wait::Running, 0, 0)
            }
            status::SYSCALL => (Wait::Syscall, g.u64_at(layout.syscall_pc), g.u64_at(layout.syscall_sp)),
            status::WAITING | status::LEAKED => {
                (Wait::Parked(g[layout.wait_reason]), g.u64_at(layout.saved_pc), g.u64_at(layout.saved_sp))
            }
            _ => return Err(Reason::Memory.because("a goroutine has an unknown status")),
        };
        if own_address == 0 {
            return Ok(None);
        }
        let bounds = g.u64_at(layout.stack_low)..g.u64_at(layout.stack_high);
        let length = if sp != 0 && bounds.contains(&sp) { at_most(bounds.end - sp, STACK_BYTES) } else { 0 };
        Ok(Some(Self {
            id: g.u64_at(layout.id),
            runs: g[layout.runs],
            wait,
            creator_pc: g.u64_at(layout.creator_pc),
            start_pc: g.u64_at(layout.start_pc),
            pc,
            stack: Span { start: sp, length },
        }))
    }
}

/// One reading of one process.
pub struct Walk<'a, M> {
    pub memory: &'a M,
    /// What its pod has left of [`MAX_GOROUTINES`].
    pub room: &'a mut u64,
    pub binary: &'a Binary,
    /// What the loader added to the executable's addresses.
    pub bias: u64,
    pub symbols: Symbols<'a>,
    pub streams: Counter<'a>,
}

impl<M: Memory> Walk<'_, M> {
    /// `None` while the runtime has yet to start.
    pub fn census(mut self, turnover: &mut Turnover) -> Result<Option<Census>> {
        let length = self.memory.word(self.binary.list.length.wrapping_add(self.bias))?;
        if length == 0 {
            return Ok(None);
        }
        *self.room = self.room.checked_sub(length).ok_or_else(|| {
            Reason::TooLarge.because(format!("its pod has had over {MAX_GOROUTINES} goroutines at once"))
        })?;
        let length = at_most(length, usize::MAX);
        let (mut tally, mut buffer, mut pcs) = (Tally::default(), Vec::new(), Vec::new());
        turnover.reserve(length);
        for first in (0..length).step_by(BATCH) {
            let batch = self.batch(first, BATCH.min(length - first), &mut buffer)?;
            let spans =
                batch.iter().flatten().map(|goroutine| goroutine.stack).filter(|span| span.length > 0);
            let mut stacks = self.memory.gather(&spans.collect::<Vec<_>>(), &mut buffer)?;
            for (slot, goroutine) in (first..).zip(batch) {
                let mut sighting = None;
                if let Some(goroutine) = goroutine {
                    let stack;
                    (stack, stacks) = stacks.split_at(goroutine.stack.length);
                    sighting = self.count(&goroutine, stack, &mut pcs, &mut tally)?;
                }
                turnover.see(slot, sighting);
            }
        }
        let census = tally.finish(&mut self.symbols, &self.binary.wait_reasons, turnover)?;
        let streams = self.streams.finish((self.binary, &self.symbols.image, self.bias), self.memory);
        Ok((census.total > 0).then_some(Census { streams, ..census }))
    }

    fn batch(&self, first: usize, count: usize, buffer: &mut Vec<u8>) -> Result<Vec<Option<Goroutine>>> {
        // Read anew each time: when the list grows, the old array goes to the garbage collector.
        let list = self.memory.word(self.binary.list.pointer.wrapping_add(self.bias))?;
        let entries = Span { start: list.wrapping_add(first as u64 * 8), length: count * 8 };
        let layout = &self.binary.layout;
        let pointers = self.memory.gather(&[entries], buffer)?.as_chunks::<8>().0;
        let addresses: Vec<_> = pointers.iter().map(|pointer| pointer.word(0)).collect();
        let (spans, offsets) = cover(&addresses, layout.size);
        let records = self.memory.gather(&spans, buffer)?;
        let parse = |(address, offset): (u64, usize)| {
            Goroutine::parse(layout, address, &records[offset..][..layout.size])
        };
        addresses.into_iter().zip(offsets).map(parse).collect()
    }

    fn count(
        &mut self,
        goroutine: &Goroutine,
        stack: &[u8],
        pcs: &mut Vec<u64>,
        tally: &mut Tally,
    ) -> Result<Option<Sighting>> {
        let start = self.symbols.start(goroutine.start_pc.wrapping_sub(self.bias))?;
        // One known answer checks the layout, the bias and the function table together.
        if goroutine.id == 1 && !start.is_main {
            return Err(Reason::Memory.because("the first goroutine does not run runtime.main"));
        }
        if start.is_system {
            return Ok(None);
        }
        self.streams.see_goroutine(goroutine.id);
        let place = Place {
            creator_pc: goroutine.creator_pc.wrapping_sub(self.bias),
            wait: goroutine.wait,
            pc: self.unwind(goroutine, stack, pcs)?.unwrap_or(start.pc),
        };
        Ok(Some(Sighting { id: goroutine.id, runs: goroutine.runs, place: tally.add(place, pcs)? }))
    }

    /// Fills `pcs` with the return addresses on a stack, and gives the one to blame.
    ///
    /// It goes by the frame sizes in the function table, because no frame pointer is saved for a system call
    /// before Go 1.23.
    fn unwind(&mut self, goroutine: &Goroutine, stack: &[u8], pcs: &mut Vec<u64>) -> Result<Option<u64>> {
        pcs.clear();
        let (mut pc, mut offset, mut innermost_own, mut outermost) = (goroutine.pc, 0, None, None);
        while !stack.is_empty() && pcs.len() < MAX_FRAMES {
            pc = pc.wrapping_sub(self.bias);
            let Some(location) = self.symbols.location(pc)? else { break };
            if location.is_stack_end {
                return Ok(innermost_own.or(outermost));
            }
            pcs.push(pc);
            match location.role {
                Role::Hidden => {}
                Role::Plumbing => outermost = Some(pc),
                Role::Program => innermost_own = innermost_own.or(Some(pc)),
            }
            let Some(size) = location.frame_size.map(|size| at_most(size.into(), STACK_BYTES)) else { break };
            // On both architectures, a function's arguments start one word above its frame.
            self.streams.see_frame(goroutine.id, pc, stack.get(offset + size + 8..).unwrap_or_default());
            // x86-64's call pushes the return address above the frame; arm64's prologue saves it at the bottom.
            let (saved, next) = match self.binary.architecture {
                Architecture::X86_64 => (offset + size, offset + size + 8),
                Architecture::Arm64 => (offset, offset + size),
            };
            let Some(word) = stack.get(saved..saved + 8) else { break };
            (pc, offset) = (word.word(0), next);
        }
        Ok(innermost_own)
    }
}
