//! Which code made the descriptors or goroutines that have stayed. Nobody else takes them over, so it is to blame.

use super::{
    provenance::{self, Caller, MIN_TRACED, Profile, Provenance, Role, Unknown},
    traces::TraceHistory,
};
use crate::observation::{DescriptorType, stacks::Member};

/// Where these processes' members of one sort come from. Without `--stacks` nothing is known, and it is `None`.
pub fn provenance(history: &TraceHistory, pids: &[u32], member: Member) -> Option<Box<Provenance>> {
    if !history.has_stacks {
        return None;
    }
    let (wanted, role) = match member {
        Member::Goroutine => (member, Role::Started),
        // It was a file when it was opened.
        Member::Descriptor(DescriptorType::Deleted) => {
            (Member::Descriptor(DescriptorType::File), Role::Opened)
        }
        Member::Descriptor(_) => (member, Role::Opened),
    };
    let tallies: Vec<_> =
        pids.iter().filter_map(|pid| history.births(*pid, member == Member::Goroutine)).collect();
    let obstacle = history.obstacle(*pids.first()?).or_else(|| tallies.first()?.as_ref().err());
    let births = tallies.iter().copied().flatten().flatten().filter(|it| it.member == wanted);
    let blamed = births.map(|it| (role, Caller::of(history, it.stack), it.count));
    let (traced, origins) = match obstacle {
        Some(obstacle) => (0, Err(Unknown::Unsupported(obstacle.clone()))),
        None => provenance::origins(history, blamed, MIN_TRACED),
    };
    Some(Provenance { traced, origins, leaked: Profile::default(), closed: None }.into())
}
