//! Node: where V8 keeps what a frame runs, and the file, function and line of each frame that the kernel has captured.

mod heap;
mod packages;
mod positions;
mod release;
#[cfg(test)]
mod tests;

use kleak_common::node::{LENDER_MARK, NUMBER_SHIFT, NodeLayout, v8};
use kleak_core::code::{Call, Frame, Reason, Result, node::is_own};
use rustc_hash::FxHashMap;

use self::{
    heap::Heap,
    packages::Packages,
    release::{RELEASES, Release, TELLTALE},
};
use super::{DynamicSymbols, Memory, Run};

const SCRIPT_TYPE: u16 = 167;
const SCRIPT_SOURCE: u16 = 8;
/// In an array of bytes.
const LENGTH: u16 = 8;
const DATA: u64 = 16;
/// In a `ScopeInfo`, the number of its variables that closures use. From this many on, their names lie in a table.
const SCOPE_LOCALS: u16 = 24;
const MANY_LOCALS: u32 = 75;
/// Code that lies further into its script than this, or has a longer table, gets no line.
const MAX_SOURCE: u32 = 32 << 20;
const MAX_TABLE_BYTES: u32 = 1 << 20;
const MAX_KNOWN_LINES: usize = 4096;
/// The first frames of Node's main thread hold the address of its `Isolate`, some 400 bytes below the stack's start.
const FIRST_FRAMES_WORDS: usize = 512;

/// The V8 of one process.
#[derive(Debug)]
pub struct Engine {
    release: &'static Release,
    /// The addresses of `uv_tcp_init` and `uv_ref`.
    pub lending: [u64; 2],
    /// The address of V8's record of the main thread.
    isolate: u64,
    /// The line of each frame, by the frame's two words. Finding a line is slow: it means reading the script up to there.
    lines: FxHashMap<[u64; 2], u32>,
    packages: Packages,
}

impl Engine {
    /// `None` if the process does not run Node. A distribution builds V8 and libuv as libraries of their own.
    pub fn find(run: &Run, executable: &DynamicSymbols, memory: &impl Memory) -> Result<Option<Self>> {
        let library = |is_wanted| DynamicSymbols::of_library(run, is_wanted).map(Option::unwrap_or_default);
        let libnode = library(|name| name.starts_with(b"libnode.so"))?;
        let find = |name| executable.address(name).or_else(|| libnode.address(name));
        let Some(telltale) = find(TELLTALE) else { return Ok(None) };
        let telltale: u16 = memory.value(telltale)?;
        // With compressed pointers, as in Electron, a small integer takes half a word.
        let has_whole_pointers = find("v8dbg_SmiShiftSize").is_some_and(|at| memory.value(at) == Ok(31_u32));
        let release = RELEASES.iter().find(|it| it.shared_type == telltale && has_whole_pointers);
        let release = release.ok_or_else(|| Reason::Binary.because("it is not Node 20, 22 or 24"))?;
        let libuv = library(|name| name.starts_with(b"libuv.so"))?;
        let [Some(init), Some(lend)] =
            ["uv_tcp_init", "uv_ref"].map(|name| find(name).or_else(|| libuv.address(name)))
        else {
            return Err(Reason::Binary.because("it has no libuv"));
        };
        let packages = Packages::new(run.root());
        let isolate = main_isolate(run, memory)?;
        Ok(Some(Self { release, lending: [init, lend], isolate, lines: FxHashMap::default(), packages }))
    }

    pub fn layout(&self) -> NodeLayout {
        NodeLayout {
            tcp_init: self.lending[0],
            exit_frame: self.isolate.wrapping_add(self.release.exit_frame),
            ..self.release.layout
        }
    }

    /// Names a captured stack, innermost first. The frames of its lender follow, and `stack` gives their words by id.
    /// If all frames are in libraries, a last one names the program's dependency that brought them in, if that is known.
    pub fn calls(
        &mut self,
        memory: &impl Memory,
        words: &[u64],
        stack: impl Fn(u32) -> Vec<u64>,
    ) -> Result<Vec<Call>> {
        let words = match *words {
            [ref own @ .., LENDER_MARK, id] => [own, &stack(id.try_into().unwrap_or(0))].concat(),
            _ => words.to_vec(),
        };
        let calls = words.as_chunks().0.iter().map(|frame| self.call(&Heap(memory), *frame));
        let mut calls: Vec<_> = calls.filter_map(Result::transpose).collect::<Result<_>>()?;
        let outermost = calls.last().filter(|_| !calls.iter().any(|call| call.is_own));
        let importer = outermost.and_then(|call| self.packages.importer(&call.frame));
        calls.extend(importer.map(|frame| Call { frame, is_own: false }));
        Ok(calls)
    }

    /// `None` for code without a file: what V8 brings, and what `eval` has made.
    fn call<M: Memory>(
        &mut self,
        heap: &Heap<M>,
        words @ [function, place]: [u64; 2],
    ) -> Result<Option<Call>> {
        let (shared, layout) = (function & ((1 << NUMBER_SHIFT) - 1), &self.release.layout);
        if heap.type_of(shared)? != self.release.shared_type
            || u64::from(heap.0.member::<u16>(shared, layout.shared_number)?) != function >> NUMBER_SHIFT
        {
            return Err(Reason::Memory.because("the function of a frame has moved"));
        }
        let Some(script) = heap.typed(shared, layout.shared_script, |it| it == SCRIPT_TYPE)? else {
            return Ok(None);
        };
        let file = heap.name(script, v8::SCRIPT_NAME)?;
        if file.is_empty() || file.starts_with("node:") {
            return Ok(None);
        }
        let file = file.strip_prefix("file://").unwrap_or(&file).into();
        let mut frame = Frame { function: self.function_name(heap, shared)?.into(), file, line: 0 };
        let is_own = is_own(&frame);
        if is_own && place != 0 {
            if self.lines.len() >= MAX_KNOWN_LINES {
                self.lines.clear();
            }
            frame.line = match self.lines.get(&words) {
                Some(line) => *line,
                None => self.line(heap, shared, script, place)?.unwrap_or(0),
            };
            self.lines.insert(words, frame.line);
        }
        Ok(Some(Call { frame, is_own }))
    }

    /// A function that has run has a `ScopeInfo`. Its name follows the scope's variables, and two words later comes the
    /// name that V8 has inferred, as from `exports.audit = () => {}`.
    fn function_name<M: Memory>(&self, heap: &Heap<M>, shared: u64) -> Result<String> {
        let Release { shared_name, scope_type, scope_variables, .. } = *self.release;
        let mut name = heap.name(shared, shared_name)?;
        if let Some(scope) = heap.typed(shared, shared_name, |it| it == scope_type)? {
            let locals = heap.integer(scope, SCOPE_LOCALS)?;
            let words = u64::from(locals) + u64::from(if locals < MANY_LOCALS { locals } else { 1 });
            let after = scope.wrapping_add(words * 8);
            name = heap.name(after, scope_variables)?;
            if name.is_empty() {
                name = heap.name(after, scope_variables + 16)?;
            }
        }
        Ok(if name.is_empty() { "<anonymous>".into() } else { name })
    }

    /// `place` counts from the marked pointer to the bytecode.
    fn line<M: Memory>(&self, heap: &Heap<M>, shared: u64, script: u64, place: u64) -> Result<Option<u32>> {
        let Release { bytecode_type, positions_type, positions, bytecode: start, .. } = *self.release;
        let Some(bytecode) = self.bytecode(heap, shared, bytecode_type)? else { return Ok(None) };
        let table = heap.typed(bytecode, positions, |it| it == positions_type)?;
        let (Some(table), Some(source)) = (table, heap.string(script, SCRIPT_SOURCE)?) else {
            return Ok(None);
        };
        let length = heap.integer(table, LENGTH)?;
        if length > MAX_TABLE_BYTES {
            return Ok(None);
        }
        let table = heap.0.bytes(table.wrapping_add(DATA), length as usize)?;
        let position = positions::position(&table, place.cast_signed().wrapping_sub(i64::from(start) - 1));
        let end = heap.length(source)?.min(MAX_SOURCE);
        let Some(position) = position.filter(|it| *it < end) else { return Ok(None) };
        let mut line = 1;
        heap.read(source, position, |unit| line += u32::from(unit == u16::from(b'\n')))?;
        Ok(Some(line))
    }

    /// A function's bytecode. V8 may have replaced it with machine code since the capture, and that code points to it.
    fn bytecode<M: Memory>(&self, heap: &Heap<M>, shared: u64, of_type: u16) -> Result<Option<u64>> {
        let Some(data) = heap.object(shared, v8::SHARED_DATA)? else { return Ok(None) };
        if heap.type_of(data)? == of_type {
            return Ok(Some(data));
        }
        heap.typed(data, self.release.code_bytecode, |it| it == of_type)
    }
}

/// Finds the main thread's `Isolate`. No symbol leads to it, but its first word is 0 and its second is its own address.
fn main_isolate(run: &Run, memory: &impl Memory) -> Result<u64> {
    let words: [u64; FIRST_FRAMES_WORDS] =
        memory.value(run.stack_start.wrapping_sub(FIRST_FRAMES_WORDS as u64 * 8))?;
    let isolate = words.into_iter().rev().find(|&word| memory.value(word) == Ok([0, word]));
    isolate.ok_or_else(|| Reason::Memory.because("its V8 has not started yet"))
}
