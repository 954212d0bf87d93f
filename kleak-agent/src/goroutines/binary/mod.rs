//! What a Go executable says about its own runtime. No symbol table, DWARF or section header is needed.
//!
//! Addresses in here are the linker's. A position-independent process adds its load bias to them.

mod code;
mod elf;
mod functions;
mod image;
mod module;
mod runtime;
mod types;
mod version;

use std::fs::File;

pub use elf::{Architecture, Elf};
pub use functions::{Call, Functions};
pub use image::Image;
#[cfg(test)]
pub use image::READS;
pub use runtime::GoroutineList;
pub use types::Layout;

use super::unsupported::{Reason, Result};

/// A few hundred bytes that describe an executable of any size.
#[derive(Debug)]
pub struct Binary {
    pub elf: Elf,
    pub architecture: Architecture,
    pub functions: Functions,
    pub list: GoroutineList,
    pub layout: Layout,
    /// By the value of `g.waitreason`.
    pub wait_reasons: Vec<String>,
}

impl Binary {
    /// `None` if the file is not a Go program.
    pub fn parse(file: &File) -> Result<Option<Self>> {
        let Some(elf) = Elf::parse(file) else { return Ok(None) };
        let image = Image::new(file, &elf);
        let Some(build_info) = version::find_build_info(&image)? else { return Ok(None) };
        let architecture =
            elf.architecture.ok_or_else(|| Reason::Architecture.because("neither x86-64 nor arm64"))?;
        version::check(&image, build_info)?;
        let module = module::find(&image)?;
        let mut functions = Functions::new(&image, &module)?;
        let runtime = runtime::Runtime::find(&image, architecture, &mut functions)?;
        let list = runtime.goroutine_list()?;
        let layout = Layout::find(&image, &module, runtime.allocated_types())?;
        let wait_reasons = runtime.wait_reasons(&image)?;
        Ok(Some(Self { elf, architecture, functions, list, layout, wait_reasons }))
    }
}
