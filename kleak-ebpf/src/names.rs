//! Names the targets that a process holds many descriptors on.
//!
//! `/proc/PID/fd` would take the ptrace capability, and a path costs several times as much as all the rest of a visit.
//! So a small table counts each key within one process, and a key is named once it has come more often than usual.

use aya_ebpf::{
    helpers::generated::{bpf_d_path, bpf_probe_read_kernel},
    macros::map,
    maps::Array,
};
use kleak_common::{
    descriptor::{DescriptorEntry, NAME_BYTES, NameEntry, USUAL_REPEATS},
    field::Field,
    maps::Address,
};

use crate::{
    kernel::{Object, Output, Typed, Untyped, offset},
    maps::{scatter, value},
};

/// A new key evicts the one in its slot. Leaked descriptors lie close together, so their key is repeated before that.
const TABLE_BITS: u32 = 10;
/// The count of a key that has its name.
const NAMED: u32 = u32::MAX;
/// Each time that a process has had this many names, the next take twice the repeats.
const NAMES_PER_DOUBLING: u32 = 32;
/// The repeats double no more often than this, so that a large leak gets its name however many came before it.
const MAX_DOUBLINGS: u32 = 8;
/// Files are sampled at each power of two from this many.
const FIRST_SAMPLE: u32 = 8;
/// `sizeof(sun_path)`, and that of the family before it.
const UNIX_PATH_BYTES: u32 = 108;
const FAMILY_BYTES: u32 = 2;

#[repr(C)]
struct Counted {
    /// A key, mixed with the salt of one visit to a process.
    tag: u32,
    count: u32,
}

#[map]
static REPEATS: Array<Counted> = Array::with_max_entries(1 << TABLE_BITS, 0);
/// Too large for the stack.
#[map]
static NAME: Array<NameEntry> = Array::with_max_entries(1, 0);

/// How far the naming of one process has got.
#[repr(C)]
pub struct Progress {
    salt: u32,
    names: u32,
    files: u32,
}

impl Progress {
    /// The salt stands in for emptying the table.
    #[inline(always)]
    pub fn new(epoch: u32, tid: u32) -> Self {
        Self { salt: scatter(u64::from(epoch) << 32 | u64::from(tid), u32::BITS), names: 0, files: 0 }
    }
}

pub struct Names<'a> {
    pub output: Output,
    pub progress: &'a mut Progress,
}

impl Names<'_> {
    /// Counts a key, and says whether it is to be named now.
    #[inline(always)]
    pub fn is_due(&mut self, key: u32) -> bool {
        let tag = key ^ self.progress.salt;
        let Some(counted) = value(REPEATS.get_ptr_mut(scatter(tag.into(), TABLE_BITS))) else { return false };
        if counted.tag != tag {
            (counted.tag, counted.count) = (tag, 1);
            return false;
        }
        if counted.count == NAMED {
            return false;
        }
        counted.count += 1;
        if counted.count <= USUAL_REPEATS << (self.progress.names / NAMES_PER_DOUBLING).min(MAX_DOUBLINGS) {
            return false;
        }
        counted.count = NAMED;
        self.progress.names += 1;
        true
    }

    /// Names a file, its folder, or both.
    #[inline(always)]
    pub fn of_file(&mut self, file: Typed, entry: &DescriptorEntry) {
        if self.is_due(entry.target) {
            self.path(file, entry.target, NameEntry::PATH);
        }
        if self.is_due(entry.folder) {
            self.path(file, entry.folder, NameEntry::FOLDER);
        }
        self.progress.files += 1;
        let files = self.progress.files;
        if files >= FIRST_SAMPLE && files.is_power_of_two() {
            self.path(file, NameEntry::SAMPLE, NameEntry::FOLDER);
        }
    }

    /// As the process's own mount namespace has it.
    #[inline(always)]
    pub fn path(&self, file: Typed, key: u32, form: u32) {
        self.write(key, form, |bytes| {
            // SAFETY: the verifier checks that the first argument is a `struct path`, and the size is the buffer's.
            let length = unsafe {
                bpf_d_path(
                    (file.0 + offset(Field::Path)) as *mut _,
                    bytes.as_mut_ptr().cast(),
                    NAME_BYTES as u32,
                )
            };
            // That includes the zero byte, or is an error.
            u32::try_from(length - 1).unwrap_or(0)
        });
    }

    /// `address` is a `struct unix_address`.
    #[inline(always)]
    pub fn unix(&self, key: u32, address: Untyped) {
        self.write(key, NameEntry::PATH, |bytes| {
            let length = address.read::<u32>(Field::AddressLength).saturating_sub(FAMILY_BYTES);
            let path = address.0 + offset(Field::AddressName) + FAMILY_BYTES as usize;
            // Hidden from the optimiser, which would drop a bound that the verifier needs.
            let bounded = core::hint::black_box(length.min(UNIX_PATH_BYTES)) % 128;
            // SAFETY: the helper checks the address, and the size is below the buffer's.
            unsafe { bpf_probe_read_kernel(bytes.as_mut_ptr().cast(), bounded, path as *const _) };
            bounded
        });
    }

    #[inline(always)]
    pub fn peer(&self, key: u32, address: Address, port: u16) {
        self.write(key, NameEntry::PEER, |bytes| {
            bytes[..size_of::<Address>()].copy_from_slice(bytemuck::bytes_of(&address));
            port.into()
        });
    }

    #[inline(always)]
    pub fn number(&self, key: u32, form: u32, number: u32) {
        self.write(key, form, |_| number);
    }

    /// `fill` gives the entry's `number`.
    #[inline(always)]
    fn write(&self, key: u32, form: u32, fill: impl FnOnce(&mut [u8; NAME_BYTES]) -> u32) {
        if let Some(name) = value(NAME.get_ptr_mut(0)) {
            (name.kind, name.key, name.form) = (NameEntry::KIND, key, form);
            name.number = fill(&mut name.bytes);
            self.output.write(name);
        }
    }
}
