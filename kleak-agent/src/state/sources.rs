//! The agent's own part of the state.

use serde::{Deserialize, Serialize};

use crate::{goroutines::Followed, naming::KnownNames, snapshot::Remembered};

/// What the stages before the detector have learned over time, and no census can tell again.
#[derive(Default, Serialize, Deserialize)]
pub struct Sources {
    pub census: Remembered,
    /// The cluster's names that are in use. The API server may be down when the agent comes back.
    pub names: KnownNames,
    pub goroutines: Followed,
}
