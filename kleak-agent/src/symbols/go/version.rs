//! Whether an executable is Go, and of which release.

use std::ops::RangeInclusive;

use kleak_core::code::{Reason, Result};

use crate::symbols::Image;

/// The minor releases whose tables this module knows. A later one may move a field and still look plausible.
const RELEASES: RangeInclusive<u32> = 18..=27;
/// Starts the variable that `go version FILE` reads.
const MAGIC: &[u8; 14] = b"\xff Go buildinf:";
/// Set from Go 1.18: the version follows the 32-byte header as a counted string.
const FLAG_INLINE_VERSION: u8 = 2;
/// The main module is named in the second line after the version, so within two import paths of the start.
const MODULE_WITHIN: usize = 1024;

pub fn find_build_info(image: &Image) -> Result<Option<u64>> {
    image.search_data(|address, window| (window == MAGIC).then_some(address))
}

/// Gives the minor release.
pub fn check(image: &Image, build_info: u64) -> Result<u32> {
    let header = image.array::<64>(build_info)?;
    let name = if header[15] & FLAG_INLINE_VERSION == 0 {
        "a release before Go 1.18".to_owned()
    } else {
        let version = &header[33..(33 + usize::from(header[32])).min(header.len())];
        match minor_release(&String::from_utf8_lossy(version)) {
            Some(minor) if RELEASES.contains(&minor) => return Ok(minor),
            Some(minor) => format!("Go 1.{minor}"),
            None => "an unknown Go release".to_owned(),
        }
    };
    let (first, last) = RELEASES.into_inner();
    Err(Reason::GoVersion.because(format!("built with {name}; kleak reads Go 1.{first} to 1.{last}")))
}

/// After the version come the lines that `go version -m` prints: the main package's path, and then its module's.
pub fn main_module(image: &Image, build_info: u64) -> Result<Option<String>> {
    let bytes = image.up_to(build_info, MODULE_WITHIN)?;
    let text = String::from_utf8_lossy(&bytes);
    let module = text.split_once("\nmod\t").and_then(|(_, rest)| rest.split_once('\t'));
    Ok(module.map(|(path, _)| path.to_owned()).filter(|path| path != "command-line-arguments"))
}

fn minor_release(version: &str) -> Option<u32> {
    version.split_once("go1.")?.1.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vendor_and_development_builds_have_a_release() {
        for version in ["go1.22", "go1.22.3", "go1.22rc1", "go1.22.5 X:boringcrypto", "devel go1.22-8f2e1c"] {
            assert_eq!(minor_release(version), Some(22), "{version}");
        }
        assert_eq!(minor_release("unknown"), None);
    }
}
