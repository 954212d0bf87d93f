//! The pinned Rust toolchain, for builds that compile the standard library too.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{
    shell::{Run, cargo, root, target},
    tools::conda,
};

/// The bytes of the eBPF object depend on the compiler, so its release is pinned.
pub const RUST: &str = "1.95.0";

/// The pinned compiler, with the source of its standard library.
pub struct Rust {
    pub sysroot: PathBuf,
    pub library: PathBuf,
}

impl Rust {
    /// Installs what is missing.
    pub fn set_up() -> Result<Self> {
        let rustup = |arguments: &[&str]| {
            eprintln!("installing with rustup: {}", arguments.join(" "));
            Command::new("rustup").args(arguments).read()
        };
        let mut rustc = Command::new("rustc");
        if Command::new("rustc").arg("--version").read()?.split(' ').nth(1) != Some(RUST) {
            rustup(&["toolchain", "install", RUST, "--profile", "minimal", "--component", "clippy,rust-src"])
                .with_context(|| format!("the kernel programs are built with Rust {RUST}"))?;
            rustc = Command::new("rustup");
            rustc.args(["run", RUST, "rustc"]);
        }
        let sysroot = PathBuf::from(rustc.args(["--print", "sysroot"]).read()?.trim_end());

        let library = |prefix: &Path| prefix.join("lib/rustlib/src/rust/library");
        let from_conda = format!("rust-src-{RUST}");
        // rust-src comes from rustup if possible. If conda-forge's is there, rustup has failed before, and is not asked.
        let prefix = if library(&sysroot).exists()
            || !target().join("tools").join(&from_conda).exists()
                && rustup(&["component", "add", "rust-src"]).is_ok()
        {
            sysroot.clone()
        } else {
            conda(&from_conda, &["--no-deps", &format!("rust-src={RUST}")])
                .context("rustup cannot add rust-src")?
        };
        Ok(Self { library: library(&prefix), sysroot })
    }

    /// Its Cargo, allowed to use `-Zbuild-std`.
    pub fn cargo(&self) -> Command {
        let base = cargo();
        let mut command = Command::new(self.sysroot.join("bin/cargo"));
        for (name, _) in base.get_envs() {
            command.env_remove(name);
        }
        let path =
            format!("{}:{}", self.sysroot.join("bin").display(), std::env::var("PATH").unwrap_or_default());
        command.current_dir(root()).env("PATH", path);
        command.env("RUSTC_BOOTSTRAP", "1").env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.library);
        command
    }
}
