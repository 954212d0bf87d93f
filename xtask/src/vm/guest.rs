//! What differs between x86-64 and arm64 guests, and the programs that a guest runs.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    architecture::Architecture,
    build::{self, executables},
    go::{Build, Link, NEWEST},
    shell::cargo,
};

/// The emulator's Debian package, and the start of its command line.
pub fn emulator(architecture: Architecture) -> (&'static str, &'static [&'static str]) {
    match architecture {
        Architecture::Amd64 => ("qemu-system-x86", &["qemu-system-x86_64"]),
        Architecture::Arm64 => {
            ("qemu-system-arm", &["qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72"])
        }
    }
}

/// The serial port that the emulator connects to its output.
pub fn console(architecture: Architecture) -> &'static str {
    match architecture {
        Architecture::Amd64 => "ttyS0",
        Architecture::Arm64 => "ttyAMA0",
    }
}

/// Builds the agent, the workloads and the tests, and gives each with its name in the guest.
pub fn programs(architecture: Architecture) -> Result<[(&'static str, PathBuf); 5]> {
    let (kleak, mut tests, link) = if architecture == Architecture::HOST {
        let mut tests = cargo();
        tests.arg("test");
        (build::under_test()?, tests, Link::Plain)
    } else {
        let [kleak] = executables(build::cross(architecture, "build")?.args(["--bin", "kleak"]), ["kleak"])?;
        // Go and Debian have the same names for processors.
        (kleak, build::cross(architecture, "test")?, Link::Cross(architecture.debian()))
    };
    tests.args(["--no-run", "--test", "kernel", "--test", "stacks"]);
    let [xtask, tests, stacks] = executables(&mut tests, ["xtask", "kernel", "stacks"])?;
    let shop = Build { link, ..Build::new("shop", NEWEST) }.path()?;
    Ok([("kleak", kleak), ("xtask", xtask), ("tests", tests), ("stacks", stacks), ("shop", shop)])
}
