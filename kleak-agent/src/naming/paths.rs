//! Bounds the names of descriptors' targets in one census. A path can take kilobytes, and thousands of workers may hold several.

use std::sync::Arc;

use kleak_core::observation::{DescriptorTarget, Holding, Owner};

use super::quota::Quota;

/// Enough for ten targets with usual names in each of 4,000 processes.
const BYTES_PER_NODE: usize = 4 << 20;
const ALWAYS_PER_POD: usize = 16 << 10;
/// How much of a name's end is kept once its pod has used up its share.
const SHORT_BYTES: usize = 64;

pub struct PathBudget {
    bytes: Quota,
    /// Times that a process's targets were cut down.
    pub shortened: u64,
}

impl Default for PathBudget {
    fn default() -> Self {
        Self { bytes: Quota::new(BYTES_PER_NODE, ALWAYS_PER_POD), shortened: 0 }
    }
}

impl PathBudget {
    pub fn begin(&mut self) {
        self.bytes.clear();
    }

    /// Takes the holdings of one process. Past its pod's share, each keeps its counts and only its largest targets.
    pub fn admit(&mut self, owner: &Arc<Owner>, holdings: &mut [Holding]) {
        let targets = holdings.iter().flat_map(|holding| &holding.targets);
        let bytes: usize = targets.map(|target| size_of::<DescriptorTarget>() + target.name.len()).sum();
        if bytes == 0 {
            return;
        }
        if self.bytes.admits(owner) {
            self.bytes.charge(owner, bytes);
        } else {
            self.shortened += 1;
            shorten(holdings);
        }
    }
}

/// Cuts each holding down to its largest surplus target and its largest other one, and each name to its end.
pub fn shorten(holdings: &mut [Holding]) {
    for targets in holdings.iter_mut().map(|holding| &mut holding.targets) {
        targets.dedup_by_key(|target| target.is_surplus);
        targets.shrink_to_fit();
        for name in targets.iter_mut().map(|target| &mut target.name).filter(|name| name.len() > SHORT_BYTES)
        {
            *name = format!("...{}", &name[name.ceil_char_boundary(name.len() - SHORT_BYTES)..]).into();
        }
    }
}

#[cfg(test)]
mod tests {
    use kleak_core::observation::DescriptorType;

    use super::*;

    #[test]
    fn past_its_share_a_pod_keeps_the_end_of_its_largest_path_and_a_neighbour_keeps_all() {
        let mut budget = PathBudget::default();
        let mut lengths = |pod: &str| {
            let target =
                DescriptorTarget { name: "é".repeat(500).into(), count: 5, is_surplus: true, peer: None };
            let mut holdings = [Holding {
                pid: 1,
                kind: DescriptorType::File,
                surplus: 4,
                unused: 4,
                targets: vec![target; 2],
            }];
            budget.admit(&Arc::new(Owner { pod: pod.into(), ..Owner::default() }), &mut holdings);
            holdings[0].targets.iter().map(|target| target.name.len()).collect::<Vec<_>>()
        };
        let workers: Vec<_> = (0..3_000).map(|_| lengths("noisy")).collect();
        assert_eq!(workers[2_999], ["...".len() + SHORT_BYTES]);
        assert!(workers.iter().flatten().sum::<usize>() < BYTES_PER_NODE);
        assert_eq!([&workers[0], &lengths("quiet")], [&[1_000; 2]; 2]);
    }
}
