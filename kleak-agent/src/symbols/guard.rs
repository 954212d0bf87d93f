//! Checks the privilege to read other processes, and keeps a panic in a reader from ending the agent.

use std::{cell::Cell, panic};

use kleak_core::code::{Reason, Result};
use rustix::thread::{CapabilitySet, capabilities};

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Fails, with the fix, unless this process may read the memory of others, as `flag` asks it to.
pub fn check_privilege(flag: &str) -> anyhow::Result<()> {
    anyhow::ensure!(
        capabilities(None)?.effective.contains(CapabilitySet::SYS_PTRACE),
        "{flag} needs CAP_SYS_PTRACE: run as root, or add SYS_PTRACE to the container's capabilities"
    );
    Ok(())
}

/// Runs a reader. Should it panic on what a process gives it, only that process goes unread.
pub fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = IS_GUARDED.replace(true);
    // What a reader leaves half done is a cache, whose entries are each whole or absent.
    let result = panic::catch_unwind(panic::AssertUnwindSafe(read));
    IS_GUARDED.set(outer);
    result.unwrap_or_else(|_| Err(Reason::Binary.because("reading it ran into a bug in kleak")))
}

/// Makes a panic outside [`guarded`] end the process. The agent would otherwise run on without one of its threads.
pub fn abort_on_other_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if IS_GUARDED.get() {
            tracing::debug!("a reader {panic}");
        } else {
            report(panic);
            std::process::abort();
        }
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_panics_makes_its_process_unsupported() {
        let result = guarded(|| Ok(Vec::<u8>::new()[std::hint::black_box(1)]));
        assert_eq!((result.unwrap_err().reason, IS_GUARDED.get()), (Reason::Binary, false));
    }
}
