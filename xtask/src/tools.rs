//! Installs the programs that a task lacks, and says so.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};

use crate::shell::{Run, as_root, target};

/// A folder under `target/tools` that `install` fills once. An interrupted install starts again.
pub fn cached(name: &str, install: impl FnOnce(&PathBuf) -> Result<()>) -> Result<PathBuf> {
    let _turn = turn(name)?;
    let folder = target().join("tools").canonicalize()?.join(name);
    let done = folder.join(".installed");
    if !done.exists() {
        eprintln!("installing {name} into {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        install(&folder).with_context(|| format!("cannot install {name}"))?;
        fs::write(done, "")?;
    }
    Ok(folder)
}

/// Takes the lock called `name`, which all threads and tasks share. It is released when the file is dropped.
pub fn turn(name: &str) -> Result<fs::File> {
    let tools = target().join("tools");
    fs::create_dir_all(&tools)?;
    let lock = fs::File::create(tools.join(format!("{name}.lock")))?;
    lock.lock()?;
    Ok(lock)
}

/// A conda-forge environment with these packages, such as `go-nocgo=1.26`.
pub fn conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    cached(name, |folder| {
        // All environments share one cache of packages.
        let _turn = turn("conda")?;
        Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
            .arg(folder)
            .args(packages)
            .run()
            .context("it comes from conda-forge, through micromamba (https://mamba.readthedocs.io)")
    })
}

/// Installs those of these Debian packages that are missing.
pub fn apt(packages: &[&str]) -> Result<()> {
    let installed = |package: &str| {
        let status =
            Command::new("dpkg-query").args(["--show", "--showformat=${db:Status-Status}", package]).read();
        status.is_ok_and(|status| status == "installed")
    };
    let missing: Vec<_> = packages.iter().copied().filter(|package| !installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("installing Debian packages: {missing:?}");
    apt_update().with_context(|| format!("this task needs Debian's {missing:?}"))?;
    apt_get(&[&["install", "--no-install-recommends"][..], &missing].concat())
}

/// `prometheus` or `promtool`, from Debian's package. Installing that would start a server.
pub fn prometheus(program: &str) -> Result<PathBuf> {
    let folder = cached("debian-prometheus", |folder| {
        fs::create_dir_all(folder)?;
        apt_update()?;
        let unpack = "apt-get download -qq prometheus && dpkg-deb --extract prometheus_*.deb . && rm ./*.deb";
        Command::new("sh").args(["-c", unpack]).current_dir(folder).read().map(drop)
    })?;
    Ok(folder.join("usr/bin").join(program))
}

/// Refreshes apt's package lists, unless this process has done so.
pub fn apt_update() -> Result<()> {
    static UPDATED: Mutex<bool> = Mutex::new(false);
    let mut updated = UPDATED.lock().unwrap_or_else(PoisonError::into_inner);
    if !*updated {
        apt_get(&["update"])?;
        *updated = true;
    }
    Ok(())
}

/// Tests and tasks run side by side and apt fails if it finds its lock taken, so they take turns. An install also
/// waits for others, such as a new machine's first upgrade.
fn apt_get(arguments: &[&str]) -> Result<()> {
    let _turn = turn("apt")?;
    as_root("env")
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-oDPkg::Lock::Timeout=300"])
        .args(arguments)
        .read()
        .map(drop)
}
