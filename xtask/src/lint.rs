//! `cargo xtask lint`: the checks beyond rustfmt and clippy.

use std::process::Command;

use anyhow::Result;

use crate::{
    field, go, python,
    shell::{Run, root},
    suites, tools,
};

/// Checks the dependencies' licences, bans and sources, the shell scripts, the programs that tests run, and the corpus.
pub fn run() -> Result<()> {
    let deny = tools::conda("cargo-deny-0.19.0", &["cargo-deny=0.19.0"])?.join("bin/cargo-deny");
    Command::new(deny)
        .args(["--locked", "--workspace", "check", "licenses", "bans", "sources"])
        .current_dir(root())
        .run()?;
    tools::apt(&["shellcheck"])?;
    Command::new("shellcheck").args([".ci/run", "xtask/src/vm/init.sh"]).current_dir(root()).run()?;
    go::lint()?;
    python::lint(&python::shop())?;
    suites::lint()?;
    field::lint()
}
