//! The program that an armed process runs, whatever its runtime.

use std::{fs::File, rc::Rc};

use kleak_common::trace::{Armed, GoLayout};
use kleak_core::code::{Call, Reason, Result, Unsupported};
use rustc_hash::FxHashMap;

use crate::symbols::{
    DynamicSymbols, FileId, Image, Live, Run,
    go::{self, Binary, Cache},
    java::Machine,
    python::Interpreter,
};

/// Executables that are remembered. A build runs the same few again and again.
const MAX_EXECUTABLES: usize = 64;

type GoExecutable = Rc<(Binary, GoLayout)>;

pub enum Program {
    /// Its file stays open, so that its last stacks can be named after it has ended and been deleted, as a test is.
    Go {
        executable: GoExecutable,
        file: File,
        names: Cache,
    },
    Python(Interpreter),
    Java(Box<Machine>),
}

/// What is known of each executable: `None` if it is not Go.
#[derive(Default)]
pub struct Executables(FxHashMap<FileId, Result<Option<GoExecutable>>>);

impl Program {
    pub fn of(run: &Run, known: &mut Executables) -> Result<Self> {
        let (file, id) = run.open()?.ok_or_else(ended)?;
        if known.0.len() >= MAX_EXECUTABLES {
            known.0.clear();
        }
        let parse = || {
            let Some(binary) = Binary::parse(&file)? else { return Ok(None) };
            let layout = go::stack_layout(&binary, &Image::new(&file, &binary.elf))?;
            Ok(Some(Rc::new((binary, layout))))
        };
        if let Some(executable) = known.0.entry(id).or_insert_with(parse).clone()? {
            return Ok(Self::Go { executable, file, names: Cache::default() });
        }
        let executable = DynamicSymbols::of_executable(run, &file);
        let find = |memory: &Live| match Interpreter::find(run, &executable, memory)? {
            Some(interpreter) => Ok(Some(Self::Python(interpreter))),
            None => Ok(Machine::find(run, memory)?.map(|machine| Self::Java(machine.into()))),
        };
        let program: Result<_> = run.read(find).ok_or_else(ended)?;
        program?.ok_or_else(|| Reason::Binary.because("it is not Go, Python or a HotSpot JVM"))
    }

    /// Tells the kernel how to walk its stacks.
    pub fn arm(&self, run: &Run, armed: &mut Armed) {
        armed.stack_start = run.stack_start;
        match self {
            Self::Go { executable, .. } => {
                let (binary, layout) = &**executable;
                let bias = binary.elf.bias(run.code_start);
                let transport = layout.transport.map(|address| address.wrapping_add(bias));
                (armed.runtime, armed.go) = (Armed::GO, GoLayout { transport, ..*layout });
            }
            Self::Python(interpreter) => (armed.runtime, armed.python) = (Armed::PYTHON, interpreter.layout),
            Self::Java(machine) => (armed.runtime, armed.java) = (Armed::JAVA, machine.layout),
        }
    }

    /// For Go: its offsets, and what the loader has added to its addresses.
    pub fn go(&self, run: &Run) -> Option<(GoLayout, u64)> {
        let Self::Go { executable, .. } = self else { return None };
        Some((executable.1, executable.0.elf.bias(run.code_start)))
    }

    /// Names what the kernel has captured.
    pub fn calls(&mut self, run: &Run, words: &[u64]) -> Result<Vec<Call>> {
        match self {
            Self::Go { executable, file, names } => {
                let binary = &executable.0;
                names.trim(usize::MAX);
                let symbols = binary.symbols(file, names);
                go::Stacks { binary, symbols, bias: binary.elf.bias(run.code_start) }.calls(words)
            }
            Self::Python(interpreter) => {
                run.read(|memory| interpreter.calls(memory, words)).ok_or_else(ended)?
            }
            Self::Java(machine) => run.read(|memory| machine.calls(memory, words)).ok_or_else(ended)?,
        }
    }
}

fn ended() -> Unsupported {
    Reason::Memory.because("it has ended")
}
