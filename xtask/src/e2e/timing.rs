//! The times that all cases share.

use std::time::Duration;

/// The agent's time scale. An informer that doubles every 7 seconds is then well inside what it must report.
pub const WINDOW: Duration = Duration::from_secs(30);

/// How long anything may take on a busy machine. Only a failing case waits this long.
pub const PATIENCE: Duration = Duration::from_mins(3);
