//! What differs between x86-64 and arm64 guests, and how to build for each.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::Kernel;
use crate::{
    build,
    ebpf::Rust,
    go::{Build, Link, NEWEST},
    shell::{Run, cargo, target},
    tools,
};

/// A guest's processor.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Architecture {
    /// x86-64
    Amd64,
    /// 64-bit Arm
    Arm64,
}

impl Architecture {
    /// This machine's.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// Its name in Debian, in Go and in container images.
    pub fn debian(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    fn processor(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// Rust's target.
    pub fn triple(self) -> String {
        format!("{}-unknown-linux-gnu", self.processor())
    }

    /// The optimised, statically linked `kleak` for this processor.
    pub fn release(self) -> Result<PathBuf> {
        if self == Self::HOST {
            return build::release();
        }
        let mut cargo = self.cross("build")?;
        cargo
            .args(["--release", "--package", "kleak-agent"])
            .env("RUSTFLAGS", "-Ctarget-feature=+crt-static");
        executables(&mut cargo, ["kleak"]).map(|[kleak]| kleak)
    }

    /// Debian's packages, oldest first. arm64 has fentry only from 6.4, and the tests in a VM require it.
    pub fn kernels(self) -> &'static [Kernel<'static>] {
        match self {
            Self::Amd64 => {
                &[Kernel::Package("linux-image-cloud-amd64"), Kernel::Package("linux-image-6.12-cloud-amd64")]
            }
            Self::Arm64 => &[Kernel::Package("linux-image-6.12-cloud-arm64")],
        }
    }

    /// The Debian package, and the start of the command line.
    pub(super) fn emulator(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Amd64 => ("qemu-system-x86", &["qemu-system-x86_64"]),
            Self::Arm64 => {
                ("qemu-system-arm", &["qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72"])
            }
        }
    }

    pub(super) fn console(self) -> &'static str {
        match self {
            Self::Amd64 => "ttyS0",
            Self::Arm64 => "ttyAMA0",
        }
    }

    /// The agent, the workloads and the tests, with their names in the guest.
    pub(super) fn build(self) -> Result<[(&'static str, PathBuf); 5]> {
        let is_native = self == Self::HOST;
        let (kleak, mut tests) = if is_native {
            let mut tests = cargo();
            tests.arg("test");
            (build::given_or_release()?, tests)
        } else {
            (self.release()?, self.cross("test")?)
        };
        tests.args(["--package", "xtask"]);
        tests.args(["--no-run", "--test", "kernel", "--test", "stacks"]);
        let [xtask, tests, stacks] = executables(&mut tests, ["xtask", "kernel", "stacks"])?;
        // Go and Debian have the same names for processors.
        let link = if is_native { Link::Plain } else { Link::Cross(self.debian()) };
        let shop = Build { link, ..Build::new("shop", NEWEST) }.path()?;
        Ok([("kleak", kleak), ("xtask", xtask), ("tests", tests), ("stacks", stacks), ("shop", shop)])
    }

    /// Cargo for this foreign target. It builds the standard library too, so it needs nothing from rustup but `rust-src`.
    fn cross(self, subcommand: &str) -> Result<Command> {
        let processor = self.processor();
        let compiler = format!("gcc-{}-linux-gnu", processor.replace('_', "-"));
        tools::apt(&[&compiler, &format!("libc6-dev-{}-cross", self.debian())])?;
        let mut command = Rust::set_up()?.cargo();
        command.args([subcommand, "-Zbuild-std=std,panic_abort", "--target", &self.triple(), "--target-dir"]);
        command.arg(target().join("cross"));
        let linker = format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_LINKER", processor.to_uppercase());
        command.env(linker, format!("{processor}-linux-gnu-gcc"));
        Ok(command)
    }
}

/// Runs a Cargo build, and returns where it put the targets with these names.
fn executables<const N: usize>(cargo: &mut Command, names: [&str; N]) -> Result<[PathBuf; N]> {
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
