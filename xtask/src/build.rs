//! Builds the `kleak` binary.

use std::{
    os::unix::process::CommandExt,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};

use crate::shell::{Run, as_root, cargo, target};

/// The optimised, statically linked `kleak`: what the image ships and the benchmarks measure.
pub fn release() -> Result<PathBuf> {
    // Naming the target keeps the static flag away from build scripts and procedural macros.
    let triple = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    cargo()
        .args(["build", "--locked", "--release", "--package", "kleak-agent", "--target", &triple])
        .env("RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .run()?;
    Ok(target().join(triple).join("release/kleak"))
}

/// The `kleak` that `LAB_KLEAK` names, or else [`release`].
pub fn given_or_release() -> Result<PathBuf> {
    std::env::var_os("LAB_KLEAK").map_or_else(release, |path| Ok(path.into()))
}

/// For a task that uses the lab: builds the release binary as the user, then starts the task again as root if need be.
pub fn release_then_become_root() -> Result<PathBuf> {
    let kleak = given_or_release()?;
    if rustix::process::geteuid().is_root() {
        return Ok(kleak);
    }
    let error = as_root(xtask()?).args(std::env::args_os().skip(1)).env("LAB_KLEAK", kleak).exec();
    Err(error).context("this task needs root, and sudo cannot be started")
}

/// The `kleak` that tests run: the one that `LAB_KLEAK` names, or else a fresh development build.
pub fn under_test() -> Result<PathBuf> {
    static BUILT: Mutex<bool> = Mutex::new(false);
    if let Some(path) = std::env::var_os("LAB_KLEAK") {
        return Ok(path.into());
    }
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    if !*built {
        cargo().args(["build", "--quiet", "--bin", "kleak"]).run()?;
        *built = true;
    }
    Ok(target().join("debug/kleak"))
}

/// The `xtask` binary, which is also the lab's workloads. Cargo puts it one folder above the test binaries.
pub fn xtask() -> Result<PathBuf> {
    let mut path = std::env::current_exe()?;
    path.pop();
    if path.ends_with("deps") {
        path.pop();
    }
    Ok(path.join("xtask"))
}
