//! Opens files at paths that an observed process has chosen, without leaving that process's file system.

use std::{
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Component, Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags, ResolveFlags, openat, openat2},
    io::Errno,
};

/// `O_PATH` needs no permission to list the folder.
const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// The process may have put anything at the path. Without `O_NONBLOCK`, opening a FIFO would wait for a writer.
const FILE: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// The folder that a process sees as `/`.
#[derive(Debug)]
pub struct Root(pub(super) PathBuf);

impl Root {
    /// Opens a regular file for reading. Neither a link nor `..` can lead out of the root.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let (root, inside) = (self.folder()?, ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS);
        let file = File::from(match openat2(&root, path, FILE, Mode::empty(), inside) {
            // A seccomp filter can refuse `openat2`. systemd's does under `DynamicUser=yes`, which kleak's unit sets.
            Err(Errno::NOSYS | Errno::PERM) => open_without_links(root, path)?,
            opened => opened?,
        });
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }

    fn folder(&self) -> rustix::io::Result<OwnedFd> {
        rustix::fs::open(&self.0, FOLDER, Mode::empty())
    }
}

/// Opens `path` one name at a time, and refuses every link and `..`. A path in `/proc/PID/maps` has neither.
fn open_without_links(root: OwnedFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    let mut parts = path.components().filter(|part| *part != Component::RootDir).peekable();
    let mut opened = root;
    while let Some(part) = parts.next() {
        let Component::Normal(name) = part else { return Err(Errno::INVAL) };
        let flags = if parts.peek().is_some() { FOLDER } else { FILE };
        opened = openat(&opened, name, flags | OFlags::NOFOLLOW, Mode::empty())?;
    }
    Ok(opened)
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use rustix::fs::{CWD, FileType, mknodat};
    use tempfile::TempDir;

    use super::*;

    /// A root that holds `/lib/libjvm.so`, beside a folder `outside` that holds another `libjvm.so`.
    fn fixture() -> (TempDir, Root) {
        let top = tempfile::tempdir().unwrap();
        for (folder, text) in [("root/lib", "inside"), ("outside", "outside")] {
            fs::create_dir_all(top.path().join(folder)).unwrap();
            fs::write(top.path().join(folder).join("libjvm.so"), text).unwrap();
        }
        let root = Root(top.path().join("root"));
        (top, root)
    }

    /// The text at `path`, read as usual and as it is where `openat2` is refused.
    fn read(root: &Root, path: &str) -> [Option<String>; 2] {
        let fallback = open_without_links(root.folder().unwrap(), Path::new(path));
        let files = [root.open(Path::new(path)).ok(), fallback.ok().map(File::from)];
        files.map(|file| io::read_to_string(file?).ok())
    }

    #[test]
    fn an_absolute_path_starts_at_the_root_of_the_process() {
        let (_top, root) = fixture();
        assert_eq!(read(&root, "/lib/libjvm.so"), [Some("inside".into()), Some("inside".into())]);
        assert_eq!(read(&root, "/lib/libjvm.so (deleted)"), [None, None]);
    }

    #[test]
    fn no_part_of_a_path_leads_out_of_the_root() {
        let (top, root) = fixture();
        symlink(top.path().join("outside"), root.0.join("absolute")).unwrap();
        symlink("../outside", root.0.join("relative")).unwrap();
        symlink(top.path().join("outside/libjvm.so"), root.0.join("last")).unwrap();
        for path in ["/absolute/libjvm.so", "/relative/libjvm.so", "/last", "/../outside/libjvm.so"] {
            assert!(root.0.join(&path[1..]).is_file(), "a plain open of {path} finds the file outside");
            assert_eq!(read(&root, path), [None, None], "{path}");
        }
    }

    #[test]
    fn a_link_that_stays_inside_the_root_is_followed_only_with_openat2() {
        let (_top, root) = fixture();
        symlink("/lib", root.0.join("link")).unwrap();
        assert_eq!(read(&root, "/link/libjvm.so"), [Some("inside".into()), None]);
    }

    #[test]
    fn a_fifo_or_a_folder_is_refused_without_waiting() {
        let (_top, root) = fixture();
        mknodat(CWD, root.0.join("fifo"), FileType::Fifo, Mode::RUSR | Mode::WUSR, 0).unwrap();
        for path in ["/fifo", "/lib", "/"] {
            assert_eq!(root.open(Path::new(path)).unwrap_err().to_string(), "it is not a regular file");
        }
    }
}
