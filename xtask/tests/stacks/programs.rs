//! Command lines of the programs, which are built or installed first. A VM brings its own.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xtask::{
    go::{self, Build},
    java, node, python, vm,
};

/// A program and its arguments.
pub type Words = Vec<String>;

pub fn is_in_vm() -> bool {
    std::env::var_os("LAB_VM").is_some()
}

/// The agent's pace. Under emulation everything goes at half speed, or the programs would starve the agent.
pub fn pace() -> [&'static str; 4] {
    let [window, interval] = if is_in_vm() { ["12s", "750ms"] } else { ["6s", "300ms"] };
    ["--window", window, "--interval", interval]
}

/// The time between two leaks, which makes 40 in a window.
fn period() -> &'static str {
    if is_in_vm() { "300ms" } else { "150ms" }
}

fn words(program: &Path, arguments: &[&str]) -> Words {
    [program.display().to_string()].into_iter().chain(arguments.iter().map(ToString::to_string)).collect()
}

fn go_shop(release: &'static str) -> Result<PathBuf> {
    if is_in_vm() { Ok(vm::GO_SHOP.into()) } else { Build::new("shop", release).path() }
}

/// The server that the shops of every language call.
pub fn server() -> Result<Words> {
    Ok(words(&go_shop(go::NEWEST)?, &["serve"]))
}

/// The Go shop in one of its modes.
pub fn go(release: &'static str, mode: &str) -> Result<Words> {
    Ok(words(&go_shop(release)?, &[mode, period()]))
}

/// The gRPC server, and the client that leaks.
pub fn grpc(mode: &str) -> Result<[Words; 2]> {
    let program = Build::new("rpc", go::NEWEST).path()?;
    Ok([words(&program, &["serve"]), words(&program, &[mode, period()])])
}

/// The Python shop with the module `with_MODE`, which needs only the standard library.
pub fn python(release: &str, mode: &str) -> Result<Words> {
    if is_in_vm() {
        return Ok(python_shop(Path::new(vm::PYTHON), Path::new(vm::PYTHON_SHOP), mode));
    }
    Ok(python_shop(&python::interpreter(release)?, &python::shop(), mode))
}

/// The Python shop with the module `with_LIBRARY`.
pub fn python_with(release: &str, library: &str) -> Result<Words> {
    Ok(python_shop(&python::with_libraries(release)?, &python::shop(), library))
}

/// The Python shop's threads as the handlers of `uwsgi` or `gunicorn`.
pub fn python_under(server: &str) -> Result<Words> {
    let script = python::shop().join("served.py").display().to_string();
    Ok(words(&python::with_servers()?, &["-B", &script, server, period()]))
}

pub fn python_on_uvloop() -> Result<Words> {
    Ok(python_shop(&python::with_servers()?, &python::shop(), "uvloop"))
}

/// The Java shop in one of its modes.
pub fn java(release: &str, flags: &[&str], mode: &str) -> Result<Words> {
    let class_path = java::shop()?;
    let rest = ["-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", &class_path, "shop.Shop", mode, period()];
    Ok(words(&java::launcher(release)?, &[flags, &rest].concat()))
}

/// The Node shop in one of its modes.
pub fn node(release: &str, flags: &[&str], mode: &str) -> Result<Words> {
    Ok([node::shop_command(release, flags)?, vec![mode.into(), period().into()]].concat())
}

fn python_shop(interpreter: &Path, folder: &Path, mode: &str) -> Words {
    let script = folder.join("main.py").display().to_string();
    // A library warns that the oldest release is old.
    words(interpreter, &["-B", "-Wignore::FutureWarning", &script, &format!("with_{mode}"), period()])
}
