//! Why a process cannot be read.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Unsupported>;

/// The kind of obstacle: the `reason` label of the metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Permission,
    GoVersion,
    Architecture,
    /// The executable is not laid out as its linker leaves it.
    Binary,
    /// The process's memory is not laid out as its executable says.
    Memory,
    /// Reading on would pass one of the bounds on time and memory.
    TooLarge,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Permission => "permission",
            Self::GoVersion => "go_version",
            Self::Architecture => "architecture",
            Self::Binary => "binary",
            Self::Memory => "memory",
            Self::TooLarge => "too_large",
        }
    }

    pub fn because(self, detail: impl Into<String>) -> Unsupported {
        Unsupported { reason: self, detail: detail.into() }
    }

    /// A failed system call. A refusal is [`Reason::Permission`], whatever was being read.
    pub fn io(self, action: &str, error: &io::Error) -> Unsupported {
        let reason = if error.kind() == io::ErrorKind::PermissionDenied { Self::Permission } else { self };
        reason.because(format!("cannot {action}: {error}"))
    }
}

/// Why a process cannot be read. `detail` never quotes the process's memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsupported {
    pub reason: Reason,
    pub detail: String,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "unsupported ({}): {}", self.reason.as_str(), self.detail)
    }
}
