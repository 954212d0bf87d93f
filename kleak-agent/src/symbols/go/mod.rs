//! What a Go executable says about its own runtime. No symbol table, DWARF or section header is needed.
//!
//! Each executable is parsed once, by small reads, and is never mapped. Its initialised data holds the Go release and the
//! linker's directory of tables, which leads to the function table. That locates a few functions of the runtime. Their
//! instructions refer to the list of goroutines, to the type `runtime.g` with its offsets, and to the wait reasons.
//!
//! Addresses in here are the linker's. A position-independent process adds its load bias to them.

mod code;
mod functions;
mod http2;
mod module;
mod names;
mod runtime;
mod stacks;
mod types;
mod version;

use std::fs::File;

use functions::{Call, Functions};
pub use http2::Http2;
use kleak_core::code::{Reason, Result};
pub use names::{Cache, Symbols};
pub use runtime::GoroutineList;
pub use stacks::{Stacks, layout as stack_layout};
pub use types::Layout;

use super::{Architecture, Image, elf::Elf};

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
    main_module: Option<String>,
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
