//! Renders the chart without a cluster, and looks for text in the result.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    deploy::paths::{chart, helm},
    shell::Run,
};

/// The objects of a release named kleak, in the namespace of that name.
pub fn template(values: &Value) -> Result<String> {
    template_of(&chart(), values)
}

pub fn template_of(chart: &Path, values: &Value) -> Result<String> {
    with_values(Command::new(helm()?).args(["template", "--namespace", "kleak", "kleak"]).arg(chart), values)
}

pub fn with_values(helm: &mut Command, values: &Value) -> Result<String> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, values.to_string())?;
    helm.arg("--values").arg(file.path()).read()
}

pub fn has(manifest: &str, parts: &[&str]) -> Result<()> {
    parts.iter().try_for_each(|part| {
        ensure!(manifest.contains(part), "the chart gave no {part:?}:\n{manifest}");
        Ok(())
    })
}

pub fn lacks(manifest: &str, parts: &[&str]) -> Result<()> {
    parts.iter().try_for_each(|part| {
        ensure!(!manifest.contains(part), "the chart gave {part:?}:\n{manifest}");
        Ok(())
    })
}
