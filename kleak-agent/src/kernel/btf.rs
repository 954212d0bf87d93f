//! Finds the offsets of kernel structure members in the running kernel's BTF.

mod types;

use anyhow::{Context, Result, bail, ensure};
use kleak_common::field::{MEMBERS, Member};

use self::types::{ENUM, FUNCTION, Place, STRUCT, TYPEDEF, Types};

pub const PATH: &str = "/sys/kernel/btf/vmlinux";

/// What the programs need to know about this kernel's build.
pub struct Layout {
    pub offsets: [u16; MEMBERS.len().next_multiple_of(4)],
    /// The `tcp_send_reset` tracepoint also fires for time-wait sockets. That came with its reason argument, in 6.10.
    pub traces_time_wait_resets: bool,
    /// It has the `sock_send_length` tracepoint, which came in 6.3.
    pub traces_sends: bool,
    /// The id of `bpf_rdonly_cast`, if that lets a program load from any address. It does from 6.17, which
    /// introduced `enum bpf_features` to say so.
    pub cast: Option<u32>,
}

impl Layout {
    pub fn of_running_kernel() -> Result<Self> {
        let file = std::fs::read(PATH).with_context(|| format!("cannot read {PATH}"))?;
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(&file);
        let types = Types::new(&words).with_context(|| format!("cannot parse {PATH}"))?;
        let structures: Vec<_> = types.of_kind(STRUCT).collect();

        let mut offsets = [0; _];
        for (offset, member) in offsets.iter_mut().zip(MEMBERS) {
            let mut candidates = structures.iter().filter(|(name, _)| *name == member.structure.as_bytes());
            match candidates.find_map(|(_, id)| types.place(*id, member.path)) {
                Some(found) => *offset = checked(member, found, types.size(found.of_type))?,
                None if member.optional => {}
                None => bail!(
                    "this kernel has no {}.{}: kleak needs Linux 5.15 or later, with cgroups and BPF for them",
                    member.structure,
                    member.path
                ),
            }
        }
        Ok(Self {
            offsets,
            traces_time_wait_resets: types.id_of(ENUM, "sk_rst_reason").is_some(),
            traces_sends: types.id_of(TYPEDEF, "btf_trace_sock_send_length").is_some(),
            cast: types.id_of(ENUM, "bpf_features").and(types.id_of(FUNCTION, "bpf_rdonly_cast")),
        })
    }
}

/// Gives a member's byte offset. Fails if its size or alignment has changed, since the programs would misread it.
fn checked(member: &Member, place: Place, size: Option<u32>) -> Result<u16> {
    let changed = || {
        format!("{}.{} has a layout that this release of kleak does not know", member.structure, member.path)
    };
    ensure!(!place.is_bit_field && place.bits.is_multiple_of(8), changed());
    ensure!(member.size == 0 || size.is_some_and(|size| size as usize == member.size), changed());
    u16::try_from(place.bits / 8).with_context(changed)
}
