//! `cargo xtask dist`: every file of a release, in `target/dist`.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};

use crate::{
    architecture::Architecture,
    build, deploy, image, licences,
    shell::{Run, root, target},
    version::{self, VERSION},
};

/// The repository that the chart and the manifest name in the checkout.
const LOCAL_REPOSITORY: &str = "localhost/kleak";

/// The command line of `cargo xtask dist`.
#[derive(clap::Args)]
pub struct Dist {
    /// Where the image will be pushed, as REGISTRY/NAME. The chart and the manifest pull it from there
    #[arg(long, default_value = LOCAL_REPOSITORY, value_parser = repository)]
    repository: String,
    /// The processors to build for
    #[arg(long, value_delimiter = ',', default_value = "amd64,arm64")]
    arch: Vec<Architecture>,
}

impl Dist {
    /// Replaces `target/dist`, and writes the changelog's section to `target/release-notes.md`.
    pub fn run(self) -> Result<()> {
        version::check()?;
        let folder = target().join("dist");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        // These take seconds, so a mistake in them shows before the builds.
        self.chart(&folder)?;
        fs::copy(root().join("deploy/kleak.yaml"), folder.join("kleak.yaml"))?;
        self.set_repository(&folder.join("kleak.yaml"))?;
        fs::write(target().join("release-notes.md"), version::release_notes()?)?;

        let binaries = build::releases(&self.arch)?;
        for (architecture, binary) in &binaries {
            archive(*architecture, binary, &folder)?;
        }
        let image = image::kleak(&binaries, &format!("{}:{VERSION}", self.repository))?;
        fs::copy(image, folder.join(format!("kleak-{VERSION}-image.tar")))?;

        let sums = Command::new("sh").args(["-c", "sha256sum -- *"]).current_dir(&folder).read()?;
        fs::write(folder.join("SHA256SUMS"), &sums)?;
        print!("The release is in {}:\n{sums}", folder.display());
        Ok(())
    }

    fn chart(&self, folder: &Path) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let chart = scratch.path().join("kleak");
        Command::new("cp").arg("-r").args([&deploy::chart(), &chart]).run()?;
        self.set_repository(&chart.join("values.yaml"))?;
        Command::new(deploy::helm()?).arg("package").arg(chart).arg("--destination").arg(folder).run()
    }

    fn set_repository(&self, file: &Path) -> Result<()> {
        let text = fs::read_to_string(file)?;
        ensure!(text.contains(LOCAL_REPOSITORY), "{} does not name {LOCAL_REPOSITORY}", file.display());
        Ok(fs::write(file, text.replace(LOCAL_REPOSITORY, &self.repository))?)
    }
}

/// Packs the binary with the licences of all that it holds.
fn archive(architecture: Architecture, binary: &Path, folder: &Path) -> Result<()> {
    let name = format!("kleak-{VERSION}-linux-{}", architecture.debian());
    let scratch = tempfile::tempdir()?;
    let files = scratch.path().join(&name);
    licences::collect(&architecture.triple(), &files.join("licenses"))?;
    fs::copy(binary, files.join("kleak"))?;
    for file in ["README.md", "CHANGELOG.md"] {
        fs::copy(root().join(file), files.join(file))?;
    }
    let tar = folder.join(format!("{name}.tar"));
    image::tar(scratch.path(), &tar)?;
    // Without a name and a time in the header, the same files give the same bytes.
    Command::new("gzip").arg("--no-name").arg(tar).run()
}

/// Registries take only lower case, and the tag is always the version.
fn repository(text: &str) -> Result<String> {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "._-/:".contains(it);
    let has_name = text.split_once('/').is_some_and(|(registry, name)| {
        !registry.is_empty() && !name.contains(':') && name.split('/').all(|part| !part.is_empty())
    });
    ensure!(
        has_name && text.chars().all(is_allowed),
        "write it as REGISTRY/NAME, in lower case and without a tag"
    );
    Ok(text.into())
}

#[cfg(test)]
mod tests {
    use super::repository;

    #[test]
    fn a_repository_has_a_registry_and_a_name_and_no_tag() {
        for good in ["localhost/kleak", "registry.example:5000/team/kleak"] {
            assert_eq!(repository(good).unwrap(), good);
        }
        for bad in
            ["kleak", "r.example/kleak:1", "r.example/Team/kleak", "r.example/", "https://r.example/kleak"]
        {
            assert!(repository(bad).is_err(), "{bad}");
        }
    }
}
