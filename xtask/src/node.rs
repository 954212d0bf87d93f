//! Node, npm and `ESLint`.

use std::{fs, path::Path, process::Command};

use anyhow::Result;

use crate::{shell::Run, tools};

/// Runs `ESLint` on the Node scripts in a folder.
pub fn eslint(scripts: &Path) -> Result<()> {
    let eslint = tools::cached("eslint-9.39.1", |folder| {
        npm(folder)?.arg("eslint@9.39.1").read()?;
        let config = r#"module.exports = [require("@eslint/js").configs.recommended];"#;
        Ok(fs::write(folder.join("eslint.config.cjs"), config)?)
    })?;
    install()?;
    Command::new(eslint.join("node_modules/.bin/eslint"))
        .args(["--global", "console,performance,process,setTimeout", ".", "--config"])
        .arg(eslint.join("eslint.config.cjs"))
        .current_dir(scripts)
        .run()
}

/// `npm install` into a folder. The packages' own install scripts do not run.
pub fn npm(folder: &Path) -> Result<Command> {
    install()?;
    let mut command = Command::new("npm");
    command.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]).arg(folder);
    Ok(command)
}

/// Installs `/usr/bin/node` and npm. Pods run the machine's /usr. Node's own Debian package brings npm, and conflicts with Debian's.
pub fn install() -> Result<()> {
    if Path::new("/usr/bin/npm").exists() { Ok(()) } else { tools::apt(&["nodejs", "npm"]) }
}
