//! Reads another process's memory.

use std::{
    cell::Cell,
    io::IoSliceMut,
    thread,
    time::{Duration, Instant},
};

use bytemuck::Pod;
use kleak_core::code::{Reason, Result};
use nix::{
    errno::Errno,
    sys::uio::{RemoteIoVec, process_vm_readv},
    unistd::Pid,
};

use super::bytes::at_most;

/// The most spans in one system call, which then takes about 15 µs.
const SPANS_PER_CALL: usize = 16;
/// The reader sleeps before a call if it has been running for this long. Any sleep will do, however short.
const LONGEST_RUN: Duration = Duration::from_micros(30);
const REST: Duration = Duration::from_micros(1);

/// A stretch of a process's address space.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: u64,
    pub length: usize,
}

/// Spans that cover a record of `size` bytes at each address, and where each record then lies in the buffer.
///
/// The kernel's cost is for each span, and records that were allocated in a row are neighbours, so they share one.
pub fn cover(addresses: &[u64], size: usize) -> (Vec<Span>, Vec<usize>) {
    let (mut spans, mut offsets, mut total) = (Vec::<Span>::new(), Vec::new(), 0);
    for &start in addresses {
        let gap =
            |last: &Span| at_most(start.wrapping_sub(last.start).wrapping_sub(last.length as u64), size);
        match spans.last_mut() {
            Some(last) if gap(last) < size => {
                total += gap(last);
                last.length += gap(last) + size;
            }
            _ => spans.push(Span { start, length: size }),
        }
        offsets.push(total);
        total += size;
    }
    (spans, offsets)
}

pub trait Memory {
    /// Fills `buffer` with the spans, one after the other.
    fn fill(&self, spans: &[Span], buffer: &mut [u8]) -> Result<()>;

    /// The spans, one after the other, in `buffer`, which keeps its allocation for the next call.
    fn gather<'a>(&self, spans: &[Span], buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let length = spans.iter().map(|span| span.length).sum();
        buffer.resize(buffer.len().max(length), 0);
        self.fill(spans, &mut buffer[..length])?;
        Ok(&buffer[..length])
    }

    fn bytes(&self, start: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.fill(&[Span { start, length }], &mut bytes)?;
        Ok(bytes)
    }

    fn value<T: Pod>(&self, start: u64) -> Result<T> {
        let mut value = T::zeroed();
        self.fill(&[Span { start, length: size_of::<T>() }], bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }

    /// The member at `offset` of the structure at `base`.
    fn member<T: Pod>(&self, base: u64, offset: u16) -> Result<T> {
        self.value(base.wrapping_add(offset.into()))
    }

    fn word(&self, start: u64) -> Result<u64> {
        self.value(start)
    }
}

/// A running process.
///
/// `process_vm_readv` takes many spans in one call. Unlike `/proc/PID/mem`, which belongs to the process's
/// user, it needs no capability besides `CAP_SYS_PTRACE`.
///
/// While it finds a span's pages, the kernel holds the read side of the process's memory-map lock. If the reader is
/// preempted just then, the process's `mmap` calls wait until the reader runs again. With a small CPU request on a busy
/// node, that is hundreds of times as long as the reader had been running. So the reader makes small calls and gives up
/// the processor between them, and then does its waiting outside the lock. See also [`crate::kernel::take_short_turns`].
pub struct Live {
    pid: Pid,
    was_absent: Cell<bool>,
    rested_at: Cell<Option<Instant>>,
}

impl Live {
    pub fn new(pid: u32) -> Self {
        Self {
            pid: Pid::from_raw(pid.cast_signed()),
            was_absent: Cell::new(false),
            rested_at: Cell::new(None),
        }
    }

    /// Whether a read has found no process, or one without memory, behind the pid.
    pub fn was_absent(&self) -> bool {
        self.was_absent.get()
    }

    fn call(&self, spans: &[Span], buffer: &mut [u8]) -> Result<()> {
        let remote = spans.iter().map(|span| RemoteIoVec {
            base: usize::try_from(span.start).unwrap_or(usize::MAX),
            len: span.length,
        });
        let (remote, length): (Vec<_>, _) = (remote.collect(), buffer.len());
        if self.rested_at.get().is_none_or(|at| at.elapsed() >= LONGEST_RUN) {
            thread::sleep(REST);
            self.rested_at.set(Some(Instant::now()));
        }
        match process_vm_readv(self.pid, &mut [IoSliceMut::new(buffer)], &remote) {
            Ok(read) if read == length => Ok(()),
            Ok(_) => Err(Reason::Memory.because("a pointer leads outside its memory")),
            Err(errno) => {
                self.was_absent.update(|was| was || errno == Errno::ESRCH);
                Err(Reason::Memory.io("read its memory", &errno.into()))
            }
        }
    }
}

impl Memory for Live {
    fn fill(&self, spans: &[Span], mut buffer: &mut [u8]) -> Result<()> {
        for spans in spans.chunks(SPANS_PER_CALL) {
            let part;
            (part, buffer) = buffer.split_at_mut(spans.iter().map(|span| span.length).sum());
            self.call(spans, part)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_neighbours_in_ascending_order_share_a_span() {
        let (spans, offsets) = cover(&[1000, 1448, 1896, 9000, 1448, 1448], 300);
        let spans: Vec<_> = spans.iter().map(|span| (span.start, span.length)).collect();
        assert_eq!(spans, [(1000, 1196), (9000, 300), (1448, 300), (1448, 300)]);
        assert_eq!(offsets, [0, 448, 896, 1196, 1496, 1796]);
    }
}
