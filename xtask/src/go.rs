//! Builds and lints the Go programs under `xtask/go`.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Result, ensure};

use crate::{
    apt::Apt,
    architecture::Architecture,
    shell::{Run, root, target},
    tools,
};

/// The oldest release that kleak reads. It ships its standard library compiled, so it builds `net` in a second.
pub const OLDEST: &str = "1.18";
/// The newest release that kleak reads.
pub const NEWEST: &str = "1.27";
/// The one before it, which is the newest that conda-forge has.
pub const PREVIOUS: &str = "1.26";
/// The releases that the tests try.
pub const RELEASES: [&str; 4] = [OLDEST, "1.21", PREVIOUS, NEWEST];

/// How a program is compiled and linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Pure Go at a fixed address.
    Plain,
    /// Pure Go, position-independent.
    Pie,
    /// With C code, by the system's linker.
    Cgo,
    /// With C code and position-independent, by the system's linker.
    CgoPie,
    /// The same by lld, which leaves every pointer in the file as zero.
    CgoPieLld,
    /// Pure Go for another `GOARCH`.
    Cross(&'static str),
}

/// One executable.
#[derive(Clone, Copy, Debug)]
pub struct Build<'a> {
    /// A folder under `xtask/go/src`.
    pub program: &'a str,
    /// Such as `1.26`.
    pub release: &'static str,
    /// How it is linked.
    pub link: Link,
    /// Without symbol table and DWARF.
    pub stripped: bool,
    /// Without this machine's paths, which a recording would otherwise show.
    pub trimmed: bool,
}

impl<'a> Build<'a> {
    /// A stripped, pure Go build.
    pub fn new(program: &'a str, release: &'static str) -> Self {
        Self { program, release, link: Link::Plain, stripped: true, trimmed: false }
    }

    /// Builds it, unless Go finds it up to date.
    pub fn path(self) -> Result<PathBuf> {
        let Self { program, release, link, stripped, trimmed } = self;
        let variant: String = format!("{link:?}").chars().filter(char::is_ascii_alphanumeric).collect();
        let symbols = if stripped { "" } else { "-symbols" };
        let paths = if trimmed { "-trimmed" } else { "" };
        let folder = target().join(format!("go/{release}-{variant}{symbols}{paths}"));
        fs::create_dir_all(&folder)?;
        // One at a time: builds that ran side by side would each compile the runtime.
        let _turn = tools::turn("go-build")?;
        let mut go = tool(release, "go")?;
        go.args(["build", "-o"]).arg(folder.join(program)).args(trimmed.then_some("-trimpath"));
        let mut flags = String::from(if stripped { "-s -w" } else { "-w" });
        if matches!(link, Link::Pie | Link::CgoPie | Link::CgoPieLld) {
            go.arg("-buildmode=pie");
        }
        if matches!(link, Link::Cgo | Link::CgoPie | Link::CgoPieLld) {
            go.env("CGO_ENABLED", "1");
            flags += " -linkmode=external";
        }
        if link == Link::CgoPieLld {
            // Rust's toolchain brings one.
            let libraries = Command::new("rustc").args(["--print", "target-libdir"]).read()?;
            flags = format!("{flags} -extldflags '-fuse-ld=lld -B{}/../bin/gcc-ld'", libraries.trim());
        }
        if let Link::Cross(architecture) = link {
            go.env("GOARCH", architecture);
        }
        go.args(["-ldflags", &flags, program]).read()?;
        Ok(folder.join(program))
    }
}

/// `go` or `gofmt` of one release, set up to use no network and no settings of the user's.
pub fn tool(release: &str, name: &str) -> Result<Command> {
    let toolchain = toolchain(release)?;
    // Debian 12 has spdystream 0.2.0, the release with the leak.
    tools::apt(&[
        "golang-github-docker-go-events-dev",
        "golang-github-docker-spdystream-dev",
        "golang-github-lib-pq-dev",
        "golang-golang-x-sync-dev",
        "golang-google-grpc-dev",
    ])?;
    let mut command = Command::new(toolchain.join("bin").join(name));
    command
        .current_dir(root().join("xtask/go/src"))
        .env_remove("GOROOT")
        .envs([
            ("GOENV", "off"),
            ("GOFLAGS", ""),
            ("GO111MODULE", "off"),
            ("CGO_ENABLED", "0"),
            ("CC", "gcc"),
        ])
        .env("GOPATH", format!("{}:/usr/share/gocode", root().join("xtask/go").display()))
        .env("GOCACHE", target().join("go/cache"));
    Ok(command)
}

/// The newest `go`, with Debian 13's client-go and what that imports. Debian 12 has none.
pub fn with_client_go() -> Result<Command> {
    let folder = tools::cached("client-go-trixie", |folder| {
        let apt = Apt::of_suite(folder, Architecture::HOST.debian(), "trixie")?;
        apt.download_with_dependencies(&["golang-k8s-client-go-dev"])?;
        apt.unpack().map(drop)
    })?;
    let mut go = tool(NEWEST, "go")?;
    go.env("GOPATH", std::env::join_paths([root().join("xtask/go"), folder.join("root/usr/share/gocode")])?);
    Ok(go)
}

/// The folder whose `bin` holds the tools of a release.
fn toolchain(release: &str) -> Result<PathBuf> {
    let name = format!("go-{release}");
    if release != NEWEST {
        return tools::conda(&name, &[&format!("go-nocgo={release}")]);
    }
    // The tools are linked statically, so those of Debian 13 run here too.
    let folder = tools::cached(&name, |folder| {
        let apt = Apt::of_suite(folder, Architecture::HOST.debian(), "trixie-backports")?;
        apt.download(&[&format!("golang-{release}-go"), &format!("golang-{release}-src")])?;
        apt.unpack().map(drop)
    })?;
    Ok(folder.join("root/usr/lib").join(name))
}

/// Runs `gofmt` and `go vet`.
pub fn lint() -> Result<()> {
    let unformatted = tool(NEWEST, "gofmt")?.args(["-l", "."]).read()?;
    ensure!(unformatted.is_empty(), "gofmt would change these under xtask/go/src:\n{unformatted}");
    // `go vet` needs a compiled standard library. The tests have compiled that of the newest release, and the oldest
    // ships with it.
    tool(NEWEST, "go")?.args(["vet", "./kit/...", "./leaks", "./parked"]).env("CGO_ENABLED", "1").run()?;
    with_client_go()?.args(["vet", "./watches"]).run()?;
    tool(OLDEST, "go")?
        .args(["vet", "./field/...", "./kubeexec", "./network", "./rpc", "./shop", "./streams/..."])
        .run()
}
