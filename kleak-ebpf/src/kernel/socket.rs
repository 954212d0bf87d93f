//! `struct tcp_sock`, and the structures that it begins with.

use aya_ebpf::helpers::generated::bpf_skc_to_tcp_sock;
use kleak_common::{field::Field, maps::Address};

use super::{
    config::offset,
    object::{Object, Typed, Untyped, number},
};

pub const AF_INET: u16 = 2;
pub const AF_INET6: u16 = 10;
const SOCK_STREAM: u16 = 1;
pub const IPPROTO_TCP: u16 = 6;
const IPPROTO_MPTCP: u16 = 262;

// Bits of `enum sock_flags`.
const SOCK_DEAD: u64 = 1 << 0;
const SOCK_DONE: u64 = 1 << 1;
const SOCK_LINGER: u64 = 1 << 4;

#[derive(Clone, Copy)]
pub struct Socket<O>(pub O);

impl Socket<Typed> {
    /// A hook's `struct sock`, if it is TCP. SCTP and MPTCP fire the same tracepoints.
    #[inline(always)]
    pub fn from_hook(sock: usize) -> Option<Self> {
        // SAFETY: the verifier checks that the argument is a socket.
        let tcp = unsafe { bpf_skc_to_tcp_sock(sock as *mut _) };
        (!tcp.is_null()).then_some(Self(Typed(tcp as usize)))
    }
}

impl Socket<Untyped> {
    /// The TCP socket behind a descriptor's `struct sock`. An MPTCP socket is judged by its first subflow.
    ///
    /// Recent kernels distrust that pointer, and so refuse to cast it to a `tcp_sock`.
    #[inline(always)]
    pub fn from_descriptor(sock: Typed) -> Option<Self> {
        if !matches!(sock.read(Field::Family), AF_INET | AF_INET6)
            || sock.read::<u16>(Field::Type) != SOCK_STREAM
        {
            return None;
        }
        match sock.read(Field::Protocol) {
            IPPROTO_TCP => Some(Self(Untyped(sock.0))),
            IPPROTO_MPTCP => Some(Self(Untyped::behind(sock, Field::FirstSubflow))),
            _ => None,
        }
    }
}

impl<O: Object> Socket<O> {
    #[inline(always)]
    pub fn id(self) -> u64 {
        number(self.0.address())
    }

    #[inline(always)]
    pub fn word(self, field: Field) -> u32 {
        self.0.read(field)
    }

    #[inline(always)]
    pub fn state(self) -> u8 {
        self.0.read(Field::State)
    }

    #[inline(always)]
    fn address(self, v4: Field, v6: Field) -> Address {
        if self.0.read::<u16>(Field::Family) == AF_INET {
            return [0, 0, 0xffff_u32.to_be(), self.word(v4)];
        }
        let at = offset(v6);
        [self.0.read_at(at), self.0.read_at(at + 4), self.0.read_at(at + 8), self.0.read_at(at + 12)]
    }

    #[inline(always)]
    pub fn peer(self) -> Address {
        self.address(Field::PeerV4, Field::PeerV6)
    }

    #[inline(always)]
    pub fn local(self) -> Address {
        self.address(Field::LocalV4, Field::LocalV6)
    }

    /// `tcp_disconnect` erases it, as after a refused blocking connect.
    #[inline(always)]
    pub fn peer_port(self) -> u16 {
        u16::from_be(self.0.read(Field::PeerPort))
    }

    /// Unlike `skc_num`, this survives the CLOSE state. Time-wait sockets do not have it.
    #[inline(always)]
    pub fn local_port(self) -> u16 {
        u16::from_be(self.0.read(Field::LocalPort))
    }

    #[inline(always)]
    fn has(self, flag: u64) -> bool {
        self.0.read::<u64>(Field::Flags) & flag != 0
    }

    /// An accepted socket inherits its listener's backlog, so this misses only those of a listener with none.
    #[inline(always)]
    pub fn was_accepted(self) -> bool {
        self.word(Field::Backlog) != 0
    }

    /// Whether its cgroup has a program that sees each `connect`, and can change the address.
    #[inline(always)]
    pub fn has_connect_hook(self) -> bool {
        let cgroup = Untyped(self.0.read(Field::SocketCgroup));
        let is_v4 = self.0.read::<u16>(Field::Family) == AF_INET;
        let hooks = cgroup.read_at(offset(if is_v4 { Field::ConnectHooks4 } else { Field::ConnectHooks6 }));
        Untyped(hooks).read::<u64>(Field::FirstHook) != 0
    }

    /// No descriptor refers to it any more.
    #[inline(always)]
    pub fn is_orphan(self) -> bool {
        self.has(SOCK_DEAD)
    }

    /// The peer's FIN has arrived.
    #[inline(always)]
    pub fn peer_has_closed(self) -> bool {
        self.has(SOCK_DONE)
    }

    #[inline(always)]
    pub fn aborts_on_close(self) -> bool {
        self.has(SOCK_LINGER) && self.0.read::<u64>(Field::LingerTime) == 0
    }

    /// In bytes. The kernel's own count includes the FIN.
    #[inline(always)]
    pub fn payload_received(self) -> u64 {
        self.0.read::<u64>(Field::BytesReceived).saturating_sub(self.peer_has_closed().into())
    }

    /// The bytes of unread payload, and whether the FIN has been read. An unread FIN takes one sequence number.
    #[inline(always)]
    pub fn unread(self) -> (u32, bool) {
        // In this order, a concurrent read or packet cannot make the difference negative.
        let copied = self.word(Field::CopiedSeq);
        let pending = self.word(Field::RcvNxt).wrapping_sub(copied);
        let fin = self.peer_has_closed();
        (pending.saturating_sub(fin.into()), fin && pending == 0)
    }
}
