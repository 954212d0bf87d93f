//! Releases of `CPython`, the libraries of the programs under `xtask/python`, and their linters.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{
    shell::{Run, root},
    tools,
};

/// The oldest release that kleak reads.
pub const OLDEST: &str = "3.9";
/// The newest release that kleak reads.
pub const NEWEST: &str = "3.15";
/// All that it reads.
pub const RELEASES: [&str; 7] = [OLDEST, "3.10", "3.11", "3.12", "3.13", "3.14", NEWEST];
/// The oldest and the newest for which the libraries of the tests come compiled.
pub const WITH_LIBRARIES: [&str; 2] = [OLDEST, "3.14"];

/// The machine's own.
pub const DEBIAN: &str = "debian";

/// Releases that [`OLDEST`] can run.
const LIBRARIES: [&str; 3] = ["aiohttp==3.13.5", "kubernetes==34.1.0", "requests==2.32.5"];

/// What the suite in `xtask/suites/python` imports, and the linters. mypy needs the two side by side.
const TOOLS: [&str; 5] =
    ["pytest==9.2.0", "requests==2.34.2", "mypy==1.18.2", "ruff==0.17.8", "types-requests==2.33.0.20261030"];

/// conda-forge's interpreter of a release, such as `3.12`, or [`DEBIAN`]'s.
pub fn interpreter(release: &str) -> Result<PathBuf> {
    if release == DEBIAN {
        return tools::apt(&["python3"]).map(|()| "/usr/bin/python3".into());
    }
    Ok(tools::conda(&format!("python-{release}"), &[&format!("python={release}")])?.join("bin/python3"))
}

/// The same in a virtual environment with the libraries.
pub fn with_libraries(release: &str) -> Result<PathBuf> {
    environment(release, &LIBRARIES)
}

/// An interpreter with `uwsgi` and `gunicorn` beside it, and with the last uvloop that sends from its loop.
/// uWSGI is compiled against the shared `libpython`, as it is in an image.
pub fn with_servers() -> Result<PathBuf> {
    environment("3.13", &["gunicorn==27.0.1", "uvloop==0.22.1", "uwsgi==2.0.31"])
}

/// Its name follows the packages, so that a change installs a new one.
fn environment(release: &str, packages: &[&str]) -> Result<PathBuf> {
    let base = interpreter(release)?;
    let inside = |folder: &Path| folder.join("bin/python3");
    let name = format!("python-{release}-{}", packages.join("-").replace("==", "-"));
    let folder = tools::cached(&name, |folder| {
        Command::new(&base).args(["-m", "venv", "--without-pip"]).arg(folder).read()?;
        let mut pip = Command::new(&base);
        pip.args(["-m", "pip", "--python"]).arg(inside(folder)).args([
            "install",
            "--quiet",
            "--no-cache-dir",
        ]);
        // A package that is compiled here has to find that interpreter's library.
        let libraries = base.with_file_name("../lib").display().to_string();
        pip.env("LDFLAGS", format!("-L{libraries} -Wl,-rpath,{libraries}")).env("CFLAGS", "-O0");
        pip.args(packages).read().map(drop)
    })?;
    Ok(inside(&folder))
}

/// The folder of a virtual environment of Debian's Python. Its `name` must change when the packages do.
pub fn debian_environment(name: &str, packages: &[&str]) -> Result<PathBuf> {
    tools::cached(name, |folder| {
        tools::apt(&["python3-venv"])?;
        Command::new("/usr/bin/python3").args(["-m", "venv"]).arg(folder).read()?;
        Command::new(folder.join("bin/pip")).args(["install", "--quiet"]).args(packages).read().map(drop)
    })
}

/// The folder of the Python shop.
pub fn shop() -> PathBuf {
    root().join("xtask/python/shop")
}

/// Runs Ruff and mypy on the scripts in a folder. The libraries that they import need not be installed.
pub fn lint(scripts: &Path) -> Result<()> {
    let run = |name, arguments: &[&str]| tool(name)?.args(arguments).current_dir(scripts).run();
    run("ruff", &["check", "--quiet", "--no-cache"])?;
    run("ruff", &["format", "--quiet", "--no-cache", "--diff"])?;
    run("mypy", &["--strict", "--ignore-missing-imports", "--cache-dir=/dev/null", "."])
}

/// `python3`, `ruff` or `mypy`, from a virtual environment.
pub fn tool(name: &str) -> Result<Command> {
    let environment = debian_environment(&TOOLS.join("-").replace("==", "-"), &TOOLS)?;
    let mut command = Command::new(environment.join("bin").join(name));
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    Ok(command)
}
