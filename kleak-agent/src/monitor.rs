//! Joins the stages: one pass goes from a census to findings.

use std::path::PathBuf;

use crate::{cluster, findings};

/// What to watch, and how to judge it.
pub struct Settings {
    pub findings: findings::Settings,
    pub cluster: cluster::Settings,
    /// Report only on processes in this cgroup v2 directory and below.
    pub cgroup: Option<PathBuf>,
    pub container_links: PathBuf,
    pub goroutines: bool,
    /// There will be one census only.
    pub one_look: bool,
}
