//! What the probes count.

/// Something that happens to a socket at most once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Event {
    /// The handshake completed.
    Opened,
    /// A socket that counted as opened was destroyed.
    Closed,
    /// Of the closed ones, this side sent the first FIN, so it keeps the port in `TIME_WAIT`.
    ClosedFirst,
    /// `tcp_close` on an established socket.
    CloseEstablished,
    /// `tcp_close` during the handshake.
    CloseSynSent,
    /// `tcp_close` after the peer's FIN.
    CloseCloseWait,
    /// `tcp_close` after a `shutdown`.
    CloseFinWait,
    /// `tcp_close` once the connection was gone.
    CloseDead,
    /// A write failed after the peer's FIN.
    WriteBrokenPipe,
    /// A write after the peer's FIN was never acknowledged, and none failed.
    WriteUnnoticed,
    /// A write after the peer's FIN was acknowledged.
    WriteDelivered,
    /// We reset the connection by closing with more than a goodbye unread.
    SentUnreadData,
    /// We reset the connection by closing with only a closing handshake unread.
    SentGoodbye,
    /// We reset the connection by closing with a linger time of 0.
    SentAbort,
    /// We reset the connection for another reason, such as data that arrived after the close.
    SentOther,
    /// A reset, or an ICMP port-unreachable in its place, refused our connect.
    ReceivedRefused,
    /// A system call returned the peer's reset. Every broken pipe is one of these too.
    ReceivedError,
    /// The application never ran into the peer's reset.
    ReceivedUnnoticed,
    /// A connect failed because no local port was free for its destination.
    NoPort,
    /// It was closed only because its process was ending. Only `kleak check` has this counted.
    LeftOpen,
    /// A sum of bytes, not a count: the payload that each outbound [`Self::Closed`] socket had received, up to
    /// [`Self::MAX_BYTES_AT_CLOSE`] for each. The mean tells a server's short refusal from a real exchange.
    BytesAtClose,
}

impl Event {
    /// How many kinds of event there are.
    pub const COUNT: usize = Self::BytesAtClose as usize + 1;
    /// The most that one socket adds to [`Self::BytesAtClose`], so that one download cannot hide many refusals.
    pub const MAX_BYTES_AT_CLOSE: u64 = 16_384;
}
