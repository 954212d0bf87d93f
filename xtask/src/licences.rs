//! `cargo xtask licences`: the terms of everything that the static `kleak` holds, which must travel with it.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::shell::{Run, cargo, root};

/// How the names of a crate's licence files begin, in upper case.
const PREFIXES: [&str; 6] = ["LICENSE", "LICENCE", "UNLICENSE", "COPYING", "COPYRIGHT", "NOTICE"];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    repository: Option<String>,
    manifest_path: PathBuf,
    /// Absent for kleak's own crates.
    source: Option<String>,
}

/// Fills `folder` for a binary of this Rust target, built on Debian.
pub fn collect(triple: &str, folder: &Path) -> Result<()> {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).read()?;
    for (file, to) in [
        (root().join("LICENSE-APACHE"), "kleak/LICENSE-APACHE"),
        (root().join("LICENSE-MIT"), "kleak/LICENSE-MIT"),
        (Path::new(sysroot.trim_end()).join("share/doc/rust/COPYRIGHT-library.html"), "rust/COPYRIGHT.html"),
        ("/usr/share/doc/libc6/copyright".into(), "glibc/copyright"),
        ("/usr/share/common-licenses/LGPL-2.1".into(), "glibc/LGPL-2.1"),
    ] {
        copy(&file, &folder.join(to))?;
    }

    // Some crates name their licence and ship no text of it, so the index has every one.
    let mut index = BTreeSet::new();
    for (package, triple) in [("kleak-agent", triple), ("kleak-ebpf", "bpfel-unknown-none")] {
        for linked in linked_crates(package, triple)? {
            let name = format!("{}-{}", linked.name, linked.version);
            let licence = linked.license.with_context(|| format!("{name} names no licence"))?;
            copy_licence_files(&linked.manifest_path.with_file_name(""), &folder.join("crates").join(&name))?;
            index.insert(format!("{name}\t{licence}\t{}\n", linked.repository.unwrap_or_default()));
        }
    }
    Ok(fs::write(folder.join("crates.tsv"), index.into_iter().collect::<String>())?)
}

/// `cargo metadata` knows where crates lie, but only `cargo tree` leaves out those of other packages' features.
fn linked_crates(package: &str, triple: &str) -> Result<Vec<Package>> {
    let tree = cargo()
        .args(["tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none"])
        .args(["--package", package, "--target", triple])
        .read()?;
    let metadata =
        cargo().args(["metadata", "--locked", "--format-version=1", "--filter-platform", triple]).read()?;
    let mut packages = serde_json::from_str::<Metadata>(&metadata)?.packages;
    packages.retain(|it| {
        it.source.is_some() && tree.lines().any(|line| line == format!("{} v{}", it.name, it.version))
    });
    Ok(packages)
}

/// Also from subfolders, where a crate keeps the C code that it bundles.
fn copy_licence_files(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (name, to) = (entry.file_name().to_string_lossy().to_uppercase(), to.join(entry.file_name()));
        if entry.file_type()?.is_dir() {
            copy_licence_files(&entry.path(), &to)?;
        } else if PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            copy(&entry.path(), &to)?;
        }
    }
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.with_file_name(""))?;
    fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display())).map(drop)
}
