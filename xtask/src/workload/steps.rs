//! The inside of a puppet: one step at a time, on named sets of sockets and other descriptors.

use std::{
    collections::HashMap,
    io::{self, Read},
    net::{Shutdown, SocketAddr, SocketAddrV4},
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::PathBuf,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Protocol, SockAddr, Socket, TcpKeepalive, Type};

use super::{
    connect::{Special, connect, deafen},
    descriptors::Descriptor,
    fork,
};
use crate::shell::PATIENCE;

/// What a puppet can do. It answers each step with a number: how many of the calls failed, unless stated.
#[derive(Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Step {
    /// Listens, and answers with the port. Later `Accept`s use the newest listener.
    Listen { address: SocketAddr, backlog: i32, mptcp: bool },
    /// Listens on a Unix socket.
    ListenUnix { path: PathBuf },
    /// Opens `count` descriptors into `set`.
    Open { set: String, descriptor: Descriptor, count: usize },
    /// Accepts `count` connections into `set`.
    Accept { set: String, count: usize },
    /// Connects `count` sockets into `set`, and keeps those that fail too. Unless it is to `wait`, it only starts to.
    Connect { set: String, to: SocketAddr, count: usize, wait: bool },
    /// Connects `count` sockets of an unusual kind into `set`.
    ConnectSpecial { set: String, to: SocketAddr, count: u16, kind: Special },
    /// Makes one [`Special::Repaired`] connection to each of `peers` addresses, from `first` on, into `set`.
    ConnectToEach { set: String, first: SocketAddrV4, peers: u16 },
    /// Connects to its own listener `count` times, at `spread` loopback addresses in turn.
    /// Both ends go into `set`; without one, each connection is closed at once.
    Loop { set: Option<String>, count: u32, spread: u32 },
    /// Makes `count` sockets, binds every other one, and connects none.
    Unconnected { count: usize },
    /// Does the same to each socket of `set`.
    Each { set: String, action: Action },
    /// Closes `set`. The listeners are the set `listeners`.
    Close { set: String },
    /// Starts a child called `name` that holds every socket and does nothing, and answers with its pid,
    /// which can be chosen.
    Fork { name: String, pid: Option<usize> },
    /// The same, but the child accepts each connection and closes it.
    Serve { name: String },
    /// Kills such a child, and waits for it.
    Reap { pid: usize },
    /// Starts `count` children called `name`, one after the other. Each connects to the listener once and exits.
    ShortLived { name: String, count: usize },
    /// Connects once from a thread with another name, into `set`.
    ConnectFromThread { set: String, to: SocketAddr },
    /// Starts `count` threads that do nothing. It must not fork afterwards.
    Threads { count: usize },
    /// Starts `threads` that do nothing, answers, and ends only its main thread.
    LeaveToThreads { threads: usize },
    /// Changes its own name.
    Rename { name: String },
    /// Answers, and becomes a new puppet called `name` through `exec`. That one holds every socket, in no set.
    Exec { name: String },
    /// Exits without closing anything, and without an answer.
    Exit,
}

/// Something to do to a socket.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Writes this many bytes.
    Write(usize),
    /// Writes until the peer's window and the send buffer are full.
    Flood,
    /// Reads exactly this many bytes.
    Read(usize),
    /// Reads up to the EOF.
    ReadToEnd,
    /// Waits for data, an EOF or a reset, and consumes nothing.
    AwaitInput,
    /// Waits for the connection's end, and leaves its error in place.
    AwaitHangUp,
    /// Asks for `SO_ERROR`, and fails if there is one.
    TakeError,
    /// Lets a listener take the connections that TPROXY gives it.
    Transparent,
    /// Sends FIN.
    Shutdown,
    /// Makes `close` send a reset.
    LingerZero,
    /// Makes `close` wait for up to an hour, until the peer has taken all that was written.
    LingerLong,
    /// Sends a keepalive every second.
    Keepalive,
    /// See [`deafen`].
    Deafen,
    /// Opens so many more descriptors for it, for good.
    Duplicate(usize),
}

pub(super) fn obey() -> Result<()> {
    let mut sets = Sets::default();
    for line in io::stdin().lines() {
        println!("{}", sets.take(serde_json::from_str(&line?)?)?);
    }
    Ok(())
}

#[derive(Default)]
struct Sets {
    sockets: HashMap<String, Vec<Socket>>,
    /// What [`Step::Open`] made, which is only held and closed.
    descriptors: HashMap<String, Vec<OwnedFd>>,
}

impl Sets {
    fn set(&mut self, name: &str) -> &mut Vec<Socket> {
        self.sockets.entry(name.to_owned()).or_default()
    }

    fn listener(&self) -> Result<&Socket> {
        self.sockets
            .get("listeners")
            .and_then(|listeners| listeners.last())
            .context("the puppet has no listener")
    }

    #[expect(clippy::too_many_lines, reason = "it has a short arm for each step")]
    fn take(&mut self, step: Step) -> Result<usize> {
        let mut failures = 0;
        match step {
            Step::Listen { address, backlog, mptcp } => {
                let listener = Socket::new(
                    Domain::for_address(address),
                    Type::STREAM,
                    mptcp.then_some(Protocol::MPTCP),
                )?;
                listener.set_read_timeout(Some(PATIENCE))?;
                listener.bind(&address.into())?;
                listener.listen(backlog)?;
                let port = port(&listener)?;
                self.set("listeners").push(listener);
                return Ok(port.into());
            }
            Step::ListenUnix { path } => {
                let listener = Socket::new(Domain::UNIX, Type::STREAM, None)?;
                listener.bind(&SockAddr::unix(path)?)?;
                listener.listen(4096)?;
                self.set("listeners").push(listener);
            }
            Step::Open { set, descriptor, count } => {
                let opened: Vec<_> = (0..count).flat_map(|_| descriptor.open()).collect();
                failures = count - opened.len();
                self.descriptors.entry(set).or_default().extend(opened);
            }
            Step::Accept { set, count } => {
                for _ in 0..count {
                    let socket = self.listener()?.accept()?.0;
                    self.set(&set).push(socket);
                }
            }
            Step::Connect { set, to, count, wait } => {
                for _ in 0..count {
                    let (socket, result) = connect(to, wait)?;
                    failures += usize::from(wait && result.is_err());
                    self.set(&set).push(socket);
                }
            }
            Step::ConnectSpecial { set, to, count, kind } => {
                for _ in 0..count {
                    let number = self.sockets.values().map(Vec::len).sum::<usize>().try_into()?;
                    self.set(&set).push(kind.connect(to, number)?);
                }
            }
            Step::ConnectToEach { set, first, peers } => {
                for peer in 0..u32::from(peers) {
                    let to = SocketAddrV4::new((first.ip().to_bits() + peer).into(), first.port());
                    let number = self.sockets.values().map(Vec::len).sum::<usize>().try_into()?;
                    self.set(&set).push(Special::Repaired.connect(to.into(), number)?);
                }
            }
            Step::Loop { set, count, spread } => {
                let port = port(self.listener()?)?;
                for index in 0..count {
                    let (client, result) = connect(
                        SocketAddr::new(std::net::Ipv4Addr::from(0x7f00_0001 + index % spread).into(), port),
                        true,
                    )?;
                    result?;
                    let ends = [client, self.listener()?.accept()?.0];
                    if let Some(set) = &set {
                        self.set(set).extend(ends);
                    }
                }
            }
            Step::Unconnected { count } => {
                for index in 0..count {
                    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
                    if index % 2 == 0 {
                        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())?;
                    }
                    self.set("unconnected").push(socket);
                }
            }
            Step::Each { set, action } => {
                failures = self.set(&set).iter().filter(|socket| action.apply(socket).is_err()).count();
            }
            Step::Close { set } => {
                self.sockets.remove(&set);
                self.descriptors.remove(&set);
            }
            Step::Rename { name } => fork::rename(name.as_bytes())?,
            Step::Exec { name } => {
                self.sockets.values().flatten().try_for_each(|socket| socket.set_cloexec(false))?;
                println!("0");
                return Err(Command::new("/proc/self/exe").args(["workload", &name, "puppet"]).exec().into());
            }
            Step::Exit => std::process::exit(0),
            Step::Fork { name, pid } => {
                return fork::child(&name, pid, || fork::rest());
            }
            Step::Serve { name } => {
                return fork::child(&name, None, || {
                    loop {
                        self.listener()?.accept()?;
                    }
                });
            }
            Step::Threads { count } => {
                for _ in 0..count {
                    std::thread::Builder::new().stack_size(64 << 10).spawn(|| fork::rest())?;
                }
            }
            Step::LeaveToThreads { threads } => fork::leave_to_threads(threads),
            Step::Reap { pid } => drop(fork::reap(pid, true)?),
            Step::ShortLived { name, count } => {
                let to = SocketAddr::from(([127, 0, 0, 1], port(self.listener()?)?));
                for _ in 0..count {
                    let child = fork::child(&name, None, || Ok(connect(to, true)?.1?))?;
                    failures += usize::from(!fork::reap(child, false)?);
                    self.listener()?.accept()?;
                }
            }
            Step::ConnectFromThread { set, to } => {
                let thread = std::thread::Builder::new()
                    .name("worker-thread".into())
                    .spawn(move || connect(to, true))?;
                let (socket, result) = thread.join().ok().context("the thread panicked")??;
                failures = result.is_err().into();
                self.set(&set).push(socket);
            }
        }
        Ok(failures)
    }
}

impl Action {
    fn apply(self, mut socket: &Socket) -> io::Result<()> {
        let wait = |events| {
            let mut watched = [rustix::event::PollFd::new(&socket, events)];
            let ready = rustix::event::poll(&mut watched, PATIENCE.try_into().ok().as_ref())?;
            if ready == 1 { Ok(()) } else { Err(io::ErrorKind::TimedOut.into()) }
        };
        match self {
            Self::Write(bytes) => io::Write::write_all(&mut socket, &vec![b'x'; bytes]),
            Self::Flood => {
                let block = vec![b'x'; 1 << 16];
                while socket.send_with_flags(&block, libc::MSG_DONTWAIT).is_ok() {}
                Ok(())
            }
            Self::Read(bytes) => socket.read_exact(&mut vec![0; bytes]),
            Self::ReadToEnd => io::copy(&mut socket, &mut io::sink()).map(drop),
            Self::AwaitInput => wait(rustix::event::PollFlags::IN),
            Self::AwaitHangUp => wait(rustix::event::PollFlags::empty()),
            Self::TakeError => socket.take_error()?.map_or(Ok(()), Err),
            Self::Transparent => socket.set_ip_transparent_v4(true),
            Self::Shutdown => socket.shutdown(Shutdown::Write),
            Self::LingerZero => socket.set_linger(Some(Duration::ZERO)),
            Self::LingerLong => socket.set_linger(Some(Duration::from_hours(1))),
            Self::Keepalive => {
                let second = Duration::from_secs(1);
                socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(second).with_interval(second))
            }
            Self::Deafen => deafen(socket),
            Self::Duplicate(times) => (0..times).try_for_each(|_| socket.try_clone().map(std::mem::forget)),
        }
    }
}

fn port(socket: &Socket) -> Result<u16> {
    Ok(socket.local_addr()?.as_socket().context("not an IP socket")?.port())
}
