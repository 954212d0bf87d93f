//! Keeps a workload's `SO_LINGER` from stopping the census.
//!
//! The census holds the file that it visits. If the owner closes it just then, the last close runs in the agent, and
//! waits there for as long as the owner chose. Any signal ends that wait, and the kernel then sends the rest as usual.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Result, anyhow};
use nix::{
    sys::{
        signal::{SigEvent, SigSet, SigevNotify, Signal},
        timer::{Expiration, Timer, TimerSetTimeFlags},
    },
    time::ClockId,
};

/// Nothing else in the agent uses this signal, and by default it is ignored.
const SIGNAL: Signal = Signal::SIGURG;
const EVERY: Duration = Duration::from_millis(50);

/// Signals the thread that created it at each [`EVERY`], until it is dropped. Other interrupted calls are restarted.
pub struct Interrupter {
    _timer: Timer,
}

impl Interrupter {
    pub fn start() -> Result<Self> {
        // The kernel discards a signal that has no handler.
        static HANDLER: LazyLock<std::io::Result<signal_hook::SigId>> =
            LazyLock::new(|| signal_hook::flag::register(SIGNAL as i32, Arc::default()));
        HANDLER.as_ref().map_err(|error| anyhow!("cannot handle {SIGNAL}: {error}"))?;
        SigSet::from(SIGNAL).thread_unblock()?;
        let thread_id = rustix::thread::gettid().as_raw_pid();
        let event = SigEvent::new(SigevNotify::SigevThreadId { signal: SIGNAL, thread_id, si_value: 0 });
        let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, event)?;
        timer.set(Expiration::Interval(EVERY.into()), TimerSetTimeFlags::empty())?;
        Ok(Self { _timer: timer })
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::Write,
        net::{TcpListener, TcpStream},
        sync::mpsc,
    };

    use super::*;

    #[test]
    fn a_close_that_would_linger_for_an_hour_returns() {
        let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut socket = TcpStream::connect(deaf.local_addr().unwrap()).unwrap();
        socket.set_nonblocking(true).unwrap();
        while socket.write(&[0; 4096]).is_ok() {}
        rustix::net::sockopt::set_socket_linger(&socket, Some(Duration::from_hours(1))).unwrap();
        let (done, closed) = mpsc::channel();
        std::thread::spawn(move || {
            let _interrupter = Interrupter::start().unwrap();
            drop(socket);
            done.send(()).unwrap();
        });
        assert_eq!(closed.recv_timeout(Duration::from_mins(1)), Ok(()));
    }
}
