//! Keeps a hook within a share of a core, by detaching it for a while.

use std::time::Duration;

/// Times are seconds of processor time.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// What one run of the hook costs the program that runs into it.
    each: f32,
    /// What the hook may cost in a second, on average. What it does not use is saved up in `left`, up to `most`.
    share: f32,
    most: f32,
    left: f32,
    /// The hook's count of runs at the last call of [`Self::allows`].
    pub runs: u32,
    is_spent: bool,
}

impl Budget {
    /// The hardware breakpoints in one process. A process may pay 2% of a core in all, and captures at sends take the rest.
    pub const BREAKPOINT: Self = Self::new(25e-6, 0.0075, 0.1);
    /// The hook on every system call of the node. A pause would miss closes, and so ends the watch. The savings are
    /// therefore large enough to see that descriptors stay open, even at half a million calls a second.
    pub const SYSTEM_CALLS: Self = Self::new(0.5e-6, 0.01, 108.0);

    const fn new(each: f32, share: f32, most: f32) -> Self {
        Self { each, share, most, left: most, runs: 0, is_spent: false }
    }

    /// Whether the hook may be attached. `elapsed` is the time since the last call, and `runs` counts all the hook's runs.
    /// Once the budget is spent, it stays so until it is full again.
    pub fn allows(&mut self, elapsed: Duration, runs: u32) -> bool {
        let spent = runs.wrapping_sub(std::mem::replace(&mut self.runs, runs)) as f32 * self.each;
        self.left = self.most.min(self.left + elapsed.as_secs_f32() * self.share) - spent;
        self.is_spent = self.left < if self.is_spent { self.most } else { 0.0 };
        !self.is_spent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of a day in which a hook is attached that would run so often in a tenth of a second.
    fn attached(mut budget: Budget, each_round: u32) -> f32 {
        let mut runs = 0_u32;
        let rounds = (0..864_000).filter(|_| {
            let is_allowed = budget.allows(Duration::from_millis(100), runs);
            runs = runs.wrapping_add(each_round * u32::from(is_allowed));
            is_allowed
        });
        rounds.count() as f32 / 864_000.0
    }

    #[test]
    fn a_cheap_hook_stays_and_a_costly_one_is_held_to_its_share() {
        assert!(attached(Budget::BREAKPOINT, 25) >= 1.0 && attached(Budget::SYSTEM_CALLS, 1500) >= 1.0);
        // Without pauses, each of these would take half of a core.
        assert!((0.005..0.008).contains(&(attached(Budget::BREAKPOINT, 2000) * 0.5)));
        assert!((0.008..0.012).contains(&(attached(Budget::SYSTEM_CALLS, 100_000) * 0.5)));
    }
}
