//! The node's name, address and disk, and the commands that reach it from inside.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::cgroups;
use crate::shell::{Run, target};

/// The node's name.
pub const NODE: &str = "node-1";

/// The node's address, in its own network.
pub const NODE_IP: &str = "10.200.0.1";

/// The node's disk, which stays until the next start. The node sees `var/log` here as `/var/log`.
pub fn state() -> PathBuf {
    target().join("cluster")
}

/// Runs kubectl with these arguments, which are split at spaces. For use inside the node.
pub fn kubectl(arguments: &str) -> Result<String> {
    Command::new("kubectl").args(arguments.split_whitespace()).read()
}

/// The node's own cgroup v2 folder, above all of its pods. For use inside the node.
pub fn cgroup() -> Result<PathBuf> {
    let unified = cgroups::Hierarchy::all()?.into_iter().find(|it| it.controllers.is_empty());
    Ok(unified.context("no cgroup v2")?.mount)
}

/// Makes an image archive known to the node's runtime. For use inside the node.
pub fn import(archive: &Path) -> Result<()> {
    Command::new("ctr").args(["--namespace", "k8s.io", "images", "import"]).arg(archive).read().map(drop)
}
