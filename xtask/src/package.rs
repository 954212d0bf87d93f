//! `cargo xtask package`: makes the crates' archives, and shows that they alone give a `kleak` that scans.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};

use crate::{
    lab::Lab,
    shell::{Run, as_root, cargo, root, target},
    version::VERSION,
    workload::Step,
};

const CRATES: [&str; 3] = ["kleak-common", "kleak-core", "kleak-agent"];

/// Builds from the archives outside the checkout, with stable Rust and none of our tools.
pub fn run() -> Result<()> {
    cargo()
        .args(["package", "--locked", "--allow-dirty", "--no-verify"])
        .args(CRATES.map(|name| format!("--package={name}")))
        .run()?;
    let folder = tempfile::tempdir()?;
    for name in CRATES {
        let archive = target().join(format!("package/{name}-{VERSION}.crate"));
        // Cargo would take files with the archive's fixed date for older than its last build.
        Command::new("tar").args(["--touch", "-xzf"]).arg(archive).current_dir(&folder).run()?;
    }
    share_dependencies(folder.path())?;
    let patch = |name: &str| {
        let path = serde_json::json!(folder.path().join(format!("{name}-{VERSION}")));
        format!("--config=patch.crates-io.{name}.path={path}")
    };
    cargo()
        .current_dir(folder.path().join(format!("kleak-agent-{VERSION}")))
        .args(["build", &patch("kleak-common"), &patch("kleak-core")])
        .arg("--target-dir")
        .arg(target().join("unpacked"))
        .run()?;
    as_root(crate::build::xtask()?).arg("try-binary").arg(target().join("unpacked/debug/kleak")).run()
}

/// Lets a build under `folder` reuse the checkout's compiled dependencies, so that only kleak's own crates are compiled.
/// That takes the same folder for intermediate files and the same profile, which the archives do not carry.
fn share_dependencies(folder: &Path) -> Result<()> {
    let workspace: toml::Table = fs::read_to_string(root().join("Cargo.toml"))?.parse()?;
    let profile = &workspace["profile"]["dev"];
    let config = serde_json::json!({"build": {"build-dir": target()}, "profile": {"dev": profile}});
    fs::create_dir(folder.join(".cargo"))?;
    Ok(fs::write(folder.join(".cargo/config.toml"), toml::to_string(&config)?)?)
}

/// Has `kleak` scan a pod with known sockets.
pub fn try_binary(kleak: std::path::PathBuf) -> Result<()> {
    let lab = Lab::with(kleak)?;
    let mut app = lab.pod("shop/cart")?.puppet("app")?;
    app.take(&Step::Connect { set: "all".into(), to: "127.0.0.1:1".parse()?, count: 3, wait: true })?;
    let scan = lab.json(&["scan"])?;
    ensure!(
        scan["groups"][0]["pod"] == "cart" && scan["groups"][0]["sockets"]["dead"] == 3,
        "a wrong scan: {scan}"
    );
    println!("{} scans correctly", lab.binary().display());
    Ok(())
}
