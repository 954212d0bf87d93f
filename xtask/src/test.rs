//! `cargo xtask test`, which needs only Debian's packages, and `cargo xtask compat`, which has the other tests.

use anyhow::{Context, Result};

use crate::{
    build, ebpf,
    shell::{Run, as_root, cargo, target},
    tools,
};

/// Runs the tests that install releases of other programs from conda-forge or `PyPI`, and whose names contain `filter`.
pub fn compat(filter: &str) -> Result<()> {
    run(&["--", "--ignored", "--skip", "vm_only::", filter].map(String::from))
}

/// Runs the unit tests, the corpus and the tests on this kernel. `arguments` go to `cargo test`.
pub fn run(arguments: &[String]) -> Result<()> {
    as_root("true")
        .run()
        .context("the tests load eBPF programs and make cgroups and namespaces, which takes root or sudo")?;
    // For `ss`, TPROXY, a real interpreter and a real terminal.
    tools::apt(&["iproute2", "nftables", "python3", "tmux"])?;
    tools::prometheus("promtool")?;
    ebpf::build_if_changed()?;

    let mut tests = cargo();
    tests.args(["test", "--locked", "--no-fail-fast"]).env("LAB_KLEAK", build::under_test()?);
    // Cargo builds as the user, and runs each test binary as root.
    let root = as_root("env");
    let runner: Vec<_> = std::iter::once(root.get_program())
        .chain(root.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    tests.args(["--config", &format!("target.'cfg(unix)'.runner={}", serde_json::to_string(&runner)?)]);
    let outcome = tests.args(arguments).run();
    // The tests have filled the caches as root, and the next task may use them as the user.
    let caches = ["go", "tools"].map(|name| target().join(name)).into_iter().filter(|cache| cache.exists());
    as_root("chown").args(["--recursive", "--from=0", "--reference"]).arg(target()).args(caches).run()?;
    outcome
}
