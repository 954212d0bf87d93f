//! `cargo xtask dist`: every file of a release, in `target/dist`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use serde_json::json;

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
    /// The URL under which the archives will be published, for the krew manifest
    #[arg(long, default_value = "http://localhost")]
    downloads: String,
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
        let archives = binaries.iter().map(|(it, binary)| Ok((*it, archive(*it, binary, &folder)?)));
        fs::write(
            folder.join("kleak.krew.yaml"),
            krew_manifest(&self.downloads, &archives.collect::<Result<Vec<_>>>()?)?,
        )?;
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

/// Tells krew where the plugin is in each archive. JSON is YAML too.
fn krew_manifest(downloads: &str, archives: &[(Architecture, PathBuf)]) -> Result<String> {
    let platform = |(architecture, archive): &(Architecture, PathBuf)| {
        let sum = Command::new("sha256sum").stdin(fs::File::open(archive)?).read()?;
        Ok(json!({
            "selector": {"matchLabels": {"os": "linux", "arch": architecture.debian()}},
            "uri": format!("{}/{}", downloads.trim_end_matches('/'), archive.file_name().unwrap_or_default().display()),
            "sha256": sum.split(' ').next(),
            "files": [{"from": "*/kubectl-kleak", "to": "."}, {"from": "*/licenses", "to": "."}],
            "bin": "kubectl-kleak",
        }))
    };
    Ok(serde_json::to_string_pretty(&json!({
        "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
        "kind": "Plugin",
        "metadata": {"name": "kleak"},
        "spec": {
            "version": format!("v{VERSION}"),
            "shortDescription": "Find the workload that leaks connections",
            "description": "Asks the kleak agents of a cluster what leaks, and who holds a server's connections.",
            "platforms": archives.iter().map(platform).collect::<Result<Vec<_>>>()?,
        },
    }))?)
}

/// Packs the binary and the plugin with what a plain host needs, and with the licences of all that they hold.
fn archive(architecture: Architecture, binary: &Path, folder: &Path) -> Result<PathBuf> {
    let name = format!("kleak-{VERSION}-linux-{}", architecture.debian());
    let scratch = tempfile::tempdir()?;
    let files = scratch.path().join(&name);
    licences::collect(&architecture.triple(), &files.join("licenses"))?;
    fs::copy(binary, files.join("kleak"))?;
    fs::copy(binary.with_file_name("kubectl-kleak"), files.join("kubectl-kleak"))?;
    for file in ["README.md", "CHANGELOG.md", "deploy/systemd/kleak.service", "deploy/prometheus/rules.yaml"]
    {
        fs::copy(root().join(file), files.join(Path::new(file).file_name().unwrap_or_default()))?;
    }
    let tar = folder.join(format!("{name}.tar"));
    image::tar(scratch.path(), &tar)?;
    // Without a name and a time in the header, the same files give the same bytes.
    Command::new("gzip").arg("--no-name").arg(tar).run()?;
    Ok(folder.join(format!("{name}.tar.gz")))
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
