//! Cargo compiles a dependency once for each set of features that it is asked for, and then everything above it.

use std::collections::BTreeSet;

use anyhow::Result;
use xtask::shell::{Run, cargo};

/// Each crate that `cargo tree ARGUMENTS` lists, with its features. kleak-core is left out, because the tests compile it
/// again anyway, optimised.
fn crates(arguments: &[&str]) -> Result<BTreeSet<String>> {
    let tree =
        cargo().args(["tree", "--locked", "--prefix=none", "--format={p} {f}"]).args(arguments).read()?;
    Ok(tree
        .lines()
        .filter(|line| !line.starts_with("kleak-core "))
        .map(|line| line.trim_end_matches("(*)").trim().to_owned())
        .collect())
}

/// If this fails, `cargo tree --edges features --invert CRATE` shows who adds the feature. Ask for it in
/// `kleak-agent/Cargo.toml` too, or do without it.
#[test]
fn the_tests_give_no_dependency_other_features_than_a_build_does() -> Result<()> {
    let of_tests = crates(&["--edges=normal,build,dev"])?;
    for build in [&["--edges=normal,build"][..], &["--edges=normal,build", "--package=kleak-agent"]] {
        let twice: Vec<_> = crates(build)?.difference(&of_tests).cloned().collect();
        assert!(twice.is_empty(), "the tests compile these again, with more features: {twice:#?}");
    }
    Ok(())
}
