//! The eBPF object, with the one link that aya cannot make: the call of a kernel function.

use kleak_common::config::CAST_PLACEHOLDER;

static OBJECT: &[u8] = include_bytes!("../../ebpf/kleak.o");

/// `BPF_JMP | BPF_CALL`, and the same with `BPF_PSEUDO_KFUNC_CALL` for its source register.
const CALL_HELPER: u64 = 0x0085;
const CALL_KERNEL_FUNCTION: u64 = 0x2085;

/// The object in words. Its sections of code are aligned, so each instruction is one. `cast` is the id of
/// `bpf_rdonly_cast` in the kernel's BTF.
pub fn linked(cast: Option<u32>) -> Vec<u64> {
    let mut words: Vec<u64> = bytemuck::pod_collect_to_vec(OBJECT);
    if let Some(id) = cast {
        let placeholder = CALL_HELPER | u64::from(CAST_PLACEHOLDER) << 32;
        for word in words.iter_mut().filter(|word| **word == placeholder) {
            *word = CALL_KERNEL_FUNCTION | u64::from(id) << 32;
        }
    }
    words
}
