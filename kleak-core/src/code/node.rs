//! Tells a Node program's own files from those of its packages.

use super::Frame;

/// The innermost package under `node_modules` that a frame belongs to, with its scope.
pub fn package(frame: &Frame) -> Option<&str> {
    let (_, path) = frame.file.rsplit_once("/node_modules/")?;
    let (end, _) = path.match_indices('/').nth(path.starts_with('@').into())?;
    Some(&path[..end])
}

pub fn is_own(frame: &Frame) -> bool {
    !frame.file.contains("/node_modules/")
}
