//! Where Helm and the chart lie.

use std::path::PathBuf;

use anyhow::Result;

use crate::{shell::root, tools};

/// The `helm` program.
pub fn helm() -> Result<PathBuf> {
    Ok(tools::conda("helm-4.2.0", &["kubernetes-helm=4.2.0"])?.join("bin/helm"))
}

/// The chart's folder.
pub fn chart() -> PathBuf {
    root().join("deploy/helm/kleak")
}
