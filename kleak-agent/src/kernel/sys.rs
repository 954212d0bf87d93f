//! The agent's only unsafe code: what neither aya nor rustix wraps.

#![expect(unsafe_code, reason = "system calls with no safe wrapper")]

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use aya::maps::{HashMap, IterableMap, MapData};
use aya_obj::generated::{HW_BREAKPOINT_X, PERF_EVENT_IOC_SET_BPF, bpf_cmd, perf_event_attr, perf_type_id};
use bytemuck::Pod;

/// Lets aya take any plain data as a key, value or global.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: `bytemuck::Pod` promises what `aya::Pod` asks for: no padding, and valid for any bytes.
unsafe impl<T: Pod> aya::Pod for Plain<T> {}

/// Lets glibc give memory back. To be called before any thread starts.
///
/// glibc can trim only its first arena, so all threads share that one. They allocate too little to contend for it.
/// The thresholds are fixed because glibc raises them once a large block is freed, and then keeps far more in reserve.
pub fn tune_allocator() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets parameters of the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        // An ordinary node's census fits in this, and so costs no page faults.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

/// Gives freed heap pages back to the kernel, which glibc does not do for pages below a live allocation.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and has no precondition.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Asks the scheduler to give the calling thread its share of the processor in the shortest turns that it offers.
///
/// A thread that is preempted then runs again sooner, which matters if it holds a lock of another process. It gets no
/// more time in all. Kernels before Linux 6.12 ignore the request.
pub fn take_short_turns() {
    const SHORTEST_TURN_NS: u64 = 100_000;
    // SAFETY: any bytes are a valid `sched_attr`, and the kernel reads or writes no more than the size given.
    let has_failed = unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of::<libc::sched_attr>(), 0) != 0
            || {
                attributes.sched_runtime = SHORTEST_TURN_NS;
                libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) != 0
            }
    };
    if has_failed {
        tracing::debug!("cannot ask the scheduler for short turns: {}", io::Error::last_os_error());
    }
}

/// The descriptor that a system call has just returned.
///
/// # Safety
///
/// Nothing else may own the descriptor.
unsafe fn owned(result: libc::c_long) -> io::Result<OwnedFd> {
    let fd = i32::try_from(result).ok().filter(|fd| *fd >= 0).ok_or_else(io::Error::last_os_error)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Attaches a program to the tracepoint that it was loaded for. aya's way needs the `Ebpf`, which another thread owns.
pub fn attach_tracepoint(program: BorrowedFd) -> io::Result<OwnedFd> {
    // The `raw_tracepoint` member of `union bpf_attr`: no name, and the program.
    let attributes = [0, u64::from(program.as_raw_fd().cast_unsigned())];
    let command = bpf_cmd::BPF_RAW_TRACEPOINT_OPEN as libc::c_int;
    // SAFETY: the kernel reads no more than the size given, and returns a new descriptor.
    unsafe { owned(libc::syscall(libc::SYS_bpf, command, attributes.as_ptr(), size_of_val(&attributes))) }
}

/// Runs `program` each time that a thread is about to execute the instruction at `address`. Its code is not changed.
///
/// Unlike aya's, this breakpoint passes to new threads and not to new processes, and ends with an `exec`.
pub fn breakpoint(thread: i32, address: u64, program: Option<BorrowedFd>) -> io::Result<OwnedFd> {
    const PERF_FLAG_FD_CLOEXEC: libc::c_ulong = 8;
    // SAFETY: any bytes are a valid `perf_event_attr`.
    let mut event: perf_event_attr = unsafe { std::mem::zeroed() };
    event.size = size_of_val(&event).try_into().map_err(io::Error::other)?;
    (event.type_, event.bp_type) = (perf_type_id::PERF_TYPE_BREAKPOINT as u32, HW_BREAKPOINT_X);
    event.__bindgen_anon_1.sample_period = 1;
    event.__bindgen_anon_3.bp_addr = address;
    event.__bindgen_anon_4.bp_len = if cfg!(target_arch = "x86_64") { 8 } else { 4 };
    event.set_inherit(1);
    event.set_inherit_thread(1);
    event.set_remove_on_exec(1);
    event.set_exclude_kernel(1);
    event.set_exclude_hv(1);
    // SAFETY: the kernel reads no more than `event.size`, and returns a new descriptor.
    let event = unsafe {
        owned(libc::syscall(
            libc::SYS_perf_event_open,
            &raw const event,
            thread,
            -1,
            -1,
            PERF_FLAG_FD_CLOEXEC,
        ))?
    };
    // SAFETY: the request takes a descriptor, and no pointer.
    let attach = |program: BorrowedFd| unsafe {
        libc::syscall(libc::SYS_ioctl, event.as_raw_fd(), PERF_EVENT_IOC_SET_BPF, program.as_raw_fd())
    };
    if program.is_some_and(|program| attach(program) != 0) {
        return Err(io::Error::last_os_error());
    }
    Ok(event)
}

/// Removes every entry of a hash map, and shows each to `visit`.
pub fn drain<K: Pod, V: Pod>(
    map: &HashMap<MapData, Plain<K>, Plain<V>>,
    mut visit: impl FnMut(&K, &V),
) -> io::Result<()> {
    const BATCH: u32 = 256;

    /// The `batch` member of `union bpf_attr`.
    #[repr(C)]
    struct Attributes {
        in_batch: u64,
        out_batch: u64,
        keys: u64,
        values: u64,
        count: u32,
        map_fd: i32,
        flags: [u64; 2],
    }

    let fd: BorrowedFd = map.map().fd().as_fd();
    let (mut keys, mut values) = (vec![K::zeroed(); BATCH as usize], vec![V::zeroed(); BATCH as usize]);
    // A hash map's position is a bucket number.
    let mut bucket = 0_u32;
    loop {
        let position = (&raw mut bucket).expose_provenance() as u64;
        let mut attributes = Attributes {
            in_batch: position,
            out_batch: position,
            keys: keys.as_mut_ptr().expose_provenance() as u64,
            values: values.as_mut_ptr().expose_provenance() as u64,
            count: BATCH,
            map_fd: fd.as_raw_fd(),
            flags: [0; 2],
        };
        // SAFETY: both buffers hold `count` elements, and aya has checked their sizes against the map's.
        let status = unsafe {
            libc::syscall(
                libc::SYS_bpf,
                bpf_cmd::BPF_MAP_LOOKUP_AND_DELETE_BATCH as libc::c_int,
                &raw mut attributes,
                size_of::<Attributes>(),
            )
        };
        // ENOENT marks the last batch, which may still have entries.
        let error = (status != 0).then(io::Error::last_os_error);
        let last = error.is_some();
        if let Some(error) = error.filter(|error| error.kind() != io::ErrorKind::NotFound) {
            return Err(error);
        }
        keys.iter().zip(&values).take(attributes.count as usize).for_each(|(key, value)| visit(key, value));
        if last {
            return Ok(());
        }
    }
}
