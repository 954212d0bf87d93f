//! Finds the interpreter in a process, by the symbols that it exports for extension modules.

use kleak_core::code::{Reason, Result};

use crate::symbols::{DynamicSymbols, Run};

/// Addresses, as loaded.
#[derive(Clone, Debug)]
pub struct Exports {
    pub runtime: u64,
    pub code_type: u64,
    pub string_type: u64,
    pub bytes_type: u64,
    pub none: u64,
    pub release: Release,
}

#[derive(Clone, Copy, Debug)]
pub enum Release {
    /// Before 3.11: the minor release, told by a function that first appeared in it. It is 0 for any before 3.9.
    Known(u8),
    /// From 3.11, the address of `Py_Version`.
    At(u64),
}

/// Looks for the interpreter in the executable, and then in `libpython`.
pub fn find(run: &Run, executable: &DynamicSymbols) -> Result<Option<Exports>> {
    if let Some(exports) = exports(|name| executable.address(name)) {
        return Ok(Some(exports));
    }
    // `libpython3.so` only refers to the real one.
    let is_libpython = |name: &[u8]| name.starts_with(b"libpython3.") && name != b"libpython3.so";
    let Some(library) = DynamicSymbols::of_library(run, is_libpython)? else { return Ok(None) };
    // An executable that mentions one of the library's objects, as uWSGI does `None`, gets a copy that all code uses.
    let exports = exports(|name| executable.address(name).or_else(|| library.address(name)));
    exports.map(Some).ok_or_else(|| Reason::Binary.because("its libpython lacks the interpreter's symbols"))
}

fn exports(address: impl Fn(&str) -> Option<u64>) -> Option<Exports> {
    let minor =
        [("Py_NewRef", 10), ("PyCMethod_New", 9)].into_iter().find(|(name, _)| address(name).is_some());
    Some(Exports {
        runtime: address("_PyRuntime")?,
        code_type: address("PyCode_Type")?,
        string_type: address("PyUnicode_Type")?,
        bytes_type: address("PyBytes_Type")?,
        none: address("_Py_NoneStruct")?,
        release: address("Py_Version")
            .map_or(Release::Known(minor.map_or(0, |(_, minor)| minor)), Release::At),
    })
}
