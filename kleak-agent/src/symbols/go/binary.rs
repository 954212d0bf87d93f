//! Parses a Go executable once, and keeps what every later reading needs.

use std::fs::File;

use kleak_core::code::{Reason, Result};

use super::{
    functions::Functions,
    module,
    names::{Cache, Symbols},
    runtime::{self, GoroutineList},
    types::Layout,
    version,
};
use crate::symbols::{Architecture, Image, elf::Elf};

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
    /// The path of the module that holds the program's own code, if the build has recorded one.
    pub(super) main_module: Option<String>,
}

impl Binary {
    /// `None` if the file is not a Go program.
    pub fn parse(file: &File) -> Result<Option<Self>> {
        let Some(elf) = Elf::parse(file) else { return Ok(None) };
        let image = Image::new(file, &elf);
        let Some(build_info) = version::find_build_info(&image)? else { return Ok(None) };
        let architecture =
            elf.architecture.ok_or_else(|| Reason::Architecture.because("neither x86-64 nor arm64"))?;
        let module = module::find(&image, version::check(&image, build_info)?)?;
        let mut functions = Functions::new(&image, &module)?;
        let runtime = runtime::Runtime::find(&image, architecture, &mut functions)?;
        let list = runtime.goroutine_list()?;
        let layout = Layout::find(&image, &module, runtime.allocated_types())?;
        let (wait_reasons, main_module) =
            (runtime.wait_reasons(&image)?, version::main_module(&image, build_info)?);
        Ok(Some(Self { elf, architecture, functions, list, layout, wait_reasons, main_module }))
    }

    /// Names addresses for the length of one reading. `file` is the one that was parsed.
    pub fn symbols<'a>(&'a self, file: &'a File, cache: &'a mut Cache) -> Symbols<'a> {
        Symbols { image: Image::new(file, &self.elf), functions: &self.functions, cache }
    }
}
