//! Node, npm and `ESLint`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail};

use crate::{
    shell::{Run, root},
    tools,
};

/// All that kleak reads.
pub const RELEASES: [&str; 3] = ["20", "22", "24"];

const MACHINE_NODE: &str = "/usr/bin/node";

/// What the shop can require. Its Kubernetes client is that of the first incident, which dials from the package `request`.
const LIBRARIES: [&str; 3] = ["@kubernetes/client-node@0.12.0", "pg@8.23.1", "ws@8.23.4"];

/// The `node` of a release: the machine's own if it is of that release, and else conda-forge's. The latter has V8 and
/// libuv as libraries, so a machine with Node's own build tests both sorts.
pub fn interpreter(release: &str) -> Result<PathBuf> {
    let own = Command::new(MACHINE_NODE).arg("--version").read();
    if own.is_ok_and(|version| version.starts_with(&format!("v{release}."))) {
        return Ok(MACHINE_NODE.into());
    }
    let version = match release {
        "20" => "20.20.2",
        "22" => "22.22.3",
        "24" => "24.16.0",
        _ => bail!("no version of Node {release} is chosen in xtask/src/node.rs"),
    };
    Ok(tools::conda(&format!("node-{version}"), &[&format!("nodejs={version}")])?.join("bin/node"))
}

/// The folder of the programs whose stacks the tests read.
pub fn shop() -> PathBuf {
    root().join("xtask/node/shop")
}

/// The `node_modules` with these packages. Its name follows them, so that a change installs a new one.
pub fn modules(packages: &[&str]) -> Result<PathBuf> {
    let name = format!("npm-{}", packages.join("-").replace('/', "-"));
    Ok(tools::cached(&name, |folder| npm(folder)?.args(packages).read().map(drop))?.join("node_modules"))
}

/// The words that run the shop on a release, with these flags of V8.
pub fn shop_command(release: &str, flags: &[&str]) -> Result<Vec<String>> {
    let modules = format!("NODE_PATH={}", modules(&LIBRARIES)?.display());
    let [node, script] = [interpreter(release)?, shop().join("main.cjs")].map(|it| it.display().to_string());
    Ok([&["env", &modules, &node], flags, &[&script]].concat().into_iter().map(String::from).collect())
}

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

/// Installs `/usr/bin/node` and npm, since pods run the programs of the machine's /usr.
///
/// A machine with npm is left alone: Node's own package for Debian includes npm, and conflicts with Debian's.
pub fn install() -> Result<()> {
    if Path::new("/usr/bin/npm").exists() { Ok(()) } else { tools::apt(&["nodejs", "npm"]) }
}
