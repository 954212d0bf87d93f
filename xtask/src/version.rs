//! The release's version. It is set in the workspace's `Cargo.toml`, and copied from there to files that cannot read it.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::shell::root;

/// Such as `0.2.0`.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each file that repeats the version, with the text before it. The chart's image tag and the manifest follow `appVersion`.
const COPIES: [(&str, &str); 3] = [
    ("deploy/helm/kleak/Chart.yaml", "\nversion: "),
    ("deploy/helm/kleak/Chart.yaml", "\nappVersion: "),
    ("deploy/Dockerfile", "org.opencontainers.image.version=\""),
];

/// Brings the copies up to date.
pub fn write_copies() -> Result<()> {
    for (file, prefix) in COPIES {
        let text = fs::read_to_string(root().join(file))?;
        fs::write(root().join(file), with_version(&text, prefix).context(file)?)?;
    }
    Ok(())
}

/// Fails if a copy differs, or if the changelog does not know this version.
pub fn check() -> Result<()> {
    for (file, prefix) in COPIES {
        let text = fs::read_to_string(root().join(file))?;
        ensure!(
            text == with_version(&text, prefix).context(file)?,
            "{file} does not have the version {VERSION} after {prefix:?}: run `cargo xtask deploy`"
        );
    }
    release_notes().map(drop)
}

/// This version's section of the changelog.
pub fn release_notes() -> Result<String> {
    let changelog = fs::read_to_string(root().join("CHANGELOG.md"))?;
    let section = changelog.split("\n## ").find_map(|section| section.strip_prefix(&format!("{VERSION}\n")));
    Ok(section.with_context(|| format!("CHANGELOG.md has no heading `## {VERSION}`"))?.trim().to_owned()
        + "\n")
}

/// `text` with [`VERSION`] in place of what stands between `prefix` and the next quote or end of line.
fn with_version(text: &str, prefix: &str) -> Result<String> {
    let (before, rest) = text.split_once(prefix).with_context(|| format!("there is no {prefix:?}"))?;
    let after = rest.trim_start_matches(|character| character != '"' && character != '\n');
    Ok([before, prefix, VERSION, after].concat())
}

#[cfg(test)]
mod tests {
    use super::{VERSION, with_version};

    #[test]
    fn only_the_version_after_the_prefix_is_replaced() {
        let chart = "apiVersion: v2\nversion: 0.0.1-rc.1\nappVersion: 0.0.1\n";
        let expected = format!("apiVersion: v2\nversion: {VERSION}\nappVersion: 0.0.1\n");
        assert_eq!(with_version(chart, "\nversion: ").unwrap(), expected);
        assert_eq!(with_version(r#"v="0.0.1" \"#, "v=\"").unwrap(), format!(r#"v="{VERSION}" \"#));
        assert!(with_version(chart, "tag: ").is_err());
    }
}
