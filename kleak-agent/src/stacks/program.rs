//! The program that an armed process runs, whatever its runtime.

use std::{fs::File, rc::Rc};

use kleak_common::trace::{Armed, GoLayout};
use kleak_core::{
    code::{Call, Reason, Result, Unsupported},
    observation::stacks::Watch,
};
use rustc_hash::FxHashMap;

use crate::symbols::{
    DynamicSymbols, FileId, Image, Live, Run,
    go::{self, Binary, Cache},
    java::Machine,
    node::Engine,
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
    Node(Box<Engine>),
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
        let find = |memory: &Live| {
            if let Some(interpreter) = Interpreter::find(run, &executable, memory)? {
                return Ok(Some(Self::Python(interpreter)));
            }
            if let Some(machine) = Machine::find(run, memory)? {
                return Ok(Some(Self::Java(machine.into())));
            }
            Ok(Engine::find(run, &executable, memory)?.map(|engine| Self::Node(engine.into())))
        };
        let program: Result<_> = run.read(find).ok_or_else(ended)?;
        program?.ok_or_else(|| Reason::Binary.because("it is not Go, Python, Node or a HotSpot JVM"))
    }

    /// Tells the kernel how to walk its stacks.
    pub fn arm(&self, run: &Run, armed: &mut Armed) {
        armed.stack_start = run.stack_start;
        match self {
            Self::Go { executable, .. } => {
                let (layout, bias) = go_layout(executable, run);
                let transport = layout.transport.map(|address| address.wrapping_add(bias));
                (armed.runtime, armed.go) = (Armed::GO, GoLayout { transport, ..layout });
            }
            Self::Python(interpreter) => (armed.runtime, armed.python) = (Armed::PYTHON, interpreter.layout),
            Self::Java(machine) => (armed.runtime, armed.java) = (Armed::JAVA, machine.layout),
            Self::Node(engine) => (armed.runtime, armed.node) = (Armed::NODE, engine.layout()),
        }
    }

    /// For Go: its offsets, and what the loader has added to its addresses.
    pub fn go(&self, run: &Run) -> Option<(GoLayout, u64)> {
        let Self::Go { executable, .. } = self else { return None };
        Some(go_layout(executable, run))
    }

    /// The watch that this runtime needs for as long as the process is armed. Only Node has one.
    pub fn watch(&self) -> Option<Watch> {
        if let Self::Node(engine) = self { Some(Watch::Loans(engine.lending)) } else { None }
    }

    /// Names what the kernel has captured. `stack` gives the words of any other stack that those refer to.
    pub fn calls(&mut self, run: &Run, words: &[u64], stack: impl Fn(u32) -> Vec<u64>) -> Result<Vec<Call>> {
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
            Self::Node(engine) => run.read(|memory| engine.calls(memory, words, stack)).ok_or_else(ended)?,
        }
    }
}

fn go_layout(executable: &GoExecutable, run: &Run) -> (GoLayout, u64) {
    (executable.1, executable.0.elf.bias(run.code_start))
}

fn ended() -> Unsupported {
    Reason::Memory.because("it has ended")
}
