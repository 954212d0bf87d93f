//! Debian packages for a VM: downloaded and unpacked under `target/`, never installed.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::Architecture;
use crate::{shell::Run, tools::cached};

/// A shell, `ss`, `setpriv`, `unshare`, `nsenter`, and the libraries of the test binaries.
const USERLAND: [&str; 4] = ["busybox-static", "iproute2", "util-linux", "libgcc-s1"];

/// A root file system with the tools that the tests call.
pub fn userland(architecture: Architecture) -> Result<PathBuf> {
    let folder = cached(&format!("vm-userland-{}", architecture.debian()), |folder| {
        let apt = Apt::new(folder, architecture)?;
        apt.command("apt-get")
            .args(["install", "-qq", "--download-only", "--no-install-recommends"])
            .args(USERLAND)
            .read()?;
        let root = apt.unpack()?;
        Ok(fs::remove_dir_all(root.join("usr/share"))?)
    })?;
    Ok(folder.join("root"))
}

/// The kernel image that `metapackage` stands for today.
pub fn kernel(architecture: Architecture, metapackage: &str) -> Result<PathBuf> {
    let folder = cached(metapackage, |folder| {
        let apt = Apt::new(folder, architecture)?;
        let relations = apt.command("apt-cache").args(["depends", metapackage]).read()?;
        let package = relations.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        let package =
            package.context("the package is not in apt's sources, which must be those of Debian 12")?;
        apt.command("apt-get").args(["download", "-qq", package]).current_dir(apt.archives()).read()?;
        // The modules are not needed.
        fs::rename(apt.unpack()?.join("boot"), folder.join("boot"))?;
        Ok(fs::remove_dir_all(folder.join("root"))?)
    })?;
    let mut files = fs::read_dir(folder.join("boot"))?.flatten();
    Ok(files
        .find(|file| file.file_name().to_string_lossy().starts_with("vmlinuz-"))
        .context("no kernel image")?
        .path())
}

/// apt with the machine's sources and a state of its own, in which nothing is installed.
struct Apt<'a> {
    folder: &'a Path,
    architecture: Architecture,
}

impl<'a> Apt<'a> {
    fn new(folder: &'a Path, architecture: Architecture) -> Result<Self> {
        let apt = Self { folder, architecture };
        fs::create_dir_all(folder.join("apt/lists/partial"))?;
        fs::create_dir_all(apt.archives().join("partial"))?;
        fs::write(folder.join("apt/status"), "")?;
        apt.command("apt-get").args(["update", "-qq"]).read()?;
        Ok(apt)
    }

    fn archives(&self) -> PathBuf {
        self.folder.join("apt/archives")
    }

    fn command(&self, program: &str) -> Command {
        let (state, architecture) =
            (self.folder.join("apt").display().to_string(), self.architecture.debian());
        let mut command = Command::new(program);
        command.env("LC_ALL", "C").args([
            format!("-oDir::State={state}"),
            format!("-oDir::State::status={state}/status"),
            format!("-oDir::Cache={state}"),
            format!("-oAPT::Architecture={architecture}"),
            format!("-oAPT::Architectures={architecture}"),
            "-oDebug::NoLocking=true".into(),
        ]);
        command
    }

    /// Unpacks every downloaded package into one folder, and drops apt's state.
    fn unpack(self) -> Result<PathBuf> {
        let root = self.folder.join("root");
        for file in fs::read_dir(self.archives())?.flatten().map(|file| file.path()) {
            if file.extension().is_some_and(|extension| extension == "deb") {
                Command::new("dpkg-deb").arg("--extract").args([&file, &root]).run()?;
            }
        }
        fs::remove_dir_all(self.folder.join("apt"))?;
        Ok(root)
    }
}
