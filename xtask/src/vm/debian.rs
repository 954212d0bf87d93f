//! Debian packages for a VM: downloaded and unpacked under `target/`, never installed.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{
    apt::Apt,
    architecture::Architecture,
    shell::Run,
    tools::{self, cached},
};

/// A shell, `ss`, `setpriv`, `unshare`, `nsenter`, Python, and the libraries of the test binaries.
const USERLAND: [&str; 5] = ["busybox-static", "iproute2", "util-linux", "libgcc-s1", "python3.11-minimal"];

/// A root file system with the tools that the tests call.
pub fn userland(architecture: Architecture) -> Result<PathBuf> {
    // The name follows the packages, so that a change installs a new one.
    let folder = cached(&format!("vm-{}-{}", USERLAND.join("-"), architecture.debian()), |folder| {
        let apt = Apt::new(folder, architecture.debian())?;
        apt.download_with_dependencies(&USERLAND)?;
        let root = apt.unpack()?;
        // Under emulation, compiling its imports would slow the start of each Python.
        tools::apt(&["python3.11"])?;
        Command::new("/usr/bin/python3.11")
            .args(["-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", "-s"])
            .args([&root, Path::new("-p/"), &root.join("usr/lib/python3.11")])
            .run()?;
        Ok(fs::remove_dir_all(root.join("usr/share"))?)
    })?;
    Ok(folder.join("root"))
}

/// The kernel image that `metapackage` stands for today.
pub fn kernel(architecture: Architecture, metapackage: &str) -> Result<PathBuf> {
    let folder = cached(metapackage, |folder| {
        let apt = Apt::new(folder, architecture.debian())?;
        let relations = apt.command("apt-cache").args(["depends", metapackage]).read()?;
        let package = relations.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        let package =
            package.context("the package is not in apt's sources, which must be those of Debian 12")?;
        unpack_boot(apt, package, folder)
    })?;
    image_in(&folder)
}

/// The newest image in Debian 13's backports whose release starts with `release`.
pub fn backport(architecture: Architecture, release: &str) -> Result<PathBuf> {
    let flavour = format!("-cloud-{}", architecture.debian());
    let folder = cached(&format!("linux-{release}x{flavour}"), |folder| {
        let apt = Apt::of_suite(folder, architecture.debian(), "trixie-backports")?;
        let names = apt.command("apt-cache").args(["pkgnames", "linux-"]).read()?;
        // From 6.19 on, the image has a package of its own.
        let newest = |prefix: &str| {
            let prefix = format!("{prefix}{release}");
            let numbers =
                |name: &&str| name.split(['-', '.', '+']).flat_map(str::parse).collect::<Vec<u32>>();
            names
                .lines()
                .filter(|name| name.starts_with(&prefix) && name.ends_with(&flavour))
                .max_by_key(numbers)
        };
        let package = newest("linux-binary-").or_else(|| newest("linux-image-"));
        unpack_boot(apt, package.context("trixie-backports has no such kernel")?, folder)
    })?;
    image_in(&folder)
}

/// Downloads a kernel's package, and keeps only `boot/`, since the guest loads no modules.
fn unpack_boot(apt: Apt, package: &str, folder: &Path) -> Result<()> {
    apt.download(&[package])?;
    let root = apt.unpack()?;
    // An image that has a package of its own lies where its modules would.
    match package.strip_prefix("linux-binary-") {
        Some(release) => {
            fs::create_dir(folder.join("boot"))?;
            let image = root.join("usr/lib/modules").join(release).join("vmlinuz");
            fs::rename(image, folder.join(format!("boot/vmlinuz-{release}")))?;
        }
        None => fs::rename(root.join("boot"), folder.join("boot"))?,
    }
    Ok(fs::remove_dir_all(root)?)
}

fn image_in(folder: &Path) -> Result<PathBuf> {
    let mut files = fs::read_dir(folder.join("boot"))?.flatten();
    Ok(files
        .find(|file| file.file_name().to_string_lossy().starts_with("vmlinuz-"))
        .context("no kernel image")?
        .path())
}
