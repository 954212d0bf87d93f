//! The test suites under `xtask/suites`, on which `kleak check` is tried: their runners and their linters.

use std::{path::PathBuf, process::Command};

use anyhow::{Result, ensure};

use crate::{
    go, java,
    node::{self, eslint},
    python,
    shell::{Run, root},
};

/// The same tests, written for each runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suite {
    /// `go test`
    Go,
    /// `pytest`
    Python,
    /// `node --test`
    Node,
    /// `JUnit`, whose tests have just the words as their names
    Java,
}

impl Suite {
    /// Installs its runner, and gives the command that runs the tests with `word` in their names. It needs no network.
    pub fn command(self, word: &str) -> Result<Command> {
        let mut command;
        match self {
            Self::Go => {
                // The first build compiles the standard library, which would stretch a run to a minute.
                go_tool("go")?.args(["test", "-run", "^$"]).read()?;
                command = go_tool("go")?;
                command.args(["test", "-v", "-count=1", "-run", &format!("(?i){}", word.replace('_', ""))]);
            }
            Self::Python => {
                // The process takes its name from the file that is run. Under a long path, pip's `pytest` script
                // hands over to the interpreter, so only the interpreter has one name in every checkout.
                command = python_tool("python3")?;
                command.args(["-m", "pytest", "-p", "no:cacheprovider", "-k", word]);
            }
            Self::Node => {
                command = Command::new(node::interpreter("22")?);
                command.args(["--test", "--test-name-pattern", word]).current_dir(folder("node"));
            }
            Self::Java => {
                command = Command::new(java::launcher(java::OLDEST)?);
                command
                    .args(["-cp", &java::compile_once("xtask/suites/java")?, "OrdersTest", word])
                    .current_dir(folder("java"));
            }
        }
        Ok(command)
    }
}

/// Runs `gofmt`, `go vet`, Ruff, mypy and `ESLint`.
pub fn lint() -> Result<()> {
    let unformatted = go_tool("gofmt")?.args(["-l", "."]).read()?;
    ensure!(unformatted.is_empty(), "gofmt would change these under xtask/suites/go:\n{unformatted}");
    go_tool("go")?.arg("vet").run()?;
    python_tool("ruff")?.args(["check", "--quiet", "--no-cache"]).run()?;
    python_tool("ruff")?.args(["format", "--quiet", "--no-cache", "--diff"]).run()?;
    python_tool("mypy")?.args(["--strict", "--cache-dir=/dev/null", "."]).run()?;
    eslint(&folder("node"))
}

fn folder(language: &str) -> PathBuf {
    root().join("xtask/suites").join(language)
}

/// The suite is a module, since only then does it get its release's defaults, such as listeners that speak MPTCP.
fn go_tool(name: &str) -> Result<Command> {
    let mut command = go::tool(go::NEWEST, name)?;
    command.envs([("GO111MODULE", "on"), ("GOPROXY", "off")]);
    command.current_dir(folder("go"));
    Ok(command)
}

fn python_tool(name: &str) -> Result<Command> {
    let mut command = python::tool(name)?;
    command.current_dir(folder("python"));
    Ok(command)
}
