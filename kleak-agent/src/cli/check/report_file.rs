//! The file that `--report` names. It is opened before the run, so that a wrong path does not cost an hour of tests,
//! and emptied only once the command has started.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use crate::files;

/// A larger file is no report, and is not read to find out.
const MAX_BYTES: u64 = 64 << 20;

pub struct ReportFile {
    file: File,
    /// Whether the file holds an earlier report.
    is_stale: bool,
    /// The path, if we have created the file. Dropping this before the command has started removes the file again.
    made: Option<PathBuf>,
}

impl ReportFile {
    /// Refuses a file that holds anything but a report.
    pub fn prepare(path: &Path) -> Result<Self> {
        let Some(found) = files::metadata(path)? else {
            let path = files::resolve(path)?;
            return Ok(Self { file: File::create_new(&path)?, is_stale: false, made: Some(path) });
        };
        // `/dev/stdout` may lead to a log that the command writes too. Opening that anew would write over its start.
        for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
            let file = File::from(stream.try_clone_to_owned()?);
            if files::is_same(&file.metadata()?, &found) {
                return Ok(Self { file, is_stale: false, made: None });
            }
        }
        let is_stale = found.is_file() && found.len() > 0;
        ensure!(
            !is_stale || is_report(path)?,
            "the file exists and is not a report of `kleak check`; move it, or choose another name"
        );
        Ok(Self { file: File::options().write(true).open(path)?, is_stale, made: None })
    }

    /// Empties the file once the command has started, so that a run that is killed leaves no earlier run's verdict.
    pub fn begin(mut self) -> io::Result<File> {
        self.made = None;
        if self.is_stale {
            self.file.set_len(0)?;
        }
        self.file.try_clone()
    }
}

impl Drop for ReportFile {
    fn drop(&mut self) {
        if let Some(path) = &self.made {
            // The failure that led here is the one to report.
            let _ = fs::remove_file(path);
        }
    }
}

/// A report in JSON has the key `left_open`. In text, its last paragraph is the verdict.
fn is_report(path: &Path) -> io::Result<bool> {
    #[derive(serde::Deserialize)]
    struct Json {
        #[serde(rename = "left_open")]
        _left_open: serde::de::IgnoredAny,
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let has_verdict = text.rsplit("\n\n").next().is_some_and(|last| last.starts_with("kleak check: "));
    Ok(has_verdict || text.starts_with('{') && serde_json::from_str::<Json>(&text).is_ok())
}
