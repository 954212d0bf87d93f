//! `cargo xtask field add`: makes a case of a recording from a bug report.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::case::{Expected, folder};
use crate::{build, shell::Run};

/// Its command line.
#[derive(clap::Args)]
pub struct Add {
    /// The case's name, in lower case with hyphens
    name: String,
    /// A file that `kleak agent --record` wrote
    recording: PathBuf,
    /// The pod that the case is about
    #[arg(long, value_name = "NAMESPACE/POD")]
    subject: String,
    /// The kind of leak that the pod has [default: it is healthy]
    #[arg(long, value_name = "KIND", requires = "by")]
    leak: Option<String>,
    /// The deadline for that finding, from the first census
    #[arg(long, value_name = "WINDOWS", requires = "leak")]
    by: Option<f64>,
    /// What happens in the recording
    #[arg(long, value_name = "TEXT")]
    about: String,
}

/// The part of a case that needs no play.
#[derive(Serialize)]
struct Answer<'a> {
    about: &'a str,
    subject: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    leaks: Vec<Expected>,
}

impl Add {
    /// Copies the recording into the corpus, and writes its case file.
    pub fn run(self) -> Result<()> {
        let Self { name, recording, subject, leak, by, about } = self;
        let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
        ensure!(!name.is_empty() && name.chars().all(plain), "a name has only a to z, digits and hyphens");
        ensure!(subject.contains('/'), "--subject is NAMESPACE/POD");
        ensure!(!about.is_empty(), "--about is empty");
        ensure!(by.is_none_or(|by| by.is_finite() && by > 0.0), "--by is a positive number of windows");
        let file = folder().join(format!("cases/{name}.toml"));
        ensure!(!file.exists(), "{} exists already", file.display());
        Command::new(build::under_test()?)
            .arg("replay")
            .arg(&recording)
            .args(["--explain", &subject])
            .read()
            .with_context(|| format!("{} is not a recording of {subject}", recording.display()))?;

        let leak = leak.zip(by).map(|(kind, by)| Expected {
            pod: subject.clone(),
            kinds: vec![kind],
            by,
            ..Expected::default()
        });
        let answer = Answer { about: &about, subject: &subject, leaks: leak.into_iter().collect() };
        fs::write(folder().join(format!("recordings/{name}.kleak")), fs::read(&recording)?)?;
        fs::write(&file, toml::to_string(&answer)?)?;
        println!("added {}", file.display());
        Ok(())
    }
}
