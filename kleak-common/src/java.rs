//! Walks the Java frames of a `HotSpot` thread on x86-64.
//!
//! The kernel walks with this at each capture. The agent finds the same code again when it names the frames.

#![expect(clippy::inline_always, reason = "the kernel's programs are each one function")]

use bytemuck::{Pod, Zeroable};

/// A segment map leads to the start of a piece of code in at most this many hops, of up to 254 segments each.
const MAX_HOPS: usize = 12;

/// The memory of the JVM. What cannot be read is zero.
pub trait Peek {
    /// The value that lies `offset` bytes past `address`.
    fn peek<T: Pod>(&self, address: u64, offset: u16) -> T;
}

/// A part of the code cache. It has a byte for each segment, which says how far back that segment's code begins.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[expect(missing_docs, reason = "they are its addresses")]
pub struct CodeHeap {
    pub start: u64,
    pub end: u64,
    pub segment_map: u64,
}

/// Addresses in one JVM, and offsets in its structures. A *blob* is a piece of generated code with its header.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[expect(missing_docs, reason = "each names a structure and its member")]
pub struct JavaLayout {
    /// The address of the pointer to the list of threads.
    pub threads: u64,
    /// The interpreter's own code.
    pub interpreter: [u64; 2],
    pub heaps: [CodeHeap; 3],
    /// All ones where a blob has the offset of its deoptimisation handler, and zero where it has the address.
    pub handler_base: u64,
    pub list_length: u16,
    pub list_threads: u16,
    pub thread_stack_base: u16,
    pub thread_stack_size: u16,
    /// Where a thread that has left Java keeps its last [`JavaFrame`].
    pub thread_anchor: u16,
    /// A method points to its constant part, and the bytecode follows that.
    pub method_constant: u16,
    pub constant_size: u16,
    /// A segment has 2 to the power of this many bytes.
    pub segment_bits: u16,
    /// What a heap puts before each blob.
    pub block_size: u16,
    pub blob_frame_words: u16,
    pub blob_compile_id: u16,
    pub blob_handler: u16,
    pub blob_original_pc: u16,
    pub padding: [u16; 3],
}

/// The registers of one frame, in the order of `JavaFrameAnchor`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
#[expect(missing_docs, reason = "they are registers")]
pub struct JavaFrame {
    pub sp: u64,
    pub pc: u64,
    pub fp: u64,
}

/// Where one frame is in its code. It fits into one word of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants describe their fields")]
pub enum JavaPlace {
    /// The address of a method, and an index into its bytecode.
    Interpreted { method: u64, index: u16 },
    /// The low half of the address. Code is freed and its room used again, so the id tells whether it is still the same.
    Compiled { pc: u32, compile_id: u32 },
}

#[expect(clippy::cast_possible_truncation, reason = "it packs and unpacks bits")]
impl JavaPlace {
    const INTERPRETED: u64 = 1 << 63;
    const ADDRESS_BITS: u32 = 47;

    /// As a word of a stack.
    #[inline(always)]
    pub fn pack(self) -> u64 {
        match self {
            Self::Interpreted { method, index } => {
                Self::INTERPRETED | u64::from(index) << Self::ADDRESS_BITS | method
            }
            Self::Compiled { pc, compile_id } => {
                (u64::from(compile_id) << 32 | u64::from(pc)) & !Self::INTERPRETED
            }
        }
    }

    /// The reverse of [`Self::pack`].
    pub fn unpack(word: u64) -> Self {
        if word & Self::INTERPRETED == 0 {
            return Self::Compiled { pc: word as u32, compile_id: (word >> 32) as u32 };
        }
        Self::Interpreted {
            method: word & ((1 << Self::ADDRESS_BITS) - 1),
            index: (word >> Self::ADDRESS_BITS) as u16,
        }
    }
}

#[expect(clippy::cast_possible_truncation, reason = "offsets within one method or one blob are small")]
impl JavaLayout {
    /// The last Java frame of a thread that is in native code, as it is in any system call.
    #[inline(always)]
    pub fn last_frame(&self, memory: &impl Peek, thread: u64) -> Option<JavaFrame> {
        let mut frame: JavaFrame = memory.peek(thread, self.thread_anchor);
        if frame.pc == 0 {
            frame.pc = memory.peek(frame.sp.wrapping_sub(8), 0);
        }
        (frame.sp != 0).then_some(frame)
    }

    /// Gives a frame's place, and moves on to its caller. `None` at a stub without a frame size: the thread's entry,
    /// or the barrier behind which a virtual thread has parked its outer frames.
    #[inline(always)]
    pub fn step(&self, memory: &impl Peek, frame: &mut JavaFrame) -> Option<u64> {
        if (self.interpreter[0]..self.interpreter[1]).contains(&frame.pc) {
            let [bytecode, _, _, _, _, method, _, sp, fp, pc]: [u64; 10] =
                memory.peek(frame.fp.wrapping_sub(64), 0);
            *frame = JavaFrame { sp, pc, fp };
            let first =
                memory.peek::<u64>(method, self.method_constant).wrapping_add(self.constant_size.into());
            return Some(
                JavaPlace::Interpreted { method, index: bytecode.wrapping_sub(first) as u16 }.pack(),
            );
        }
        let (blob, mut place) = (self.blob(memory, frame.pc)?, frame.pc);
        let words: u32 = memory.peek(blob, self.blob_frame_words);
        if words.cast_signed() <= 0 {
            return None;
        }
        // A deoptimised frame returns to a handler, and keeps its original return address on the stack.
        if place.wrapping_sub(blob & self.handler_base) as u32 == memory.peek::<u32>(blob, self.blob_handler)
        {
            place =
                memory.peek(frame.sp.wrapping_add(memory.peek::<u32>(blob, self.blob_original_pc).into()), 0);
        }
        let sp = frame.sp.wrapping_add(u64::from(words) * 8);
        let [fp, pc]: [u64; 2] = memory.peek(sp.wrapping_sub(16), 0);
        *frame = JavaFrame { sp, pc, fp };
        Some(
            JavaPlace::Compiled { pc: place as u32, compile_id: memory.peek(blob, self.blob_compile_id) }
                .pack(),
        )
    }

    /// The blob whose code has this address.
    #[inline(always)]
    pub fn blob(&self, memory: &impl Peek, pc: u64) -> Option<u64> {
        let heap = self.heaps.iter().find(|heap| (heap.start..heap.end).contains(&pc))?;
        let mut segment = (pc - heap.start) >> (self.segment_bits % 64);
        for _ in 0..MAX_HOPS {
            match memory.peek::<u8>(heap.segment_map.wrapping_add(segment), 0) {
                0 => {
                    return Some(
                        heap.start
                            .wrapping_add(segment << (self.segment_bits % 64))
                            .wrapping_add(self.block_size.into()),
                    );
                }
                // The segment is free.
                u8::MAX => return None,
                back => segment = segment.wrapping_sub(back.into()),
            }
        }
        None
    }
}
