//! A balancer in `connect`, as Cilium and Calico have: a cgroup program that swaps an address for a backend's.

use std::{fs::File, os::fd::OwnedFd};

use anyhow::{Context, Result};
use xtask::lab::{
    Pod,
    bpf::{self, CGROUP_SOCK_ADDR, INET4_CONNECT, Instruction},
};

/// What is dialled on this port, at any address, goes to one of the backends, 127.0.1.1 and up.
pub const PORT: u16 = 80;
pub const BACKEND_PORT: u16 = 8080;
const BACKENDS: i32 = 20;

// From `linux/bpf.h`.
const INET6_CONNECT: u32 = 11;
const GET_PRANDOM_U32: i32 = 7;
// Offsets in `struct bpf_sock_addr`.
const USER_IP4: i16 = 4;
const USER_IP6: i16 = 8;
const USER_PORT: i16 = 24;

/// It balances the connects of one pod until it is dropped.
pub struct Balancer {
    _links: [OwnedFd; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ports {
    /// Every backend is on [`BACKEND_PORT`].
    Same,
    /// Each has its own, as a named `targetPort` allows.
    Different,
}

impl Balancer {
    pub fn attach(pod: &Pod, ports: Ports) -> Result<Self> {
        let cgroup = File::open(pod.cgroup())?;
        let attach = |hook| -> Result<_> {
            let program = bpf::load(CGROUP_SOCK_ADDR, hook, &program(hook, ports))
                .context("cannot load the balancer")?;
            bpf::attach(&program, &cgroup, hook).context("cannot attach the balancer")
        };
        Ok(Self { _links: [attach(INET4_CONNECT)?, attach(INET6_CONNECT)?] })
    }
}

fn program(hook: u32, ports: Ports) -> Vec<Instruction> {
    let store = |offset| Instruction(0x63, 0x16, offset, 0); // context[offset] = w1
    let mut rewrite = vec![
        Instruction(0x85, 0x00, 0, GET_PRANDOM_U32),
        Instruction(0x94, 0x00, 0, BACKENDS), // w0 %= BACKENDS
        Instruction(0xbc, 0x01, 0, 0),        // w1 = w0
        Instruction(0x24, 0x01, 0, (ports == Ports::Different).into()), // w1 *= 0 or 1
        Instruction(0x04, 0x01, 0, BACKEND_PORT.into()), // w1 += BACKEND_PORT
        Instruction(0xdc, 0x01, 0, 16),       // w1 = htons(w1)
        store(USER_PORT),
        Instruction(0xbc, 0x01, 0, 0),           // w1 = w0
        Instruction(0x04, 0x01, 0, 0x7f00_0101), // w1 += 127.0.1.1
        Instruction(0xdc, 0x01, 0, 32),          // w1 = htonl(w1)
        store(if hook == INET4_CONNECT { USER_IP4 } else { USER_IP6 + 12 }),
    ];
    if hook == INET6_CONNECT {
        // Loopback has only one IPv6 address, so the backends are IPv4-mapped.
        for (offset, word) in [(0, 0), (4, 0), (8, 0xffff_i32.to_be())] {
            rewrite.extend([Instruction(0xb4, 0x01, 0, word), store(USER_IP6 + offset)]); // w1 = word
        }
    }
    let length = rewrite.len().try_into().expect("the program is short");
    let choose = [
        Instruction(0xbf, 0x16, 0, 0),                        // r6 = context
        Instruction(0x61, 0x61, USER_PORT, 0),                // w1 = context[USER_PORT]
        Instruction(0x55, 0x01, length, PORT.to_be().into()), // if r1 != PORT, skip the rewrite
    ];
    choose.into_iter().chain(rewrite).chain(bpf::returning(1)).collect()
}
