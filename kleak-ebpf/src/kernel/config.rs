//! What the agent has found out about this kernel, and what it asks of the programs.

use kleak_common::{births::Call, config::Config, field::Field};

/// The agent overwrites this before loading, so every read of it has to be volatile.
#[unsafe(no_mangle)]
pub static CONFIG: Config = Config {
    scope: 0,
    pid_namespace: 0,
    agent: 0,
    watches_endings: 0,
    loads_directly: 0,
    captures_stacks: 0,
    offsets: [0; _],
    calls: [Call { action: 0, of_type: 0 }; _],
};

#[inline(always)]
pub fn setting<T: Copy>(place: &'static T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(place) }
}

#[inline(always)]
pub fn offset(field: Field) -> usize {
    setting(&CONFIG.offsets[field as usize]).into()
}

/// Whether this kernel has an optional member. An absent one has offset 0, so this fails for a structure's first.
#[inline(always)]
pub fn has_member(field: Field) -> bool {
    offset(field) != 0
}

#[inline(always)]
pub fn watches_endings() -> bool {
    setting(&CONFIG.watches_endings) != 0
}

/// Whether a read of a [`super::Untyped`] is a plain load.
#[inline(always)]
pub fn loads_directly() -> bool {
    setting(&CONFIG.loads_directly) != 0
}

#[inline(always)]
pub fn captures_stacks() -> bool {
    setting(&CONFIG.captures_stacks) != 0
}

/// What the system call with this number does to descriptors.
#[inline(always)]
pub fn system_call(number: u64) -> Option<Call> {
    let call = CONFIG.calls.get(number as usize)?;
    Some(Call { action: setting(&call.action), of_type: setting(&call.of_type) })
}

/// The cgroup whose subtree is in scope, or 0.
#[inline(always)]
pub fn scope() -> u64 {
    setting(&CONFIG.scope)
}

#[inline(always)]
pub fn is_agent(pid: u32) -> bool {
    setting(&CONFIG.agent) == u64::from(pid)
}
