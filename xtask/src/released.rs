//! The last release, taken from git. Installations upgrade from it, so the tests do too.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    image,
    shell::{Run, cargo, root, target},
    tools,
};

const COMMIT: &str = "fb97bb4";

/// What its binary calls itself, and the tag of the image that its chart runs.
pub const VERSION: &str = "0.1.0";

/// Its chart's folder.
pub fn chart() -> Result<PathBuf> {
    Ok(sources()?.join("deploy/helm/kleak"))
}

/// An archive of the image that its chart runs, with its `kleak` unoptimised.
pub fn image() -> Result<PathBuf> {
    let sources = sources()?;
    let folder = tools::cached(&format!("kleak-{COMMIT}-image"), |folder| {
        // It is built in our own target folder, where most of its dependencies already are. Under its own name it would
        // replace the binary that the tests run.
        let manifest = sources.join("kleak-agent/Cargo.toml");
        fs::write(
            &manifest,
            fs::read_to_string(&manifest)?.replace("name = \"kleak\"\n", "name = \"kleak-released\"\n"),
        )?;
        cargo()
            .args(["rustc", "--locked", "--package", "kleak-agent", "--bin", "kleak-released"])
            .arg("--target-dir")
            .arg(target())
            .args(["--", "-Ctarget-feature=+crt-static", "-Cstrip=symbols"])
            .current_dir(&sources)
            .env("CARGO_INCREMENTAL", "0")
            .run()?;
        let files = tempfile::tempdir()?;
        let programs = files.path().join("usr/local/bin");
        fs::create_dir_all(&programs)?;
        fs::create_dir_all(folder)?;
        fs::copy(target().join("debug/kleak-released"), programs.join("kleak"))?;
        let config = json!({"Env": ["PATH=/usr/local/bin"], "Entrypoint": ["kleak"]});
        image::pack(files.path(), &config, &format!("localhost/kleak:{VERSION}"), &folder.join("image.tar"))
    })?;
    Ok(folder.join("image.tar"))
}

fn sources() -> Result<PathBuf> {
    tools::cached(&format!("kleak-{COMMIT}-sources"), |folder| {
        fs::create_dir_all(folder)?;
        let archive = tempfile::NamedTempFile::new()?;
        Command::new("git")
            .args(["archive", COMMIT, "--output"])
            .arg(archive.path())
            .current_dir(root())
            .read()
            .context("it comes from git's history, which `git fetch --unshallow` adds to a shallow clone")?;
        Command::new("tar").args(["--extract", "--file"]).arg(archive.path()).current_dir(folder).run()
    })
}
