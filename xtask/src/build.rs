//! Builds the `kleak` binary.

use std::path::PathBuf;

use anyhow::Result;

use crate::shell::{Run, cargo, target};

/// The optimised, statically linked `kleak`: what the image ships and the benchmarks measure.
pub fn release() -> Result<PathBuf> {
    // Naming the target keeps the static flag away from build scripts and procedural macros.
    let triple = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    cargo()
        .args(["build", "--locked", "--release", "--package", "kleak-agent", "--target", &triple])
        .env("RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .run()?;
    Ok(target().join(triple).join("release/kleak"))
}
