//! Children and threads that inherit a puppet's sockets.

#![expect(unsafe_code, reason = "inheriting sockets without an exec takes a fork")]

use std::{ffi::CString, io};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, WaitOptions};

/// `struct clone_args`, as of Linux 5.5.
#[derive(Default)]
#[repr(C)]
struct CloneArguments {
    flags_and_tids: [u64; 4],
    exit_signal: u64,
    stack_and_tls: [u64; 3],
    set_tid: u64,
    set_tid_size: u64,
}

/// Runs `work` in a child called `name`, which gets the free pid `wanted` if there is one. Returns once it has its name.
pub fn child(name: &str, wanted: Option<usize>, work: impl FnOnce() -> Result<()>) -> Result<usize> {
    let (mut renamed, writer) = io::pipe()?;
    let wanted: Option<libc::pid_t> = wanted.map(TryInto::try_into).transpose()?;
    let mut arguments =
        CloneArguments { exit_signal: libc::SIGCHLD.try_into()?, ..CloneArguments::default() };
    if let Some(wanted) = &wanted {
        (arguments.set_tid, arguments.set_tid_size) =
            (std::ptr::from_ref(wanted).expose_provenance() as u64, 1);
    }
    // SAFETY: with no flags this is a fork, and a puppet has one thread between steps, so no lock is held.
    let pid = unsafe { libc::syscall(libc::SYS_clone3, &raw const arguments, size_of::<CloneArguments>()) };
    ensure!(pid >= 0, "cannot fork: {}", io::Error::last_os_error());
    if pid == 0 {
        let named = rename(name.as_bytes());
        drop(writer);
        std::process::exit(named.and_then(|()| work()).is_err().into());
    }
    drop(writer);
    io::copy(&mut renamed, &mut io::sink())?;
    Ok(pid.try_into()?)
}

/// Waits for a child's end, after killing it if asked, and says whether it succeeded.
pub fn reap(pid: usize, kill: bool) -> Result<bool> {
    let pid = Pid::from_raw(pid.try_into()?).context("no such pid")?;
    if kill {
        rustix::process::kill_process(pid, Signal::KILL)?;
    }
    Ok(rustix::process::waitpid(Some(pid), WaitOptions::empty())?
        .is_some_and(|(_, status)| status.exit_status() == Some(0)))
}

/// Does nothing, for good.
pub fn rest() -> ! {
    loop {
        std::thread::park();
    }
}

/// Starts threads that rest, answers the step, and ends the calling thread alone, as `pthread_exit` does.
pub fn leave_to_threads(threads: usize) -> ! {
    for _ in 0..threads {
        std::thread::spawn(|| rest());
    }
    println!("0");
    // SAFETY: the other threads use nothing of this one's.
    unsafe { libc::syscall(libc::SYS_exit, 0) };
    unreachable!("the thread has exited")
}

/// Names the calling thread.
pub fn rename(name: &[u8]) -> Result<()> {
    Ok(rustix::thread::set_name(&CString::new(name)?)?)
}
