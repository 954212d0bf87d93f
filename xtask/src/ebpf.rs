//! Builds the kernel programs into the object that is committed inside `kleak-agent`.
//!
//! The same sources give the same bytes on any machine, so CI can tell whether the object is current.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

use crate::{
    rust::{RUST, Rust},
    shell::{Run, root, target},
    tools::cached,
};

/// The LLVM of [`RUST`], which the linker borrows.
const LLVM: &str = "22";
const LINKER: &str = "0.13.0";
const TARGET: &str = "bpfel-unknown-none";

const OBJECT: &str = "kleak-agent/ebpf/kleak.o";
/// The digest of the sources that the object was built from, so that `run` needs no toolchain to see that it is current.
const STAMP: &str = "kleak-agent/ebpf/sources.sha256";
const SOURCES: [&str; 2] = ["kleak-common/src", "kleak-ebpf/src"];
/// How the name of a Rust item begins in a table of strings.
const MANGLED: &[u8] = b"\0_R";

/// Rebuilds the committed object.
pub fn build() -> Result<()> {
    fs::write(root().join(OBJECT), Toolchain::set_up()?.compile()?)?;
    fs::write(root().join(STAMP), sources_digest()?)?;
    println!("built {OBJECT}");
    Ok(())
}

/// Rebuilds it if its sources have changed.
pub fn build_if_changed() -> Result<()> {
    if stamp_is_current()? { Ok(()) } else { build() }
}

/// Lints the kernel crate, and fails unless its sources give exactly the committed object.
pub fn check() -> Result<()> {
    let toolchain = Toolchain::set_up()?;
    toolchain.cargo("clippy").args(["--", "--deny", "warnings"]).run()?;
    ensure!(
        toolchain.compile()? == fs::read(root().join(OBJECT))? && stamp_is_current()?,
        "{OBJECT} does not match its sources: run `cargo xtask build-ebpf` and commit the result"
    );
    println!("{OBJECT} matches its sources");
    Ok(())
}

fn stamp_is_current() -> Result<bool> {
    let digest = sources_digest()?;
    Ok(fs::read_to_string(root().join(STAMP)).is_ok_and(|stamp| stamp == digest))
}

fn sources_digest() -> Result<String> {
    fn add(path: &Path, digest: &mut Sha256) -> Result<()> {
        if path.is_dir() {
            let mut children =
                fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
            children.sort();
            return children.iter().try_for_each(|child| add(child, digest));
        }
        if path.extension().is_some_and(|extension| extension == "rs") {
            digest.update(fs::read(path)?);
        }
        Ok(())
    }
    let mut digest = Sha256::new();
    SOURCES.iter().try_for_each(|folder| add(&root().join(folder), &mut digest))?;
    Ok(<[u8; 32]>::from(digest.finalize()).map(|byte| format!("{byte:02x}")).concat() + "\n")
}

struct Toolchain {
    rust: Rust,
    linker: PathBuf,
}

impl Toolchain {
    fn set_up() -> Result<Self> {
        let rust = Rust::set_up()?;
        let linker = cached(&format!("bpf-linker-{LINKER}"), |folder| {
            // Linking rustc's own LLVM saves installing another.
            let lib = rust.sysroot.join("lib").display().to_string();
            let flags = [
                format!("-L{lib}"),
                format!("-ldylib=LLVM-{LLVM}-rust-{RUST}-stable"),
                format!("-Clink-arg=-Wl,-rpath,{lib}"),
            ];
            rust.cargo()
                .args(["install", "bpf-linker", "--locked", "--no-default-features", "--version", LINKER])
                .args(["--features", &format!("llvm-{LLVM},no-llvm-linking"), "--root"])
                .arg(folder)
                // LLVM does its work, so optimising its own code would only take minutes.
                .args(["--config=profile.release.opt-level=0", "--config=profile.release.debug=false"])
                .env_remove("RUSTC_BOOTSTRAP")
                .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
                .run()
        })?;
        Ok(Self { rust, linker: linker.join("bin/bpf-linker") })
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo"))).unwrap_or_default();
        let registries = fs::read_dir(home.join("registry/src")).into_iter().flatten().flatten();
        // BTF line records keep source paths. Cargo gives rustc relative ones for what lies inside the checkout.
        let library = &self.rust.library;
        let inside = library.strip_prefix(root()).ok().map(|library| (library.to_owned(), "library"));
        let remaps = registries
            .map(|registry| (registry.path(), "crates"))
            .chain([(root().to_owned(), "kleak"), (library.clone(), "library")])
            .chain(inside)
            .map(|(folder, name)| format!("--remap-path-prefix={}={name}", folder.display()));
        // The programs read no registers, so the architecture named here does not reach the object.
        let architecture = r#"--cfg=bpf_target_arch="x86_64""#;
        // Without this, each small `memset` and `memmove` is a call of a loop over bytes.
        let inline_copies = "-Clink-arg=--disable-expand-memcpy-in-order";
        let flags: Vec<_> = [architecture, inline_copies, "-Clink-arg=--btf"]
            .map(String::from)
            .into_iter()
            .chain(remaps)
            .collect();

        let mut command = self.rust.cargo();
        command
            .args([subcommand, "--locked", "--package", "kleak-ebpf"])
            .args(["--profile", "ebpf", "--target", TARGET])
            .args(["-Zbuild-std=core", "--target-dir"])
            .arg(target().join("bpf"))
            .env("CARGO_TARGET_BPFEL_UNKNOWN_NONE_LINKER", &self.linker)
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        command
    }

    fn compile(&self) -> Result<Vec<u8>> {
        self.cargo("build").run()?;
        let built = target().join("bpf").join(TARGET).join("ebpf/libkleak_ebpf.so");
        let stripped = built.with_extension("stripped");
        let host = format!("lib/rustlib/{}-unknown-linux-gnu/bin/rust-objcopy", std::env::consts::ARCH);
        // It needs the toolchain's LLVM, which is on the path only of what rustup has started.
        Command::new(self.rust.sysroot.join(host))
            .env("LD_LIBRARY_PATH", self.rust.sysroot.join("lib"))
            .arg("--strip-debug")
            .args([&built, &stripped])
            .run()?;
        let object = fs::read(stripped)?;
        ensure!(
            !object.windows(MANGLED.len()).any(|bytes| bytes == MANGLED),
            "the object has a mangled symbol, whose hash differs between machines: inline it, or mark it `no_mangle`"
        );
        Ok(object)
    }
}
