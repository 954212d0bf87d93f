//! Carries a Node caller's stack from the making or lending of a socket to its connect or send. See [`kleak_common::node`].

use aya_ebpf::{macros::perf_event, programs::PerfEventContext};
use kleak_common::{
    births::WatchKey,
    node::{LOANS, Loan},
    trace::{Armed, FAILED, NO_STACK, SKIPPED, Trace},
};

use super::{
    armed::{armed, watched},
    stack,
    walk::Moment,
};
use crate::{
    kernel::{Socket, Task, Untyped, User, captures_stacks, monotonic_ms},
    maps::add,
};

/// In a `uv_tcp_t`: where it has its type, that type, and where it has its descriptor. All of libuv 1 keeps these.
const HANDLE_TYPE: u16 = 16;
const TCP: u32 = 12;
const HANDLE_FD: u16 = 184;
/// An older loan was for a socket that came to nothing, and whose handle may be another's by now.
const LONGEST_WAIT_MS: u32 = 2000;

/// On a hardware breakpoint at the start of `uv_tcp_init(loop, handle)` and of `uv_ref(handle)`.
#[perf_event]
fn kleak_lend(_: PerfEventContext) -> u32 {
    let _ = on_lend();
    0
}

#[inline(always)]
fn on_lend() -> Option<()> {
    let task = Task::current();
    let holder = task.holder()?;
    add(&mut watched(&WatchKey { pid: holder.pid, of: WatchKey::LOANS })?.hits, 1);
    let (armed, [first, second]) = (armed(&holder)?, task.arguments());
    let is_new = task.registers().pc == armed.node.tcp_init;
    if !is_new && User(first).read::<u32>(HANDLE_TYPE) != TCP {
        return None;
    }
    let at = monotonic_ms() as u32;
    // A socket that a server accepts has no caller.
    let stack = Some(stack::capture(task, armed, Moment::Lend, NO_STACK, at)).filter(|it| *it != FAILED)?;
    armed.loans[armed.next_loan as usize % LOANS] =
        Loan { handle: if is_new { second } else { first }, stack, at };
    armed.next_loan = armed.next_loan.wrapping_add(1);
    Some(())
}

/// In a connect or a send: the stack that has led to it, if any.
///
/// A pool may hand a socket straight to the next caller in its queue, with no loan. So a loan holds only until an answer comes.
#[inline(always)]
pub fn lender(task: Task, armed: &mut Armed, socket: Socket<Untyped>, trace: &mut Trace, now: u32) -> u32 {
    if !captures_stacks() || armed.runtime != Armed::NODE {
        return NO_STACK;
    }
    let received = socket.payload_received() as u32;
    if trace.lent_at != received {
        trace.lender = NO_STACK;
    }
    trace.lent_at = received;
    let (fd, oldest) = (task.first_call_argument() as u32, armed.next_loan as usize);
    for index in 0..LOANS {
        let loan = &mut armed.loans[(oldest + index) % LOANS];
        if loan.handle != 0
            && now.wrapping_sub(loan.at) < LONGEST_WAIT_MS
            && User(loan.handle).read::<u32>(HANDLE_FD) == fd
        {
            (trace.lender, loan.handle) = (loan.stack, 0);
        }
    }
    // While the breakpoints rest, a socket without a lender says nothing about its caller.
    let rests = watched(&WatchKey { pid: trace.pid, of: WatchKey::LOANS }).is_some_and(|it| it.rests != 0);
    if rests { SKIPPED } else { trace.lender }
}
