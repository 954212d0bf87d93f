//! The series of stranded sockets, which the alerting rules add up over a workload's replicas.

use std::cmp::Reverse;

use kleak_core::{
    fair,
    findings::{Detector, FindingKind},
    observation::{GroupKey, Owner, PodKey},
    selectors::{pods::Workload, selector::Labels},
};
use prometheus::proto::{MetricFamily, MetricType::GAUGE};

use super::family::{family, group_labels};

/// A process gets series for this many destinations, those with the most stranded sockets.
const DESTINATIONS_PER_OWNER: usize = 10;

#[derive(Default)]
pub struct StrandedSeries(Vec<Row>);

struct Row {
    key: GroupKey,
    destination: String,
    count: u32,
    workload: Workload,
}

impl StrandedSeries {
    /// It leaves out the groups where an `abandoned` finding would be muted, so that their sum raises no alert either.
    pub fn new(detector: &Detector) -> Self {
        let (settings, pods) = (&detector.settings, &detector.store.pods);
        let is_muted = |key: &GroupKey| {
            let group = Some((key.direction, &key.destination));
            pods.mutes(settings, &Labels::new(&key.owner, FindingKind::Abandoned, group))
        };
        let mut groups: Vec<_> = detector.stranded.iter().filter(|(key, _)| !is_muted(key)).collect();
        groups.sort_unstable_by_key(|(key, count)| (&key.owner, Reverse(*count), &key.destination));
        let owners = groups.chunk_by(|a, b| a.0.owner == b.0.owner);
        let rows = owners.flat_map(|own| own.iter().take(DESTINATIONS_PER_OWNER)).map(|(key, count)| Row {
            key: key.clone(),
            destination: key.destination.to_string(),
            count: *count,
            workload: pods.workload(settings, &key.owner),
        });
        Self(rows.collect())
    }

    /// Keeps at most `budget` series, and returns how many it has cut. Every pod gets its largest before any gets two.
    pub fn limit(&mut self, budget: usize) -> usize {
        self.0.sort_by_key(|row| Reverse(row.count));
        fair::take_turns(&mut self.0, |row| PodKey::of(&row.key.owner));
        self.0.drain(budget.min(self.0.len())..).count()
    }

    pub fn workloads(&self) -> impl Iterator<Item = (&Owner, &Workload)> {
        self.0.iter().map(|row| (&*row.key.owner, &row.workload))
    }

    pub fn family(&self) -> MetricFamily {
        let samples = self.0.iter().map(|Row { key, destination, count, .. }| {
            (group_labels(&key.owner, key.direction.as_str(), destination), f64::from(*count))
        });
        let help = "Sockets that lie unused while their process dials that place again.";
        family("kleak_stranded_sockets", help, GAUGE, samples)
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, sync::Arc, time::Duration};

    use kleak_core::{
        findings::Settings,
        observation::{Destination, Direction},
        simulation::scene::settings,
    };
    use prometheus::TextEncoder;

    use super::*;

    /// From the pod, the port of the Service `db/pg`, and the count.
    fn series(ignore: &str, groups: &[(&str, u16, u32)]) -> StrandedSeries {
        let settings =
            Settings { ignore: vec![ignore.parse().unwrap()], ..settings(Duration::from_mins(10)) };
        let key = |&(pod, port, count): &(&str, u16, u32)| {
            let owner = Arc::new(Owner { namespace: "shop".into(), pod: pod.into(), ..Owner::default() });
            let destination = Destination::Service("db/pg".into(), port);
            (GroupKey { owner, direction: Direction::Outbound, destination }, count)
        };
        StrandedSeries::new(&Detector {
            stranded: groups.iter().map(key).collect(),
            ..Detector::new(settings)
        })
    }

    #[test]
    fn a_pod_without_a_finding_gets_a_series_and_a_workload_unless_it_is_muted() {
        let stranded = series("workload=muted", &[("cart-7d9f8c6b54-x2k4p", 5432, 3), ("muted-0", 5432, 9)]);
        let [.., workloads, _] = super::super::findings::families(&[], &BTreeMap::new(), &stranded);
        let text = TextEncoder::new().encode_to_string(&[stranded.family(), workloads]).unwrap();
        assert_eq!(
            text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>(),
            [
                r#"kleak_stranded_sockets{namespace="shop",pod="cart-7d9f8c6b54-x2k4p",container="",unit="",process="",direction="outbound",destination="db/pg:5432"} 3"#,
                r#"kleak_workload_info{namespace="shop",pod="cart-7d9f8c6b54-x2k4p",container="",workload="cart",workload_kind="",image=""} 1"#,
            ]
        );
    }

    #[test]
    fn a_pod_with_many_destinations_does_not_crowd_out_a_small_one() {
        let wide = (1..=50).map(|port| ("wide", port, 100 + u32::from(port)));
        let mut stranded = series("pod=none", &wide.chain([("small", 5432, 1)]).collect::<Vec<_>>());
        assert_eq!(stranded.limit(3), DESTINATIONS_PER_OWNER + 1 - 3);
        assert_eq!(stranded.0.iter().map(|row| row.count).collect::<Vec<_>>(), [150, 1, 149]);
    }
}
