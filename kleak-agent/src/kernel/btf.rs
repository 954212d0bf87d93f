//! Finds the offsets of kernel structure members in the running kernel's BTF.

use anyhow::{Context, Result, anyhow, bail, ensure};
use btfparse::{Offset, Readable, TypeInformation, TypeVariant};
use kleak_common::field::{MEMBERS, Member};
use rustc_hash::FxHashMap;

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
        let bytes = Bytes(std::fs::read(PATH).with_context(|| format!("cannot read {PATH}"))?);
        let types =
            TypeInformation::new(&bytes).map_err(|error| anyhow!("cannot parse {PATH}: {error:?}"))?;
        // `id_of` would not do: a function or a variable may share a structure's name.
        let mut structures = FxHashMap::<_, Vec<u32>>::default();
        for (id, variant) in types.get() {
            if let TypeVariant::Struct(structure) = variant
                && let Some(name) = structure.name()
            {
                structures.entry(name.clone()).or_default().push(*id);
            }
        }

        let mut offsets = [0; _];
        for (offset, member) in offsets.iter_mut().zip(MEMBERS) {
            let candidates = structures.get(member.structure).into_iter().flatten();
            match candidates.copied().find_map(|id| types.offset_of(id, member.path).ok()) {
                Some((id, found)) => *offset = checked(member, found, types.size_of(id).ok())?,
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
            traces_time_wait_resets: types.id_of("sk_rst_reason").is_some(),
            traces_sends: types.id_of("btf_trace_sock_send_length").is_some(),
            cast: types.id_of("bpf_features").and(types.id_of("bpf_rdonly_cast")),
        })
    }
}

/// A member whose shape has changed would be misread in silence.
fn checked(member: &Member, offset: Offset, size: Option<usize>) -> Result<u16> {
    let changed = || {
        format!("{}.{} has a layout that this release of kleak does not know", member.structure, member.path)
    };
    let Offset::ByteOffset(offset) = offset else { bail!(changed()) };
    ensure!(member.size == 0 || size == Some(member.size), changed());
    u16::try_from(offset).with_context(changed)
}

struct Bytes(Vec<u8>);

impl Readable for Bytes {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> btfparse::Result<()> {
        let source =
            usize::try_from(offset).ok().and_then(|offset| self.0.get(offset..)?.get(..buffer.len()));
        buffer.copy_from_slice(
            source.ok_or_else(|| btfparse::Error::new(btfparse::ErrorKind::EOF, "truncated"))?,
        );
        Ok(())
    }
}
