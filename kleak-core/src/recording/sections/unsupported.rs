//! Why the memory of a process could not be read, as `goroutines` and `tracing` both store it.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    code::{Reason, Unsupported},
    recording::limits::Name,
};

/// The order of the reasons in a recording.
const REASONS: [Reason; 6] = [
    Reason::Permission,
    Reason::GoVersion,
    Reason::Architecture,
    Reason::Binary,
    Reason::Memory,
    Reason::TooLarge,
];

#[derive(Serialize, Deserialize)]
pub struct StoredUnsupported {
    /// An index into [`REASONS`].
    reason: usize,
    detail: Name,
}

impl StoredUnsupported {
    pub fn new(Unsupported { reason, detail }: &Unsupported) -> Self {
        Self {
            reason: REASONS.iter().take_while(|known| *known != reason).count(),
            detail: Name::new(detail),
        }
    }

    pub fn restore(self) -> Result<Unsupported> {
        let reason = *REASONS.get(self.reason).context("a reason is unknown")?;
        Ok(Unsupported { reason, detail: self.detail.0 })
    }
}
