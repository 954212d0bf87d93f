//! Debian packages that are downloaded and unpacked under `target/`, never installed.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::shell::Run;

/// Debian 12's keyring also has the keys of Debian 13, whose suites we download from.
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// apt with a state of its own, in which nothing is installed.
pub struct Apt<'a> {
    folder: &'a Path,
    architecture: &'a str,
    /// A `sources.list` to use in place of the machine's.
    sources: Option<PathBuf>,
}

impl<'a> Apt<'a> {
    /// With the machine's sources, and its state in `folder`.
    pub fn new(folder: &'a Path, architecture: &'a str) -> Result<Self> {
        Self { folder, architecture, sources: None }.update()
    }

    /// With one suite of Debian's archive, such as `trixie-backports`, as its only source.
    pub fn of_suite(folder: &'a Path, architecture: &'a str, suite: &str) -> Result<Self> {
        let sources = folder.join("apt/sources.list");
        fs::create_dir_all(folder.join("apt"))?;
        fs::write(
            &sources,
            format!("deb [signed-by={KEYRING}] http://deb.debian.org/debian {suite} main\n"),
        )?;
        Self { folder, architecture, sources: Some(sources) }.update()
    }

    fn update(self) -> Result<Self> {
        fs::create_dir_all(self.folder.join("apt/lists/partial"))?;
        fs::create_dir_all(self.archives().join("partial"))?;
        fs::write(self.folder.join("apt/status"), "")?;
        self.command("apt-get").args(["update", "-qq"]).read()?;
        Ok(self)
    }

    fn archives(&self) -> PathBuf {
        self.folder.join("apt/archives")
    }

    /// `apt-get` or `apt-cache`.
    pub fn command(&self, program: &str) -> Command {
        let (state, architecture) = (self.folder.join("apt").display().to_string(), self.architecture);
        let mut command = Command::new(program);
        command.env("LC_ALL", "C").args([
            format!("-oDir::State={state}"),
            format!("-oDir::State::status={state}/status"),
            format!("-oDir::Cache={state}"),
            format!("-oAPT::Architecture={architecture}"),
            format!("-oAPT::Architectures={architecture}"),
            "-oDebug::NoLocking=true".into(),
        ]);
        if let Some(sources) = &self.sources {
            command.arg(format!("-oDir::Etc::SourceList={}", sources.display()));
            command.arg("-oDir::Etc::SourceParts=-");
        }
        command
    }

    /// Downloads these packages, and none that they depend on.
    pub fn download(&self, packages: &[&str]) -> Result<()> {
        self.command("apt-get")
            .args(["download", "-qq"])
            .args(packages)
            .current_dir(self.archives())
            .read()?;
        Ok(())
    }

    /// Downloads these packages, and all that they depend on.
    pub fn download_with_dependencies(&self, packages: &[&str]) -> Result<()> {
        let flags = ["install", "-qq", "--download-only", "--no-install-recommends"];
        self.command("apt-get").args(flags).args(packages).read().map(drop)
    }

    /// Unpacks every downloaded package into one folder, and drops apt's state.
    pub fn unpack(self) -> Result<PathBuf> {
        let root = self.folder.join("root");
        for file in fs::read_dir(self.archives())?.flatten().map(|file| file.path()) {
            if file.extension().is_some_and(|extension| extension == "deb") {
                Command::new("dpkg-deb").arg("--extract").args([&file, &root]).run()?;
            }
        }
        fs::remove_dir_all(self.folder.join("apt"))?;
        Ok(root)
    }
}
