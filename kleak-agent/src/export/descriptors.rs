//! The metrics of every descriptor, by process name and type, and of every thread.

use std::{collections::BTreeMap, sync::Arc};

use kleak_core::{
    fair,
    observation::{DescriptorType, Owner, PodKey, Processes, TypeCounts},
};
use prometheus::proto::{MetricFamily, MetricType::GAUGE};

use super::family::{family, owner_labels};

#[derive(Debug, Default)]
struct Row {
    types: TypeCounts,
    ratio: Option<f64>,
    threads: u32,
}

/// The series of one pass.
#[derive(Debug, Default)]
pub struct DescriptorSeries {
    rows: BTreeMap<Arc<Owner>, Row>,
    /// How many series found no room.
    pub cut: usize,
}

impl Row {
    fn add(&mut self, other: &Self) {
        self.types.add(&other.types);
        self.threads = self.threads.saturating_add(other.threads);
        self.ratio = self.ratio.into_iter().chain(other.ratio).reduce(f64::max);
    }

    fn series(&self) -> usize {
        self.types.0.iter().filter(|count| **count > 0).count()
            + usize::from(self.ratio.is_some())
            + usize::from(self.threads > 0)
    }
}

impl DescriptorSeries {
    /// The `budget` is shared out by pod. Past its share, those of a pod's processes that hold the fewest and are
    /// furthest from their limit are counted together as `other`.
    pub fn new(processes: &Processes, budget: usize) -> Self {
        let mut rows = BTreeMap::<_, Row>::new();
        for (owner, process) in processes.values() {
            let row = Row { types: process.types, ratio: process.usage_ratio(), threads: process.threads };
            rows.entry(owner.clone()).or_default().add(&row);
        }
        if rows.values().map(Row::series).sum::<usize>() <= budget {
            return Self { rows, cut: 0 };
        }
        let mut ranked: Vec<_> = rows.into_iter().collect();
        ranked.sort_by_cached_key(|(_, row)| {
            std::cmp::Reverse((row.ratio > Some(0.5), row.types.0.into_iter().map(u64::from).sum::<u64>()))
        });
        fair::take_turns(&mut ranked, |(owner, _)| PodKey::of(owner));
        let (mut series, other) =
            (Self::default(), Arc::new(Owner { process: "other".into(), ..Owner::default() }));
        let mut room = budget.saturating_sub(DescriptorType::ALL.len() + 2);
        for (mut owner, row) in ranked {
            if let Some(left) = room.checked_sub(row.series()) {
                room = left;
            } else {
                (owner, series.cut) = (other.clone(), series.cut + row.series());
            }
            series.rows.entry(owner).or_default().add(&row);
        }
        series
    }

    pub fn families(&self) -> [MetricFamily; 3] {
        let counts = self.rows.iter().flat_map(|(owner, row)| {
            let labels = |kind: DescriptorType| [owner_labels(owner), vec![("type", kind.as_str())]].concat();
            row.types.ranked().into_iter().map(move |(kind, count)| (labels(kind), f64::from(count)))
        });
        let ratios = self.rows.iter().filter_map(|(owner, row)| Some((owner_labels(owner), row.ratio?)));
        let threaded = self.rows.iter().filter(|(_, row)| row.threads > 0);
        let threads = threaded.map(|(owner, row)| (owner_labels(owner), f64::from(row.threads)));
        [
            family("kleak_threads", "Live threads.", GAUGE, threads),
            family("kleak_descriptors", "Open descriptors, by type.", GAUGE, counts),
            family(
                "kleak_descriptor_usage_ratio",
                "The highest share of its descriptor limit that any of these processes uses.",
                GAUGE,
                ratios,
            ),
        ]
    }
}

#[cfg(test)]
mod tests {
    use kleak_core::observation::Process;

    use super::*;

    #[test]
    fn past_the_budget_totals_stay_right_and_the_fullest_process_of_each_pod_keeps_its_name() {
        let process = |pid: u32| {
            let (descriptors, descriptor_limit) = if pid == 0 { (60, 64) } else { (100 + pid, 1 << 20) };
            let mut types = TypeCounts::default();
            types[DescriptorType::File] = descriptors;
            let owner = Arc::new(Owner { process: format!("p{pid}"), ..Owner::default() });
            (pid, (owner, Process { descriptors, descriptor_limit, types, ..Process::default() }))
        };
        let processes: Processes = (0..100).map(process).collect();
        let series = DescriptorSeries::new(&processes, 41);
        assert!(series.families().iter().map(|family| family.get_metric().len()).sum::<usize>() <= 41);
        let total: u32 = series.rows.values().map(|row| row.types[DescriptorType::File]).sum();
        assert_eq!(total, processes.values().map(|(_, it)| it.descriptors).sum::<u32>());
        assert!(series.rows.keys().any(|owner| owner.process == "p0") && series.cut == 176);

        let mut processes = processes;
        let small = Arc::new(Owner { pod: "small".into(), ..Owner::default() });
        processes.insert(100, (small.clone(), Process { descriptor_limit: 1 << 20, ..processes[&0].1 }));
        assert!(DescriptorSeries::new(&processes, 41).rows.contains_key(&small));
    }
}
