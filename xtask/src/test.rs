//! `cargo xtask test`: unit tests, tests on this kernel, and the kernel tests in VMs.

use anyhow::{Context, Result};

use crate::{
    build, ebpf,
    shell::{Run, as_root, cargo},
    tools,
    vm::{self, Architecture},
};

/// Runs every test. With `arguments`, which go to `cargo test`, it runs those on this kernel only.
pub fn run(arguments: &[String]) -> Result<()> {
    as_root("true")
        .run()
        .context("the tests load eBPF programs and make cgroups and namespaces, which takes root or sudo")?;
    // For `ss` and a real terminal.
    tools::apt(&["iproute2", "tmux"])?;
    tools::prometheus("promtool")?;
    ebpf::build_if_changed()?;

    let mut tests = cargo();
    tests.args(["test", "--locked", "--no-fail-fast"]).env("LAB_KLEAK", build::release()?);
    // Cargo builds as the user, and runs each test binary as root.
    let root = as_root("env");
    let runner: Vec<_> = std::iter::once(root.get_program())
        .chain(root.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    tests.args(["--config", &format!("target.'cfg(unix)'.runner={}", serde_json::to_string(&runner)?)]);
    tests.args(arguments).run()?;

    if arguments.is_empty() { vm::run(Architecture::HOST, Architecture::HOST.kernels(), "") } else { Ok(()) }
}
