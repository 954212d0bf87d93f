//! `cargo xtask test`, which needs only Debian's packages, and `cargo xtask compat`, which has the other tests.

use std::{
    io::{self, BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::{
    build, ebpf,
    go::{self, Build},
    shell::{Run, as_root, cargo, side_by_side, target},
    tools,
};

/// The arguments of `cargo test` that pick the suites in `xtask/tests`.
const LAB: [&str; 2] = ["--test", "*"];

/// Runs the unit tests, the corpus and the tests on this kernel, or with `arguments` those that `cargo test` then picks.
pub fn run(arguments: &[String]) -> Result<()> {
    as_root("true")
        .run()
        .context("the tests load eBPF programs and make cgroups and namespaces, which takes root or sudo")?;
    let outcome = if arguments.is_empty() { everything() } else { some(arguments) };
    if !rustix::process::geteuid().is_root() {
        // The tests have filled the caches as root, and the next task may use them as the user.
        let caches =
            ["go", "tools"].map(|name| target().join(name)).into_iter().filter(|cache| cache.exists());
        as_root("chown").args(["--recursive", "--from=0", "--reference"]).arg(target()).args(caches).run()?;
    }
    outcome
}

/// Runs the tests that install releases of other programs from conda-forge or `PyPI`, and whose names contain `filter`.
pub fn compat(filter: &str) -> Result<()> {
    run(&["--", "--ignored", "--skip", "vm_only::", filter].map(String::from))
}

/// Installs what the tests need, and builds their Go programs. A test that did so would starve the one beside it.
pub fn install() -> Result<()> {
    // For `ss`, TPROXY, a real interpreter and a real terminal.
    tools::apt(&["iproute2", "nftables", "python3", "tmux"])?;
    tools::prometheus("promtool")?;
    ["parked", "leaks", "shop"]
        .iter()
        .try_for_each(|program| Build::new(program, go::NEWEST).path().map(drop))
}

fn some(arguments: &[String]) -> Result<()> {
    install()?;
    ebpf::build_if_changed()?;
    cargo_test()?.args(arguments).run()
}

/// The lab's tests mostly wait for the agent's windows, while the unit tests take minutes of processor time to compile
/// and to run. So the unit tests go on meanwhile, at the lowest priority, and their output comes last.
fn everything() -> Result<()> {
    ebpf::build_if_changed()?;
    side_by_side(&[&install, &|| cargo_test()?.args(LAB).arg("--no-run").run()])?;

    let mut lab = cargo_test()?.args(LAB).stdout(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(lab.stdout.take().context("no pipe")?);
    // Cargo locks its folder while it builds. Once a test has printed something, this Cargo is past that.
    output.fill_buf()?;
    let unit = std::thread::spawn(|| {
        // On Linux a priority belongs to one thread, and the processes that it starts inherit it.
        rustix::process::setpriority_process(None, 19)?;
        anyhow::Ok(cargo_test()?.arg("--lib").output()?)
    });
    io::copy(&mut output, &mut io::stdout())?;
    let lab = lab.wait()?;

    eprintln!("waiting for the unit tests");
    let unit = unit.join().expect("waiting for a process does not panic")?;
    io::stderr().write_all(&unit.stderr)?;
    io::stdout().write_all(&unit.stdout)?;
    ensure!(lab.success(), "a test in xtask/tests failed: its output stands before that of the unit tests");
    ensure!(unit.status.success(), "the unit tests failed");
    Ok(())
}

/// `cargo test`, which builds as the user and runs each test binary as root.
fn cargo_test() -> Result<Command> {
    let root = as_root("env");
    let runner: Vec<_> = std::iter::once(root.get_program())
        .chain(root.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    let mut tests = cargo();
    tests.args(["test", "--locked", "--no-fail-fast"]).env("LAB_KLEAK", build::under_test()?);
    tests.args(["--config", &format!("target.'cfg(unix)'.runner={}", serde_json::to_string(&runner)?)]);
    Ok(tests)
}
