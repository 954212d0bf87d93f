//! The ways in which a puppet can make a connection.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    os::fd::AsRawFd,
};

use serde::{Deserialize, Serialize};
use socket2::{Domain, Protocol, SockFilter, Socket, Type};

/// A connection of an unusual kind.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Special {
    /// It offers MPTCP.
    Mptcp,
    /// It sends one byte with its SYN, and never hears the answer, so the server's handshake stays unfinished.
    FastOpen,
    /// `TCP_REPAIR` makes it established without a peer or a packet, which is a cheap way to a million.
    Repaired,
}

impl Special {
    /// `number` is below 50,000, and differs for each socket of a process.
    pub(super) fn connect(self, to: SocketAddr, number: u16) -> io::Result<Socket> {
        let protocol = matches!(self, Self::Mptcp).then_some(Protocol::MPTCP);
        let socket = Socket::new(Domain::for_address(to), Type::STREAM, protocol)?;
        match self {
            Self::Mptcp => socket.connect(&to.into())?,
            Self::FastOpen => {
                deafen(&socket)?;
                socket.send_to_with_flags(b"x", &to.into(), libc::MSG_FASTOPEN | libc::MSG_DONTWAIT)?;
            }
            Self::Repaired => {
                repair(&socket)?;
                // An address for each process and a port for each socket spare the kernel its search for a free one.
                let source = Ipv4Addr::from(0x7f80_0000 + std::process::id());
                socket.bind(&SocketAddr::new(source.into(), 10_000 + number).into())?;
                socket.connect(&to.into())?;
            }
        }
        Ok(socket)
    }
}

#[expect(unsafe_code, reason = "this option has no safe wrapper")]
fn repair(socket: &Socket) -> io::Result<()> {
    let on: libc::c_int = 1;
    // SAFETY: the option takes an `int`, which is four bytes long.
    let status = unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_TCP, libc::TCP_REPAIR, (&raw const on).cast(), 4)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The socket, and how its `connect` went.
pub(super) fn connect(to: SocketAddr, wait: bool) -> io::Result<(Socket, io::Result<()>)> {
    let kind = if wait { Type::STREAM } else { Type::STREAM.nonblocking() };
    let socket = Socket::new(Domain::for_address(to), kind, None)?;
    let result = socket.connect(&to.into());
    Ok((socket, result))
}

/// Makes the kernel drop every packet for this socket, as if its host were gone. A listener then ignores SYNs.
pub fn deafen(socket: &Socket) -> io::Result<()> {
    /// `BPF_RET | BPF_K`, with 0 bytes to keep.
    const DROP: SockFilter = SockFilter::new(0x06, 0, 0, 0);
    socket.attach_filter(&[DROP])
}
