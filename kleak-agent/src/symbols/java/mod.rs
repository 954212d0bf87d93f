//! The `HotSpot` JVM: where it keeps its threads and its code, and which method and line a frame stands for.
//!
//! It needs no flag and no attach. The JVM describes its own structures for debuggers, in tables that it exports.

mod compiled;
mod method;
mod numbers;
mod structures;
#[cfg(test)]
mod tests;

use kleak_common::java::{CodeHeap, JavaLayout, JavaPlace};
use kleak_core::code::{Call, Frame, Reason, Result, java};
use rustc_hash::FxHashMap;

use self::{compiled::BlobLayout, method::MethodLayout, structures::Structures};
use super::{DynamicSymbols, Memory, Run};

/// The releases with long-term support. Those between them each lay out compiled code in another way.
const RELEASES: [u32; 3] = [17, 21, 25];
/// The places whose frames are remembered. Stacks that differ in one frame share all the others.
const MAX_PLACES: usize = 4096;

/// The JVM of one process. Addresses are as loaded.
pub struct Machine {
    pub layout: JavaLayout,
    methods: MethodLayout,
    blobs: BlobLayout,
    places: FxHashMap<u64, Vec<Frame>>,
}

impl Machine {
    /// `None` if the process does not run a JVM, or has not loaded it yet.
    pub fn find(run: &Run, memory: &impl Memory) -> Result<Option<Self>> {
        let library = DynamicSymbols::of_library(run, |name| name == b"libjvm.so")?;
        library.map(|library| Self::new(&Structures::read(&library, memory)?, memory)).transpose()
    }

    fn new(structures: &Structures, memory: &impl Memory) -> Result<Self> {
        if !cfg!(target_arch = "x86_64") {
            return Err(Reason::Architecture.because("the JVM is read only on x86-64"));
        }
        let release = memory.value(structures.address("Abstract_VM_Version::_vm_major_version")?)?;
        if !RELEASES.contains(&release) {
            return Err(Reason::Binary.because("its Java is not 17, 21 or 25"));
        }
        Ok(Self {
            layout: layout(structures, release, memory)?,
            methods: MethodLayout::new(structures, release)?,
            blobs: BlobLayout::new(structures, release)?,
            places: FxHashMap::default(),
        })
    }

    /// Names a captured stack, innermost first. Each word is a packed [`JavaPlace`].
    pub fn calls(&mut self, memory: &impl Memory, words: &[u64]) -> Result<Vec<Call>> {
        let mut calls = Vec::new();
        for word in words {
            if !self.places.contains_key(word) {
                let frames = match self.frames(memory, JavaPlace::unpack(*word)) {
                    Ok(frames) => frames,
                    // The code of an outer frame may have been freed since the capture. The inner frames are still right.
                    Err(_) if calls.iter().any(|call: &Call| call.is_own) => break,
                    Err(error) => return Err(error),
                };
                if self.places.len() >= MAX_PLACES {
                    self.places.clear();
                }
                self.places.insert(*word, frames);
            }
            let shown = self.places[word].iter().filter(|frame| !java::is_glue(frame));
            calls.extend(shown.map(|frame| Call { frame: frame.clone(), is_own: java::is_own(frame) }));
        }
        Ok(calls)
    }

    /// The frames at a place, innermost first. Compiled code has one for each method that was inlined there.
    fn frames(&self, memory: &impl Memory, place: JavaPlace) -> Result<Vec<Frame>> {
        let scopes = match place {
            JavaPlace::Interpreted { method, index } => vec![(method, index.into())],
            JavaPlace::Compiled { pc, compile_id } => {
                self.blobs.scopes(memory, &self.layout, pc, compile_id)?
            }
        };
        scopes.into_iter().map(|(method, index)| self.methods.frame(memory, method, index)).collect()
    }
}

/// What the kernel needs for its walk.
fn layout(structures: &Structures, release: u32, memory: &impl Memory) -> Result<JavaLayout> {
    let member = |base: u64, name| Ok(base.wrapping_add(structures.offset(name)?.into()));
    let count = |base, name| memory.value::<u32>(member(base, name)?);
    let pointer = |base, name| memory.word(member(base, name)?);
    let global = |name| memory.word(structures.address(name)?);

    // Its first thread sets up the interpreter and the code cache before it starts a second.
    let threads = structures.address("ThreadsSMRSupport::_java_thread_list")?;
    if count(memory.word(threads)?, "ThreadsList::_length")? < 2 {
        return Err(Reason::Memory.because("its JVM has not started yet"));
    }
    let (array, mut heaps, mut segment_bits) = (global("CodeCache::_heaps")?, [CodeHeap::default(); _], 0);
    for (index, heap) in (0..count(array, "GrowableArrayBase::_len")?).zip(&mut heaps) {
        let address = pointer(array, "GrowableArray<int>::_data")?.wrapping_add(u64::from(index) * 8);
        let address = memory.word(address)?;
        let (code, map) = (member(address, "CodeHeap::_memory")?, member(address, "CodeHeap::_segmap")?);
        *heap = CodeHeap {
            start: pointer(code, "VirtualSpace::_low_boundary")?,
            end: pointer(code, "VirtualSpace::_high_boundary")?,
            segment_map: pointer(map, "VirtualSpace::_low_boundary")?,
        };
        segment_bits = memory.value(member(address, "CodeHeap::_log2_segment_size")?)?;
    }
    let interpreter = global("AbstractInterpreter::_code")?;
    let start = pointer(interpreter, "StubQueue::_stub_buffer")?;
    let (handler_base, handler) = match release {
        25 => (u64::MAX, "nmethod::_deopt_handler_offset"),
        _ => (0, "CompiledMethod::_deopt_handler_begin"),
    };
    Ok(JavaLayout {
        threads,
        interpreter: [start, start.wrapping_add(count(interpreter, "StubQueue::_buffer_limit")?.into())],
        heaps,
        handler_base,
        list_length: structures.offset("ThreadsList::_length")?,
        list_threads: structures.offset("ThreadsList::_threads")?,
        thread_stack_base: structures.offset("JavaThread::_stack_base")?,
        thread_stack_size: structures.offset("JavaThread::_stack_size")?,
        thread_anchor: structures.offset("JavaThread::_anchor")?,
        method_constant: structures.offset("Method::_constMethod")?,
        constant_size: structures.size("ConstMethod")?,
        segment_bits,
        block_size: structures.size("HeapBlock")?,
        blob_frame_words: structures.offset("CodeBlob::_frame_size")?,
        blob_compile_id: structures.offset("nmethod::_compile_id")?,
        blob_handler: structures.offset(handler)?,
        blob_original_pc: structures.offset("nmethod::_orig_pc_offset")?,
        padding: [0; _],
    })
}
