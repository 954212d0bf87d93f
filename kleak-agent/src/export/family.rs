//! Builds metric families from plain values.

use kleak_core::observation::Owner;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

pub type Labels<'a> = Vec<(&'static str, &'a str)>;

pub fn owner_labels(owner: &Owner) -> Labels<'_> {
    vec![
        ("namespace", &owner.namespace),
        ("pod", &owner.pod),
        ("container", &owner.container),
        ("unit", &owner.unit),
        ("process", &owner.process),
    ]
}

pub fn group_labels<'a>(owner: &'a Owner, direction: &'a str, destination: &'a str) -> Labels<'a> {
    let mut labels = owner_labels(owner);
    labels.extend([("direction", direction), ("destination", destination)]);
    labels
}

pub fn family<'a>(
    name: &str,
    help: &str,
    kind: MetricType,
    samples: impl IntoIterator<Item = (Labels<'a>, f64)>,
) -> MetricFamily {
    let sample = |(labels, value): (Labels, f64)| {
        let pair = |(name, value): (&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value.into());
            pair
        };
        let mut metric = Metric::from_label(labels.into_iter().map(pair).collect());
        if kind == MetricType::COUNTER {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        }
        metric
    };
    let mut family = MetricFamily::default();
    family.set_name(name.into());
    family.set_help(help.into());
    family.set_field_type(kind);
    family.set_metric(samples.into_iter().map(sample).collect());
    family
}
