//! Care with the files that `--record`, `--state` and `--report` name.
//!
//! A mistyped path must not cost anybody a file. So kleak replaces only what it can tell is its own, follows links,
//! and changes nothing until its start has succeeded.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
/// Recordings and state name every process and peer of the node, so only their owner may read them.
pub const PRIVATE: u32 = 0o600;

/// The absolute path of the file that `path` leads to, which need not exist yet. Rename onto this path, since a
/// rename onto a link would replace the link.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            let real = path.ancestors().find_map(|part| {
                let rest = path.strip_prefix(part).ok()?;
                Some(fs::canonicalize(part).ok()?.components().chain(rest.components()).collect())
            });
            return Ok(real.unwrap_or(path));
        };
        path = path.with_file_name(target);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// Whether two paths lead to one file, which need not exist yet. A device such as `/dev/null` does not count, since
/// two writers can share it.
pub fn are_one(first: &Path, second: &Path) -> bool {
    match (fs::metadata(first), fs::metadata(second)) {
        (Ok(first), Ok(second)) => is_same(&first, &second) && !first.file_type().is_char_device(),
        _ => resolve(first).is_ok_and(|first| resolve(second).is_ok_and(|second| first == second)),
    }
}

pub fn is_same(first: &fs::Metadata, second: &fs::Metadata) -> bool {
    (first.dev(), first.ino()) == (second.dev(), second.ino())
}

/// `None` if there is no such file.
pub fn metadata(path: &Path) -> io::Result<Option<fs::Metadata>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        metadata => metadata.map(Some),
    }
}

/// Whether the file begins with `signature`.
pub fn begins_with(file: &File, signature: &str) -> io::Result<bool> {
    let mut start = Vec::new();
    file.take(signature.len() as u64).read_to_end(&mut start)?;
    Ok(start == signature.as_bytes())
}

/// A new private file that is to take the place of another. It is deleted if it is dropped before that.
pub struct Draft {
    pub file: File,
    /// `None` once the draft has been renamed.
    path: Option<PathBuf>,
}

impl Draft {
    /// Where the draft for `target` lies: beside it, under a name that no other program would choose.
    pub fn path(target: &Path, tag: &str) -> PathBuf {
        let mut name = OsString::from(".");
        name.extend([target.file_name().unwrap_or_default(), ".kleak-".as_ref(), tag.as_ref()]);
        target.with_file_name(name)
    }

    /// Fails if `path` exists.
    pub fn create(path: PathBuf, bytes: &[u8]) -> io::Result<Self> {
        let file = File::options().write(true).create_new(true).mode(PRIVATE).open(&path)?;
        let mut draft = Self { file, path: Some(path) };
        draft.file.write_all(bytes)?;
        Ok(draft)
    }

    pub fn rename_to(&mut self, target: &Path) -> io::Result<()> {
        self.path.iter().try_for_each(|path| fs::rename(path, target))?;
        self.path = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            // The failure that led here is the one to report.
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn two_paths_are_one_file_through_any_link_and_before_it_exists() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        for (link, target) in [("here", "."), ("first", "second"), ("second", "here/file"), ("loop", "loop")]
        {
            symlink(target, path(link)).unwrap();
        }
        assert!(are_one(&path("first"), &path("file")) && are_one(&path("here/new/a"), &path("new/a")));
        assert!(!are_one(&path("first"), &path("other")) && resolve(&path("loop")).is_err());

        fs::write(path("file"), "").unwrap();
        fs::hard_link(path("file"), path("twin")).unwrap();
        assert!(are_one(&path("first"), &path("twin")));
        assert!(!are_one(Path::new("/dev/null"), Path::new("/dev/null")));
    }
}
