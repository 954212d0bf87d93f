//! `cargo xtask image`: the container image, made without a container engine.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    build,
    shell::{Run, target},
};

/// What the chart runs unless it is told otherwise.
pub const DEFAULT_TAG: &str = concat!("localhost/kleak:", env!("CARGO_PKG_VERSION"));

/// Builds the image, and says how to push it.
pub fn run(tag: &str) -> Result<()> {
    let name = tag.rsplit('/').next().unwrap_or(tag);
    ensure!(
        name.split_once(':').is_some_and(|(name, version)| !name.is_empty() && !version.is_empty()),
        "write the image's name as REGISTRY/NAME:VERSION, not {tag:?}"
    );
    let archive = kleak(&build::release()?, tag)?;
    let (size, archive) = (archive.metadata()?.len() as f64 / 1e6, archive.display());
    println!("{tag} is in {archive} ({size:.1} MB). Any one of these delivers it:");
    println!("  skopeo copy docker-archive:{archive} docker://REGISTRY/{name}");
    println!("  docker load --input {archive}    # then tag and push");
    println!("  kind load image-archive {archive}");
    Ok(())
}

/// An archive of the image that deploy/Dockerfile describes: the static binary and nothing else.
pub fn kleak(binary: &Path, tag: &str) -> Result<PathBuf> {
    let files = tempfile::tempdir()?;
    let folder = files.path().join("usr/local/bin");
    fs::create_dir_all(&folder)?;
    fs::copy(binary, folder.join("kleak")).with_context(|| format!("cannot read {}", binary.display()))?;
    let config = json!({"Env": ["PATH=/usr/local/bin"], "Entrypoint": ["kleak"], "Cmd": ["agent"]});
    let archive = target().join("kleak-image.tar");
    pack(files.path(), &config, tag, &archive)?;
    Ok(archive)
}

/// Writes an image of one layer, in the format of `docker save`. The same files give the same bytes.
pub fn pack(files: &Path, config: &Value, tag: &str, archive: &Path) -> Result<()> {
    let parts = tempfile::tempdir()?;
    let layer = parts.path().join("layer.tar");
    tar(files, &layer)?;
    let sum = Command::new("sha256sum").arg(&layer).read()?;
    let digest = format!("sha256:{}", sum.split(' ').next().unwrap_or_default());
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let image = json!({
        "architecture": architecture,
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [digest]},
    });
    fs::write(parts.path().join("config.json"), image.to_string())?;
    let manifest = json!([{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]);
    fs::write(parts.path().join("manifest.json"), manifest.to_string())?;
    tar(parts.path(), archive)
}

fn tar(folder: &Path, archive: &Path) -> Result<()> {
    let mut names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.sort();
    Command::new("tar")
        .args(["--create", "--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner"])
        .args(["--mode=u=rwX,go=rX", "--file"])
        .arg(archive)
        .arg("--directory")
        .arg(folder)
        .args(names)
        .run()
}
