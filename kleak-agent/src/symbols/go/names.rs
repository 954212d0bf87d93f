//! Turns addresses in the code into frames, and remembers them.

use std::{rc::Rc, sync::Arc};

use kleak_core::{
    code::{
        Frame, Reason, Result,
        go::{self, Role},
    },
    text::plain,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::functions::{Call, Functions};
use crate::symbols::Image;

/// What one executable's cache may hold.
const MAX_BYTES: usize = 4 << 20;
/// A generous allowance for the allocation and the table slot behind each item.
const ITEM_BYTES: usize = 64;

/// What is known about a return address.
#[derive(Debug)]
pub struct Location {
    /// Innermost first.
    pub frames: Vec<(Frame, Role)>,
    pub frame_size: Option<u32>,
    /// The highest among the frames, in the order of [`Role`].
    pub role: Role,
    /// This is `runtime.goexit`, which every stack ends in.
    pub is_stack_end: bool,
}

/// What is known about a goroutine's first function.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub is_main: bool,
    pub is_system: bool,
    /// Stands for the function, or the one that it wraps, where a return address is expected.
    pub pc: u64,
}

/// The addresses seen so far in one executable.
#[derive(Debug, Default)]
pub struct Cache {
    locations: FxHashMap<u64, Option<Rc<Location>>>,
    starts: FxHashMap<u64, Start>,
    names: FxHashSet<Arc<str>>,
    bytes: usize,
}

impl Cache {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Empties the cache if it is over `allowance` or half full, so that addresses which were seen once do not crowd out
    /// those of a later pass.
    pub fn trim(&mut self, allowance: usize) {
        if self.bytes > allowance.min(MAX_BYTES / 2) {
            *self = Self::default();
        }
    }

    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.bytes += ITEM_BYTES + bytes;
        if self.bytes > MAX_BYTES {
            return Err(Reason::TooLarge.because("its goroutines are in too many different functions"));
        }
        Ok(())
    }

    fn intern(&mut self, name: &str) -> Result<Arc<str>> {
        if let Some(known) = self.names.get(name) {
            return Ok(known.clone());
        }
        self.charge(name.len())?;
        let name = Arc::<str>::from(name);
        self.names.insert(name.clone());
        Ok(name)
    }

    fn frame(&mut self, call: &Call) -> Result<(Frame, Role)> {
        self.charge(0)?;
        let function = self.intern(&go::without_type_arguments(&plain(&call.function)))?;
        let role = if call.is_wrapper { Role::Hidden } else { Role::of(&function) };
        Ok((Frame { function, file: self.intern(&plain(&call.file))?, line: call.line }, role))
    }
}

/// A cache together with the executable that fills it.
pub struct Symbols<'a> {
    pub image: Image<'a>,
    pub functions: &'a Functions,
    pub cache: &'a mut Cache,
}

impl Symbols<'_> {
    /// `None` outside the executable's Go code.
    pub fn location(&mut self, return_address: u64) -> Result<Option<Rc<Location>>> {
        // The call is the instruction before the one that it returns to.
        let pc = return_address.wrapping_sub(1);
        if let Some(known) = self.cache.locations.get(&pc) {
            return Ok(known.clone());
        }
        if !self.functions.covers(pc) {
            return Ok(None);
        }
        self.cache.charge(size_of::<Location>())?;
        let location = self.look_up(pc)?.map(Rc::new);
        self.cache.locations.insert(pc, location.clone());
        Ok(location)
    }

    fn look_up(&mut self, pc: u64) -> Result<Option<Location>> {
        let Some(function) = self.functions.containing(&self.image, pc)? else { return Ok(None) };
        let calls = self.functions.calls(&self.image, &function, pc)?;
        let frames = calls.iter().map(|call| self.cache.frame(call)).collect::<Result<Vec<_>>>()?;
        Ok(Some(Location {
            frame_size: self.functions.frame_size(&self.image, &function, pc)?,
            role: frames.iter().map(|(_, role)| *role).max().unwrap_or(Role::Hidden),
            is_stack_end: calls.last().is_some_and(|call| call.function == b"runtime.goexit"),
            frames,
        }))
    }

    pub fn start(&mut self, entry: u64) -> Result<Start> {
        if let Some(&known) = self.cache.starts.get(&entry) {
            return Ok(known);
        }
        self.cache.charge(0)?;
        let mut start = Start { is_main: false, is_system: false, pc: 0 };
        if let Some(function) = self.functions.containing(&self.image, entry)? {
            let name = self.functions.name(&self.image, &function)?;
            start.is_main = name == b"runtime.main";
            start.is_system = go::starts_system_goroutine(&name);
            start.pc = self.functions.wrapped(&self.image, &function)?.unwrap_or(entry) + 1;
        }
        self.cache.starts.insert(entry, start);
        Ok(start)
    }
}
