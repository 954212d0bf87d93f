//! `cargo xtask e2e`: the built image and the chart on a real cluster, with real leaks and a real Prometheus.

mod access;
mod agent;
mod database;
mod events;
mod goroutines;
mod healthy;
mod install;
mod leaks;
mod outage;
mod plan;
pub(crate) mod pods;
pub(crate) mod programs;
mod prometheus;
mod release;
mod shop;
mod stages;
mod timing;
mod upgrade;

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{architecture::Architecture, build, cluster, go, image, released};

/// Builds everything, and runs [`cases`] in a new cluster. `binary` is a static `kleak` to use as it is.
pub fn run(binary: Option<PathBuf>, only: &[String]) -> Result<()> {
    // A word that matches no case is refused before the builds.
    plan::choose(only)?;
    build::build_plugin()?;
    let programs = programs::install(go::Build::new("kubeexec", go::OLDEST))?;
    programs::add_servers(&programs)?;
    programs::lint()?;
    let binary = binary.map_or_else(build::statically_linked, Ok)?;
    let image = image::kleak(&[(Architecture::HOST, binary)], image::DEFAULT_TAG)?;
    released::image()?;
    let mut command =
        vec![std::env::current_exe()?.into(), "e2e-cases".into(), image.into(), programs.into()];
    command.extend(only.iter().map(Into::into));
    cluster::run(&command)
}

/// Runs inside the node.
pub fn cases(image: &Path, programs: &Path, only: &[String]) -> Result<()> {
    cluster::import(image)?;
    cluster::import(&released::image()?)?;
    pods::offer(programs)?;
    stages::run(plan::stages(), &plan::choose(only)?)
}
