//! The real client libraries that the workloads run on, and the linters of the workloads' scripts.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{
    go,
    shell::{Run, root, target},
    tools,
};

/// Fills a folder that the pods mount, with `clients/`, the workloads and `prometheus`.
pub fn install() -> Result<PathBuf> {
    // Pods run the machine's /usr. Node's own Debian package brings npm, and conflicts with Debian's.
    if !Path::new("/usr/bin/npm").exists() {
        tools::apt(&["nodejs", "npm"])?;
    }
    tools::apt(&["python3-pip"])?;
    let clients = tools::cached("kubernetes-clients-1", |folder| {
        let releases = ["0.12.0", "1.4.0"].map(|it| format!("client-{it}@npm:@kubernetes/client-node@{it}"));
        npm(folder).args(releases).read()?;
        pip(&folder.join("python")).arg("kubernetes==34.1.0").read().map(drop)
    })?;

    // Debian builds its Prometheus without the discovery of pods.
    let prometheus = tools::conda("prometheus-2.34.0", &["prometheus=2.34.0"])?.join("bin/prometheus");

    let programs = target().join("e2e-programs");
    fs::create_dir_all(&programs)?;
    let scripts = ["informer.cjs", "exec_loop.py"].map(|name| root().join("xtask/e2e").join(name));
    Command::new("cp")
        .args(scripts)
        .arg(go::Build::new("kubeexec", go::OLDEST).path()?)
        .arg(&programs)
        .run()?;
    Command::new("ln").arg("-sfn").arg(clients).arg(programs.join("clients")).run()?;
    Command::new("ln").arg("-sf").arg(prometheus).arg(&programs).run()?;
    Ok(programs)
}

/// Runs `ESLint`, Ruff and mypy.
pub fn lint() -> Result<()> {
    let linters = tools::cached("script-linters-2", |folder| {
        npm(folder).arg("eslint@9.39.1").read()?;
        let config = r#"module.exports = [require("@eslint/js").configs.recommended];"#;
        fs::write(folder.join("eslint.config.cjs"), config)?;
        pip(folder).args(["ruff==0.17.8", "mypy==1.18.2"]).read().map(drop)
    })?;
    let linter = |path: &str| {
        let mut command = Command::new(linters.join(path));
        command.current_dir(root().join("xtask/e2e"));
        command
    };
    linter("node_modules/.bin/eslint")
        .args(["--global", "console,process,setTimeout", "informer.cjs", "--config"])
        .arg(linters.join("eslint.config.cjs"))
        .run()?;
    linter("bin/ruff").args(["check", "--quiet", "--no-cache"]).run()?;
    linter("bin/ruff").args(["format", "--quiet", "--no-cache", "--diff"]).run()?;
    linter("bin/mypy")
        .args(["--strict", "--ignore-missing-imports", "--cache-dir=/dev/null", "."])
        .env("PYTHONPATH", &linters)
        .run()
}

fn npm(folder: &Path) -> Command {
    let mut command = Command::new("npm");
    command.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]).arg(folder);
    command
}

fn pip(folder: &Path) -> Command {
    let mut command = Command::new("/usr/bin/python3");
    command.args(["-m", "pip", "install", "--quiet", "--target"]).arg(folder);
    command
}
