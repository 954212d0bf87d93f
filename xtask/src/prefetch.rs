//! `cargo xtask prefetch`: installs what the checks of CI need, side by side.
//!
//! Each task installs what it lacks anyway. This only lets the downloads overlap with each other and with a build.

use anyhow::Result;

use crate::{
    architecture::Architecture,
    cluster, e2e,
    go::{self, Build},
    java, lint, node, python,
    shell::side_by_side,
    test,
    vm::{self, Kernel},
};

/// Waits for every install, and fails if one does.
pub fn run() -> Result<()> {
    let host = Architecture::HOST;
    side_by_side(&[
        &test::install,
        &|| vm::install(host, &[&[Kernel::oldest(host)], &Kernel::NEWER[..]].concat()).map(drop),
        &|| cluster::install().map(drop),
        &|| e2e::programs::add_servers(&e2e::programs::install(Build::new("kubeexec", go::OLDEST))?),
        &lint::install,
        &other_releases,
    ])
}

/// The releases of Go, Python, Java and Node that `cargo xtask compat` tries.
fn other_releases() -> Result<()> {
    for release in go::RELEASES {
        Build::new("parked", release).path()?;
    }
    for release in python::RELEASES {
        python::interpreter(release)?;
    }
    for release in python::WITH_LIBRARIES {
        python::with_libraries(release)?;
    }
    python::with_servers()?;
    for release in java::RELEASES {
        java::launcher(release)?;
    }
    java::shop()?;
    node::RELEASES.iter().try_for_each(|release| node::shop_command(release, &[]).map(drop))
}
