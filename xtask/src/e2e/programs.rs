//! The real client libraries that the workloads run on, and the linters of the workloads' scripts.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{
    go,
    node::{self, eslint, npm},
    python,
    shell::{Run, root, target},
    tools,
};

/// Fills a folder that the pods mount, with `clients/` and the workloads, one of which is this build of `kubeexec`.
pub fn install(kubeexec: go::Build) -> Result<PathBuf> {
    let clients = tools::cached("kubernetes-clients-1", |folder| {
        let releases = ["0.12.0", "1.4.0"].map(|it| format!("client-{it}@npm:@kubernetes/client-node@{it}"));
        npm(folder)?.args(releases).read()?;
        pip(&folder.join("python"))?.arg("kubernetes==34.1.0").read().map(drop)
    })?;
    node::install()?;

    let programs = target().join("e2e-programs");
    fs::create_dir_all(&programs)?;
    Command::new("cp").arg("-r").args([root().join("xtask/e2e/."), kubeexec.path()?]).arg(&programs).run()?;
    Command::new("ln").arg("-sfn").arg(clients).arg(programs.join("clients")).run()?;
    Ok(programs)
}

/// Adds `prometheus` to that folder, `postgresql`, which also has a Python with a driver, and `watches`.
pub fn add_servers(programs: &Path) -> Result<()> {
    go::with_client_go()?
        .args(["build", "-ldflags=-s -w", "-o"])
        .arg(programs.join("watches"))
        .arg("watches")
        .read()?;
    let postgresql = tools::conda("postgresql-16-pg8000", &["postgresql=16", "pg8000=1.31", "python=3.12"])?;
    Command::new("ln").arg("-sfn").arg(postgresql).arg(programs.join("postgresql")).run()?;
    Command::new("ln").arg("-sf").arg(tools::prometheus("prometheus")?).arg(programs).run()
}

/// Runs `ESLint`, Ruff and mypy.
pub fn lint() -> Result<()> {
    let scripts = root().join("xtask/e2e");
    eslint(&scripts)?;
    python::lint(&scripts)
}

fn pip(folder: &Path) -> Result<Command> {
    tools::apt(&["python3-pip"])?;
    let mut command = Command::new("/usr/bin/python3");
    command.args(["-m", "pip", "install", "--quiet", "--target"]).arg(folder);
    Ok(command)
}
