//! Tells a Python program's own files from those of its packages.

use super::Frame;

/// Parts of the paths of installed packages, and of the standard library.
const LIBRARY_PATHS: [&str; 4] = ["/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3"];
/// The file of the one frame that stands for an event loop without Python frames of its own.
pub const NATIVE_LOOP: &str = "<event loop>";

pub fn is_own(frame: &Frame) -> bool {
    // A package's launcher, such as `bin/gunicorn`, is outermost in every stack of its main thread.
    let folder = frame.file.rsplit('/').nth(1);
    let is_launcher = &*frame.function == "<module>" && folder == Some("bin") && !frame.file.contains(".py");
    !is_launcher
        && !frame.file.starts_with("<frozen ")
        && !LIBRARY_PATHS.iter().any(|part| frame.file.contains(part))
}

/// The installed package that a frame belongs to.
pub fn package(frame: &Frame) -> Option<&str> {
    if &*frame.file == NATIVE_LOOP {
        return Some("an event loop that queues writes, as uvloop does up to 0.22");
    }
    frame.file.split_once("-packages/")?.1.split(['/', '.']).next()
}
