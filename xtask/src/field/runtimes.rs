//! The Go, Node, Java and C drivers, and the libraries that they use.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::case::folder;
use crate::{
    go, java,
    node::{self, eslint},
    shell::{Run, target},
    tools,
};

/// What the Node drivers can require.
const NPM: &[&str] = &["ioredis@5.9.2", "mongodb@6.22.0", "mysql2@3.27.0", "pg@8.23.1", "ws@8.23.4"];

/// What the C drivers can link: Debian's package, and the library's name. Each links only those that it calls.
const C_LIBRARIES: &[(&str, &str)] = &[("libcurl4-openssl-dev", "curl"), ("libhiredis-dev", "hiredis")];

/// Installs or builds what a placeholder stands for, and gives its path. `None` if it is not one of this file's.
pub fn variable(name: &str) -> Result<Option<String>> {
    let path = match name.split_once(':').unwrap_or((name, "")) {
        ("go", program) => go_build(&format!("field/{program}")).path()?,
        ("c", program) => compile_c(&sources("c").join(format!("{program}.c")))?,
        ("node", "") => node::interpreter("22")?,
        ("node_modules", "") => node::modules(NPM)?,
        ("java", "") => java::launcher(java::OLDEST)?,
        ("classpath", "") => return java::compile(&sources("java")).map(Some),
        _ => return Ok(None),
    };
    Ok(Some(path.display().to_string()))
}

/// Runs `ESLint`, and the compilers, whose warnings are errors. [`go::lint`] covers the Go drivers.
pub fn lint() -> Result<()> {
    eslint(&sources("node"))?;
    java::compile(&sources("java"))?;
    for entry in fs::read_dir(sources("c"))? {
        let source = entry?.path();
        if source.extension().is_some_and(|extension| extension == "c") {
            compile_c(&source)?;
        }
    }
    Ok(())
}

/// How a Go program is built for a recording, with the release that the cases name.
pub(super) fn go_build(program: &str) -> go::Build<'_> {
    go::Build { trimmed: true, ..go::Build::new(program, go::PREVIOUS) }
}

fn compile_c(source: &Path) -> Result<PathBuf> {
    tools::apt(&C_LIBRARIES.iter().map(|(package, _)| *package).collect::<Vec<_>>())?;
    let output = target().join("field/c");
    fs::create_dir_all(&output)?;
    let program = output.join(source.file_stem().context("a C driver has no name")?);
    Command::new("gcc")
        .args(["-O2", "-Wall", "-Wextra", "-Werror", "-fanalyzer", "-Wl,--as-needed", "-o"])
        .args([&program, source])
        .args(C_LIBRARIES.iter().map(|(_, library)| format!("-l{library}")))
        .run()?;
    Ok(program)
}

fn sources(language: &str) -> PathBuf {
    folder().join("programs").join(language)
}
