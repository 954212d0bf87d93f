//! The stack of the running goroutine, or of the one that it works for.

use kleak_common::trace::{GoLayout, STACK_WORDS};

use super::walk::{Moment, Walk};
use crate::kernel::{Task, User};

/// A `net/http` worker has its `persistConn` or `wantConn` among this many words at the top of its stack.
const ARGUMENT_WORDS: u64 = 24;
/// Three goroutines can wait on a connection's channel: the caller, and the connection's read and write loops.
const MAX_WAITERS: usize = 3;
/// The first two members of `runtime.sudog`, in every release.
const SUDOG_G: u16 = 0;
const SUDOG_NEXT: u16 = 8;

/// Values of `g.atomicstatus` in which its saved registers hold, and a bit that the collector adds.
const RUNNABLE: u32 = 1;
const WAITING: u32 = 4;
const SCAN: u32 = 0x1000;

#[inline(always)]
pub fn walk(task: Task, layout: &GoLayout, moment: Moment, walk: &mut Walk) -> Option<()> {
    let registers = task.registers();
    let g = User(registers.goroutine);
    let top = g.word(layout.g_stack_hi);
    // In C code that register can hold anything, so check that `g` owns this stack. Its first word is `g.stack.lo`.
    if !(g.word(0)..top).contains(&registers.stack) {
        return None;
    }
    let is_worker = matches!(moment, Moment::Dial | Moment::Use { .. }) && is_transports(g, layout);
    let (mut pc, mut frame, mut caller) = (registers.pc, registers.frame, g);
    if is_worker {
        caller = waiter(g, top, layout, moment)?;
        (pc, frame) = (caller.word(layout.g_sched_pc), caller.word(layout.g_sched_bp));
    }
    walk.set(0, pc);
    for index in 1..STACK_WORDS {
        let [next, pc]: [u64; 2] = User(frame).read(0);
        if pc == 0 {
            break;
        }
        walk.set(index, pc);
        frame = next;
    }
    // A caller that runs on another CPU by now has been changing its stack under the walk.
    (!is_worker || matches!(caller.read::<u32>(layout.g_atomicstatus) & !SCAN, RUNNABLE | WAITING))
        .then_some(())
}

/// At the instruction after a `go` statement: the new goroutine, which is the next that this thread would run.
/// Another thread may have taken it from there already.
#[inline(always)]
pub fn just_started(task: Task, layout: &GoLayout) -> Option<User> {
    let registers = task.registers();
    let g = User(registers.goroutine);
    let child = g.follow(layout.g_m).follow(layout.m_p).follow(layout.p_runnext);
    let is_ours = layout.g_parent_goid == 0 || child.word(layout.g_parent_goid) == g.word(layout.g_goid);
    (is_ours && child.word(layout.g_gopc) == registers.pc).then_some(child)
}

#[inline(always)]
fn is_transports(g: User, layout: &GoLayout) -> bool {
    (layout.transport[0]..layout.transport[1]).contains(&g.word(layout.g_gopc))
}

/// `net/http` dials, writes and reads on goroutines of its own. The caller waits meanwhile, in a select that includes
/// the result of the dial, or the closing of the connection.
#[inline(always)]
fn waiter(worker: User, top: u64, layout: &GoLayout, moment: Moment) -> Option<User> {
    let member =
        if matches!(moment, Moment::Dial) { layout.want_conn_result } else { layout.persist_conn_closech };
    let mut waiting = User(0);
    for index in 1..=ARGUMENT_WORDS {
        let argument = User(top - index * 8).follow(0);
        if !argument.is_plausible() {
            continue;
        }
        let channel = argument.follow(member);
        if !channel.is_plausible() {
            continue;
        }
        // It is a channel if its first waiter points back to it.
        let first = channel.follow(layout.hchan_recvq);
        if first.is_plausible() && first.word(layout.sudog_c) == channel.0 {
            waiting = first;
            break;
        }
    }
    let knows_parent = matches!(moment, Moment::Dial) && layout.g_parent_goid != 0;
    for _ in 0..MAX_WAITERS {
        let g = Some(waiting.follow(SUDOG_G)).filter(|g| g.is_plausible())?;
        if !is_transports(g, layout)
            && (!knows_parent || g.word(layout.g_goid) == worker.word(layout.g_parent_goid))
        {
            return Some(g);
        }
        waiting = waiting.follow(SUDOG_NEXT);
    }
    None
}
