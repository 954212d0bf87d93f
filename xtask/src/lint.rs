//! `cargo xtask lint`: the checks beyond rustfmt and clippy.

use std::{path::PathBuf, process::Command};

use anyhow::Result;

use crate::{
    field, go, java, node, python,
    shell::{Run, root},
    suites, tools,
};

/// Checks the dependencies' licences, bans and sources, the shell scripts, the workflows, the programs that tests run,
/// and the corpus.
pub fn run() -> Result<()> {
    install()?;
    Command::new(cargo_deny()?)
        .args(["--locked", "--workspace", "check", "licenses", "bans", "sources"])
        .current_dir(root())
        .run()?;
    Command::new("shellcheck").args([".ci/run", "xtask/src/vm/init.sh"]).current_dir(root()).run()?;
    // It also runs ShellCheck on the scripts inside the workflow.
    Command::new(actionlint()?).arg(".github/workflows/release.yml").current_dir(root()).run()?;
    go::lint()?;
    python::lint(&python::shop())?;
    java::shop()?;
    node::eslint(&node::shop())?;
    suites::lint()?;
    field::lint()
}

/// Installs the linters that the whole checkout shares.
pub fn install() -> Result<()> {
    tools::apt(&["shellcheck"])?;
    python::tool("mypy")?;
    cargo_deny()?;
    actionlint().map(drop)
}

fn cargo_deny() -> Result<PathBuf> {
    Ok(tools::conda("cargo-deny-0.19.0", &["cargo-deny=0.19.0"])?.join("bin/cargo-deny"))
}

fn actionlint() -> Result<PathBuf> {
    Ok(tools::conda("actionlint-1.7.12", &["actionlint=1.7.12"])?.join("bin/actionlint"))
}
