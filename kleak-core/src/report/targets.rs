//! What a process's descriptors lead to.

use std::{cmp::Reverse, sync::Arc};

use super::{
    answers::ProcessDetail,
    evidence::{TargetEvidence, TypeName},
};
use crate::{
    findings::Detector,
    kinds::descriptors::evidence::MAX_TARGETS,
    observation::{DescriptorType, Owner, Process},
    ranking::heaviest,
};

impl Detector {
    /// A process, with what most of its descriptors lead to if `with_targets`.
    pub(super) fn process(
        &self,
        (owner, process): &(Arc<Owner>, Process),
        with_targets: bool,
    ) -> ProcessDetail {
        let targets = if with_targets { self.targets(process.id.pid) } else { Vec::new() };
        ProcessDetail { owner: Owner::clone(owner), process: *process, targets }
    }

    /// Largest first.
    fn targets(&self, pid: u32) -> Vec<TargetEvidence> {
        let links = self.links.iter().filter(|link| link.pid == pid);
        let connections = heaviest(links.map(|it| (&it.group.destination, it.counts.open + it.counts.ended)));
        let connections = connections.into_iter().take(MAX_TARGETS).map(|(to, count)| TargetEvidence {
            target: to.to_string(),
            count,
            descriptor_type: TypeName(DescriptorType::Tcp),
            peer: None,
        });
        let owner_of =
            |pid| self.processes.iter().find(|(_, it)| it.id.pid == pid).map(|(it, _)| Owner::clone(it));
        let others = self.holdings.iter().filter(|holding| holding.pid == pid).flat_map(|holding| {
            holding.targets.iter().map(|target| TargetEvidence {
                target: target.name.to_string(),
                count: target.count,
                descriptor_type: TypeName(holding.kind),
                peer: target.peer.and_then(owner_of),
            })
        });
        let mut targets: Vec<_> = connections.chain(others).collect();
        targets.sort_by_key(|target| Reverse(target.count));
        targets.truncate(MAX_TARGETS);
        targets
    }
}
