//! The sockets of one census, as columns of differences.
//!
//! Most sockets were in the previous census too, and have only aged. Their differences from it are zero or all
//! alike, so a column at a time they compress to next to nothing.

use std::net::{IpAddr, Ipv6Addr};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use crate::{
    observation::{Endpoint, Group, Payload, Socket, SocketState},
    recording::limits::List,
};

const COLUMNS: usize = 23;
/// Longer than any node stays up, and short enough for sums of times not to overflow.
const LONGEST_MS: u64 = 1 << 48;

/// One socket as numbers. The first is its inode.
type Row = [u64; COLUMNS];

/// Each holds one varint for each socket.
pub type Columns = [List<u8>; COLUMNS];

/// The order of the states in a recording.
const STATES: [SocketState; 5] = [
    SocketState::Established,
    SocketState::SynSent,
    SocketState::CloseWait,
    SocketState::FinWait,
    SocketState::Dead,
];

pub fn encode(groups: &[Group], previous: &[Group]) -> Result<Columns> {
    let (mut columns, mut bases) = (<[Vec<u8>; COLUMNS]>::default(), Bases::new(previous));
    for row in groups.iter().flat_map(|group| &group.sockets).map(row) {
        for ((column, value), base) in columns.iter_mut().zip(row).zip(bases.of(row[0])) {
            postcard::to_io(&value.wrapping_sub(base).cast_signed(), column)?;
        }
        bases.above = row;
    }
    Ok(columns.map(List))
}

/// Reads what [`encode`] wrote, one socket after the other.
pub struct Decoder<'a> {
    columns: [&'a [u8]; COLUMNS],
    bases: Bases<'a>,
}

impl<'a> Decoder<'a> {
    pub fn new(columns: &'a Columns, previous: &'a [Group]) -> Self {
        Self { columns: columns.each_ref().map(|column| column.0.as_slice()), bases: Bases::new(previous) }
    }

    pub fn socket(&mut self) -> Result<Socket> {
        let mut row = Row::default();
        for (column, value) in self.columns.iter_mut().zip(&mut row) {
            let (difference, rest) = postcard::take_from_bytes::<i64>(column)?;
            (*value, *column) = (difference.cast_unsigned(), rest);
        }
        let base = self.bases.of(row[0].wrapping_add(self.bases.above[0]));
        self.bases.above = std::array::from_fn(|column| row[column].wrapping_add(base[column]));
        socket(self.bases.above)
    }
}

/// Gives the base row, which a socket's row is stored as a difference from.
struct Bases<'a> {
    previous: FxHashMap<u64, &'a Socket>,
    above: Row,
}

impl<'a> Bases<'a> {
    fn new(previous: &'a [Group]) -> Self {
        let sockets = previous.iter().flat_map(|group| &group.sockets);
        Self {
            previous: sockets.map(|socket| (socket.inode.into(), socket)).collect(),
            above: Row::default(),
        }
    }

    /// The same socket in the previous census, or else the row above. The inode always follows the row above.
    fn of(&self, inode: u64) -> Row {
        let mut base = self.previous.get(&inode).map_or(self.above, |socket| row(socket));
        base[0] = self.above[0];
        base
    }
}

#[rustfmt::skip]
fn row(socket: &Socket) -> Row {
    let ([local_high, local_low], [peer_high, peer_low]) = (halves(socket.local.ip), halves(socket.peer.ip));
    [
        socket.inode.into(), socket.pid.into(), socket.fd.into(), socket.network.into(),
        local_high, local_low, socket.local.port.into(), peer_high, peer_low, socket.peer.port.into(),
        STATES.iter().take_while(|state| **state != socket.state).count() as u64,
        socket.age_is_exact.into(), socket.fin_consumed.into(),
        socket.age_ms, socket.idle_ms, socket.silent_ms.wrapping_sub(socket.idle_ms), socket.unanswered_ms.into(),
        socket.unread.into(), socket.unacknowledged.into(),
        socket.sent.bytes.into(), socket.sent.segments.into(),
        socket.received.bytes.into(), socket.received.segments.into(),
    ]
}

fn socket(row: Row) -> Result<Socket> {
    #[rustfmt::skip]
    let [
        inode, pid, fd, network,
        local_high, local_low, local_port, peer_high, peer_low, peer_port,
        state, age_is_exact, fin_consumed,
        age_ms, idle_ms, silent_for_longer, unanswered_ms,
        unread, unacknowledged,
        bytes_sent, segments_sent, bytes_received, segments_received,
    ] = row;
    let silent_ms = idle_ms.wrapping_add(silent_for_longer);
    ensure!(age_ms.max(idle_ms).max(silent_ms) < LONGEST_MS, "a socket is impossibly old");
    Ok(Socket {
        inode: inode.try_into()?,
        pid: pid.try_into()?,
        fd: fd.try_into()?,
        network: network.try_into()?,
        local: Endpoint { ip: address([local_high, local_low]), port: local_port.try_into()? },
        peer: Endpoint { ip: address([peer_high, peer_low]), port: peer_port.try_into()? },
        state: *STATES.get(usize::try_from(state)?).context("a socket has an unknown state")?,
        age_is_exact: age_is_exact != 0,
        fin_consumed: fin_consumed != 0,
        age_ms,
        idle_ms,
        silent_ms,
        last_word: None,
        unanswered_ms: unanswered_ms.try_into()?,
        unread: unread.try_into()?,
        unacknowledged: unacknowledged.try_into()?,
        sent: Payload { bytes: bytes_sent.try_into()?, segments: segments_sent.try_into()? },
        received: Payload { bytes: bytes_received.try_into()?, segments: segments_received.try_into()? },
        weight: 1,
    })
}

/// The high and the low half of an address, with IPv4 mapped into IPv6.
pub fn halves(ip: IpAddr) -> [u64; 2] {
    let ip = match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped(),
        IpAddr::V6(ip) => ip,
    };
    bytemuck::cast::<_, [[u8; 8]; 2]>(ip.octets()).map(u64::from_be_bytes)
}

pub fn address([high, low]: [u64; 2]) -> IpAddr {
    Ipv6Addr::from_bits(u128::from(high) << 64 | u128::from(low)).to_canonical()
}
