//! How each kind tells people what it has seen.

use crate::{findings::kind::FindingKind, report::evidence::Evidence};

/// What a summary may need beside what its rule has seen.
pub struct Wording<'a> {
    /// The kind that the finding had when it opened.
    pub kind: FindingKind,
    pub size: u32,
    /// As in ` to apiserver`, with the space. Empty for a whole process.
    pub place: &'a str,
    pub is_growing: bool,
}

pub trait Words {
    /// One clause, to which the rate, the origin and the forecast are added.
    fn summary(&self, wording: &Wording) -> String;

    /// The kind's own fields of the public evidence. `size` is as in [`Wording`].
    fn evidence(&self, size: u32) -> Evidence;
}

/// What `explain` tells about a finding, beyond its evidence.
pub struct Advice {
    /// What is happening, in a sentence.
    pub meaning: &'static str,
    /// What usually brings it about, the likeliest first.
    pub causes: &'static [&'static str],
    pub next_step: &'static str,
}

/// A measured value, to three decimals.
pub fn rounded(value: f32) -> f64 {
    (f64::from(value) * 1000.0).round() / 1000.0
}
