//! Puts the kernel's names for targets into words.

use kleak_common::descriptor::{NAME_BYTES, NameEntry};
use kleak_core::text::plain;

use crate::snapshot::decode::endpoint;

pub const ENDED: &str = "the other end is closed";
pub const OWN_PAIR: &str = "both ends in this process";
pub const COPIES: &str = "copies of one end";

pub fn decode(entry: &NameEntry) -> String {
    let path = &entry.bytes[..NAME_BYTES.min(entry.number as usize)];
    let [low, high]: [u16; 2] = [0, 16].map(|shift| (entry.number >> shift & 0xffff) as u16);
    match entry.form {
        NameEntry::PEER if low == 0 => "no peer".into(),
        NameEntry::PEER => endpoint(bytemuck::pod_read_unaligned(&entry.bytes[..16]), low).to_string(),
        NameEntry::PORT if low == 0 => "ports that the kernel chose".into(),
        NameEntry::PORT => format!(":{low}"),
        NameEntry::PROTOCOL => protocol(high, low),
        _ if path.is_empty() => format!("a path of over {NAME_BYTES} bytes"),
        NameEntry::FOLDER => {
            plain(&path[..path.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1)])
        }
        _ => file(path),
    }
}

fn file(path: &[u8]) -> String {
    // An abstract Unix address, written as `ss` does.
    if let Some(name) = path.strip_prefix(&[0]) {
        let end = name.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        return format!("@{}", plain(&name[..end]));
    }
    let path = plain(path.split(|byte| *byte == 0).next().unwrap_or(path));
    // One name stands for every namespace of a sort, so the number in `net:[4026531840]` must go.
    match path.strip_suffix(']').and_then(|rest| rest.split_once(":[")) {
        Some((sort, number)) if !sort.starts_with('/') && number.parse::<u64>().is_ok() => {
            format!("{sort}:[...]")
        }
        _ => path,
    }
}

fn protocol(family: u16, protocol: u16) -> String {
    match (family.into(), protocol.into()) {
        (libc::AF_NETLINK, libc::NETLINK_ROUTE) => "NETLINK_ROUTE".into(),
        (libc::AF_NETLINK, libc::NETLINK_SOCK_DIAG) => "NETLINK_SOCK_DIAG".into(),
        (libc::AF_NETLINK, libc::NETLINK_AUDIT) => "NETLINK_AUDIT".into(),
        (libc::AF_NETLINK, libc::NETLINK_NETFILTER) => "NETLINK_NETFILTER".into(),
        (libc::AF_NETLINK, libc::NETLINK_KOBJECT_UEVENT) => "NETLINK_KOBJECT_UEVENT".into(),
        (libc::AF_NETLINK, libc::NETLINK_GENERIC) => "NETLINK_GENERIC".into(),
        (libc::AF_NETLINK, _) => format!("netlink protocol {protocol}"),
        (libc::AF_INET | libc::AF_INET6, libc::IPPROTO_ICMP | libc::IPPROTO_ICMPV6) => "ICMP".into(),
        (libc::AF_INET | libc::AF_INET6, _) => format!("IP protocol {protocol}"),
        (libc::AF_PACKET, _) => "AF_PACKET".into(),
        _ => format!("address family {family}"),
    }
}

/// The deepest folder that holds both, each of which ends in a slash.
pub fn common_folder<'a>(first: &'a str, second: &str) -> &'a str {
    let shared = first.split_inclusive('/').zip(second.split_inclusive('/')).take_while(|(a, b)| a == b);
    &first[..shared.map(|(part, _)| part.len()).sum()]
}
