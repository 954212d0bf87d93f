//! Each cgroup's path and whether it is in scope, worked out once.
//!
//! Reading the path here names a job whose cgroup is gone by the next census, in any cgroup namespace.

use aya_ebpf::{
    bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST},
    helpers::generated::bpf_probe_read_kernel_str,
    macros::map,
    maps::HashMap,
};
use kleak_common::{
    field::Field,
    maps::{CGROUP_NAME_BYTES, CGROUP_PATH_BYTES, Cgroup, Holder, MAX_CGROUPS, Tally},
};

use super::{epoch, tally, value};
use crate::kernel::{Object, Task, Untyped, scope};

/// Kubernetes inside a container inside a user session nests about 12 deep.
const MAX_DEPTH: usize = 32;

#[map]
static CGROUPS: HashMap<u64, Cgroup> = HashMap::with_max_entries(MAX_CGROUPS, BPF_F_NO_PREALLOC);

/// Too large for the stack.
#[unsafe(no_mangle)]
static BLANK: Cgroup =
    Cgroup { scope: 0, seen: 0, counted: 0, counters: 0, rationed: 0, records: 0, names: [0; _] };

#[inline(always)]
pub fn get(id: u64) -> Option<&'static mut Cgroup> {
    value(CGROUPS.get_ptr_mut(id))
}

/// Counts a record for a cgroup in the census of `epoch`, unless it has had its `share`.
#[inline(always)]
pub fn take_record(id: u64, epoch: u32, share: u32) -> bool {
    if share == u32::MAX {
        return true;
    }
    let Some(cgroup) = get(id) else { return false };
    if cgroup.rationed != epoch {
        (cgroup.rationed, cgroup.records) = (epoch, 0);
    }
    cgroup.records += 1;
    cgroup.records <= share
}

/// The task's process, if it is in scope.
#[inline(always)]
pub fn holder_in_scope(task: Task) -> Option<Holder> {
    let holder = task.holder()?;
    in_scope(task, holder.cgroup).then_some(holder)
}

#[inline(always)]
pub fn in_scope(task: Task, id: u64) -> bool {
    let found = get(id).or_else(|| {
        // Losing a race to insert is as good as winning it.
        let _ = CGROUPS.insert(id, &BLANK, BPF_NOEXIST.into());
        get(id)
    });
    let Some(cgroup) = found else {
        tally(Tally::CgroupsLost, 1);
        return false;
    };
    let epoch = epoch();
    if cgroup.seen != epoch {
        cgroup.seen = epoch;
    }
    if cgroup.scope == 0 {
        describe(Untyped(task.cgroup().0), cgroup);
    }
    cgroup.scope == Cgroup::IN_SCOPE
}

/// Two CPUs may do this at once; they write the same bytes.
#[inline(always)]
fn describe(leaf: Untyped, cgroup: &mut Cgroup) {
    let parent = |level| Untyped::behind(Untyped::behind(level, Field::CgroupParent), Field::StateCgroup);

    let (mut level, mut length) = (leaf, 0);
    for _ in 0..MAX_DEPTH {
        let name = Untyped::behind(Untyped::behind(level, Field::CgroupNode), Field::NodeName);
        // Hidden from the optimiser, which would drop a bound that older verifiers cannot work out for themselves.
        let at = core::hint::black_box(length) % CGROUP_PATH_BYTES;
        // SAFETY: `names` has room for a whole name at any offset below `CGROUP_PATH_BYTES`.
        let written = unsafe {
            let end = cgroup.names.as_mut_ptr().add(at);
            bpf_probe_read_kernel_str(end.cast(), CGROUP_NAME_BYTES as u32, name.0 as *const _)
        };
        let Ok(written) = usize::try_from(written) else { break };
        length += written;
        level = parent(level);
        if level.0 == 0 || length >= CGROUP_PATH_BYTES {
            break;
        }
    }

    let wanted = scope();
    let mut membership = Cgroup::OUT_OF_SCOPE;
    level = leaf;
    for _ in 0..MAX_DEPTH {
        if wanted == 0 || Untyped::behind(level, Field::CgroupNode).read::<u64>(Field::NodeId) == wanted {
            membership = Cgroup::IN_SCOPE;
            break;
        }
        level = parent(level);
    }
    cgroup.scope = membership;
}
