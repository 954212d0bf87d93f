//! The metric that says which pods have more sockets than the agent examines.

use kleak_core::observation::{Group, PodKey};
use prometheus::proto::{MetricFamily, MetricType::GAUGE};
use rustc_hash::FxHashMap;

use super::family::family;

/// Each pod of which some sockets were left out, with the share of them that is in the sample.
#[derive(Default)]
pub struct SampledPods(Vec<(PodKey, f64)>);

impl SampledPods {
    /// Keeps the `budget` pods with the smallest share.
    pub fn new(groups: &[Group], budget: usize) -> Self {
        let is_sampled = |group: &&Group| group.sockets.iter().any(|socket| socket.weight > 1);
        let mut counts: FxHashMap<_, _> =
            groups.iter().filter(is_sampled).map(|group| (PodKey::of(&group.key.owner), (0, 0))).collect();
        if !counts.is_empty() {
            for group in groups {
                if let Some((kept, all)) = counts.get_mut(&PodKey::of(&group.key.owner)) {
                    (*kept, *all) = (*kept + group.sockets.len(), *all + group.size());
                }
            }
        }
        let mut pods: Vec<_> =
            counts.into_iter().map(|(pod, (kept, all))| (pod, kept as f64 / f64::from(all))).collect();
        pods.sort_by(|a, b| a.1.total_cmp(&b.1));
        pods.truncate(budget);
        Self(pods)
    }

    pub fn series(&self) -> usize {
        self.0.len()
    }

    pub fn family(&self) -> MetricFamily {
        let samples = (self.0.iter()).map(|(pod, share)| {
            (["namespace", "pod", "unit"].into_iter().zip(pod.names()).collect(), *share)
        });
        family(
            "kleak_sample_ratio",
            "The share of a pod's sockets that the rules examine. Absent while that is all of them.",
            GAUGE,
            samples,
        )
    }
}
