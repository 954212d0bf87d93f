//! `cargo xtask package`: makes the crates' archives, and shows that they alone give a `kleak` that scans.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::{
    lab::Lab,
    shell::{Run, as_root, cargo, target},
    workload::Step,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Builds from the archives outside the checkout, with stable Rust and none of our tools.
pub fn run() -> Result<()> {
    cargo()
        .args([
            "package",
            "--locked",
            "--allow-dirty",
            "--no-verify",
            "-p",
            "kleak-common",
            "-p",
            "kleak-agent",
        ])
        .run()?;
    let folder = tempfile::tempdir()?;
    for name in ["kleak-common", "kleak-agent"] {
        let archive = target().join(format!("package/{name}-{VERSION}.crate"));
        Command::new("tar").arg("-xzf").arg(archive).current_dir(&folder).run()?;
    }
    let common = folder.path().join(format!("kleak-common-{VERSION}"));
    cargo()
        .current_dir(folder.path().join(format!("kleak-agent-{VERSION}")))
        .args(["build", "--config", "profile.dev.debug=false", "--config"])
        .arg(format!("patch.crates-io.kleak-common.path={}", serde_json::to_string(&common)?))
        .arg("--target-dir")
        .arg(target().join("unpacked"))
        .run()?;
    as_root(crate::build::xtask()?).arg("try-binary").arg(target().join("unpacked/debug/kleak")).run()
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
