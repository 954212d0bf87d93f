//! Builds the `kleak` binary.
//!
//! Every task that only runs or tests kleak uses the development build, whose dependencies are those of xtask and of
//! the tests. Cargo reuses them only while their features and flags stay the same, so nothing here or in another task
//! passes `--package`, `--target` or `RUSTFLAGS` to a development build for this machine.

use std::{
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    architecture::Architecture,
    rust::Rust,
    shell::{Run, as_root, cargo, root, target},
    tools,
};

const PLUGIN: &str = "kubectl-kleak";
const STATIC: &str = "-Ctarget-feature=+crt-static";

/// The `kleak` that tasks and tests run: the one that `LAB_KLEAK` names, or else a fresh development build.
pub fn under_test() -> Result<PathBuf> {
    static BUILT: Mutex<bool> = Mutex::new(false);
    if let Some(path) = given() {
        return Ok(path);
    }
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    if !*built {
        cargo().args(["build", "--locked", "--bin", "kleak", "--bin", PLUGIN]).run()?;
        *built = true;
    }
    Ok(target().join("debug/kleak"))
}

/// The development build of the kubectl plugin. [`under_test`] builds it too.
pub fn plugin() -> PathBuf {
    target().join("debug").join(PLUGIN)
}

/// Brings [`plugin`] up to date.
pub fn build_plugin() -> Result<()> {
    cargo().args(["build", "--locked", "--bin", PLUGIN]).run()
}

/// The development build, linked statically so that it runs in an image that has no C library.
///
/// Only the last step needs the static flag, so this links `main.rs` again with the library that Cargo has built.
/// `RUSTFLAGS` would compile every dependency again, and `cargo rustc` would replace the binary that tests run.
pub fn statically_linked() -> Result<PathBuf> {
    cargo().args(["build", "--locked", "--lib"]).run()?;
    let built = target().join("debug");
    let binary = built.join("kleak-static");
    Command::new("rustc")
        .args(["kleak-agent/src/main.rs", "--edition=2024", STATIC, "-Cstrip=symbols"])
        .arg(format!("--extern=kleak_agent={}", built.join("libkleak_agent.rlib").display()))
        .arg(format!("-Ldependency={}", built.join("deps").display()))
        .arg("-o")
        .arg(&binary)
        .current_dir(root())
        .run()?;
    Ok(binary)
}

/// The optimised, statically linked `kleak`, which users get and the benchmarks measure. The plugin lies beside it.
pub fn release(architecture: Architecture) -> Result<PathBuf> {
    let mut build = if architecture == Architecture::HOST {
        // Naming the target keeps the static flag away from build scripts and procedural macros.
        let mut build = cargo();
        build.args(["build", "--target", &architecture.triple()]);
        build
    } else {
        cross(architecture, "build")?
    };
    build.args(["--release", "--package", "kleak-agent", "--package", PLUGIN]).env("RUSTFLAGS", STATIC);
    executables(&mut build, ["kleak"]).map(|[kleak]| kleak)
}

/// The [`release`] for each of these processors, in their order. One that is named twice is built once.
pub fn releases(architectures: &[Architecture]) -> Result<Vec<(Architecture, PathBuf)>> {
    let mut binaries: Vec<(Architecture, PathBuf)> = Vec::new();
    for &architecture in architectures {
        if binaries.iter().all(|(built, _)| *built != architecture) {
            binaries.push((architecture, release(architecture)?));
        }
    }
    Ok(binaries)
}

/// The `kleak` whose cost is measured: the one that `LAB_KLEAK` names, or else this machine's [`release`].
pub fn measured() -> Result<PathBuf> {
    given().map_or_else(|| release(Architecture::HOST), Ok)
}

fn given() -> Option<PathBuf> {
    std::env::var_os("LAB_KLEAK").map(PathBuf::from)
}

/// Returns `kleak` if we are root. Otherwise it starts this task again through sudo, with `kleak` already built.
pub fn become_root(kleak: PathBuf) -> Result<PathBuf> {
    if rustix::process::geteuid().is_root() {
        return Ok(kleak);
    }
    let error = as_root(xtask()?).args(std::env::args_os().skip(1)).env("LAB_KLEAK", kleak).exec();
    Err(error).context("this task needs root, and sudo cannot be started")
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

/// Cargo for another processor. It builds the standard library too, so it needs nothing from rustup but `rust-src`.
pub fn cross(architecture: Architecture, subcommand: &str) -> Result<Command> {
    let processor = architecture.processor();
    let compiler = format!("gcc-{}-linux-gnu", processor.replace('_', "-"));
    tools::apt(&[&compiler, &format!("libc6-dev-{}-cross", architecture.debian())])?;
    let mut command = Rust::set_up()?.cargo();
    command.args([subcommand, "-Zbuild-std=std,panic_abort", "--target", &architecture.triple()]);
    command.arg("--target-dir").arg(target().join("cross"));
    let linker = format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_LINKER", processor.to_uppercase());
    command.env(linker, format!("{processor}-linux-gnu-gcc"));
    Ok(command)
}

/// Runs a Cargo build, and returns where it put the targets with these names.
pub fn executables<const N: usize>(cargo: &mut Command, names: [&str; N]) -> Result<[PathBuf; N]> {
    let messages = cargo
        .args(["--locked", "--message-format", "json-render-diagnostics"])
        .stderr(Stdio::inherit())
        .read()?;
    let messages: Vec<Value> = messages.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let find = |name| {
        messages
            .iter()
            .find_map(|message| message["executable"].as_str().filter(|_| message["target"]["name"] == name))
    };
    let paths: Option<Vec<_>> = names.into_iter().map(|name| find(name).map(PathBuf::from)).collect();
    paths
        .and_then(|paths| paths.try_into().ok())
        .with_context(|| format!("cargo did not build all of {names:?}"))
}
