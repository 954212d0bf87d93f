//! Reads the Prometheus text format.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

/// One series.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The metric's name.
    pub name: String,
    /// Its labels, unescaped.
    pub labels: BTreeMap<String, String>,
    /// Its value.
    pub value: f64,
}

/// One scrape.
#[derive(Clone, Debug)]
pub struct Metrics(pub Vec<Sample>);

impl Metrics {
    /// Parses a scrape.
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        Ok(Self(
            lines
                .map(|line| sample(line).with_context(|| format!("bad line: {line}")))
                .collect::<Result<_>>()?,
        ))
    }

    /// The series of `name` that have all of `labels`.
    pub fn select<'a>(
        &'a self,
        name: &'a str,
        labels: &'a [(&str, &str)],
    ) -> impl Iterator<Item = &'a Sample> {
        let has = |sample: &Sample, (label, value): &(&str, &str)| {
            sample.labels.get(*label).is_some_and(|own| own == value)
        };
        self.0
            .iter()
            .filter(move |sample| sample.name == name && labels.iter().all(|label| has(sample, label)))
    }

    /// Their sum.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.select(name, labels).map(|sample| sample.value).sum()
    }

    /// Their sum, for a metric that counts.
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "counts are whole and positive"
    )]
    pub fn count(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.sum(name, labels) as u64
    }

    /// Their sums by the value of the label `by`, as in `dead=2 established=5`. Zeroes are left out.
    pub fn by(&self, name: &str, labels: &[(&str, &str)], by: &str) -> String {
        let mut sums = BTreeMap::<&str, f64>::new();
        for sample in self.select(name, labels).filter(|sample| sample.value != 0.0) {
            *sums.entry(sample.labels.get(by).map_or("", String::as_str)).or_default() += sample.value;
        }
        sums.iter().map(|(value, sum)| format!("{value}={sum}")).collect::<Vec<_>>().join(" ")
    }
}

fn sample(line: &str) -> Option<Sample> {
    let (series, value) = line.rsplit_once(' ')?;
    let (name, mut rest) = series.split_once('{').unwrap_or((series, "}"));
    let mut labels = BTreeMap::new();
    while rest != "}" {
        let (label, quoted) = rest.trim_start_matches(',').split_once('=')?;
        // The format's escapes are a subset of JSON's.
        let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
        labels.insert(label.to_owned(), strings.next()?.ok()?);
        rest = &quoted[strings.byte_offset()..];
    }
    Some(Sample { name: name.to_owned(), labels, value: value.parse().ok()? })
}
