//! The series of open findings and of their workloads.

use std::collections::BTreeMap;

use kleak_core::{findings::FindingKind, report::Finding};
use prometheus::proto::{MetricFamily, MetricType::GAUGE};

use super::{
    family::{Labels, family, group_labels},
    stranded::StrandedSeries,
};

/// `muted` has the number of open findings that are muted, by namespace and kind. `findings` has the others.
pub fn families(
    findings: &[Finding],
    muted: &BTreeMap<(String, FindingKind), u32>,
    stranded: &StrandedSeries,
) -> [MetricFamily; 4] {
    fn labels<'a>(finding: &'a Finding, last: (&'static str, &'a str)) -> Labels<'a> {
        let mut labels = group_labels(&finding.owner, &finding.direction, &finding.destination);
        labels.extend([("kind", finding.kind.as_str()), last]);
        labels
    }
    let open = findings.iter().map(|finding| (labels(finding, ("class", finding.class.as_str())), 1.0));
    let forecasts = findings.iter().flat_map(|finding| {
        finding
            .exhaustion
            .iter()
            .map(|(resource, left)| (labels(finding, ("resource", resource.as_str())), *left))
    });
    let muted = muted.iter().map(|((namespace, kind), count)| {
        (vec![("namespace", namespace.as_str()), ("kind", kind.as_str())], f64::from(*count))
    });
    [
        family("kleak_finding", "1 while a finding is open.", GAUGE, open),
        family(
            "kleak_finding_exhaustion_seconds",
            "Forecast, by the fitted growth, until the process is out of descriptors, threads, or ports to the destination. 0 for a full server.",
            GAUGE,
            forecasts,
        ),
        family(
            "kleak_workload_info",
            "1 for each container with stranded sockets, or an open finding that is not muted.",
            GAUGE,
            workloads(findings, stranded),
        ),
        family("kleak_muted_findings", "Open findings that --ignore or an annotation mutes.", GAUGE, muted),
    ]
}

/// Alerts join on the container, which fails if it has two series. So its newest finding speaks for all.
fn workloads<'a>(
    findings: &'a [Finding],
    stranded: &'a StrandedSeries,
) -> impl Iterator<Item = (Labels<'a>, f64)> {
    let mut findings: Vec<_> = findings.iter().collect();
    findings.sort_by_key(|finding| (&finding.since, &finding.image));
    let all = (stranded.workloads().map(|(owner, it)| (owner, [&it.name, &it.kind, &it.image])))
        .chain(findings.into_iter().map(|it| (&it.owner, [&it.workload, &it.workload_kind, &it.image])));
    let by_container: BTreeMap<_, _> = all
        .filter(|(owner, _)| !owner.pod.is_empty())
        .map(|(owner, workload)| ((&owner.namespace, &owner.pod, &owner.container), (owner, workload)))
        .collect();
    by_container.into_values().map(|(owner, [workload, workload_kind, image])| {
        let labels = vec![
            ("namespace", owner.namespace.as_str()),
            ("pod", &owner.pod),
            ("container", &owner.container),
            ("workload", workload),
            ("workload_kind", workload_kind),
            ("image", image),
        ];
        (labels, 1.0)
    })
}

#[cfg(test)]
mod tests {
    use prometheus::TextEncoder;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_container_has_one_workload_however_many_findings_and_muted_ones_are_only_counted() {
        let finding = |(pod, process, since, image)| {
            serde_json::from_value(json!({
                "kind": "dead_fd", "class": "leak", "node": "n", "namespace": "shop", "pod": pod, "container": "app",
                "unit": "", "process": process, "direction": "", "destination": "", "pids": [], "since": since, "summary": "",
                "evidence": {}, "workload": "db", "workload_kind": "StatefulSet", "image": image,
            }))
            .unwrap()
        };
        let findings =
            [("db-0", "a", "2027", "db:2"), ("db-0", "b", "2026", "db:1"), ("", "host", "2026", "")]
                .map(finding);
        let muted = BTreeMap::from([(("ops".to_owned(), FindingKind::Churn), 2)]);
        let text = TextEncoder::new()
            .encode_to_string(&families(&findings, &muted, &StrandedSeries::default())[2..])
            .unwrap();
        assert_eq!(
            text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>(),
            [
                r#"kleak_workload_info{namespace="shop",pod="db-0",container="app",workload="db",workload_kind="StatefulSet",image="db:2"} 1"#,
                r#"kleak_muted_findings{namespace="ops",kind="churn"} 2"#,
            ]
        );
    }
}
