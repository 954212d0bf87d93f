//! A place in a program's source.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

/// A function, and a line in it. Both names have been through [`crate::text::plain`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    /// With its import path, as in `net/http.(*conn).serve`.
    pub function: Arc<str>,
    pub file: Arc<str>,
    /// 0 where only the function is known.
    #[serde(default, skip_serializing_if = "is_unknown")]
    pub line: u32,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_unknown(line: &u32) -> bool {
    *line == 0
}

impl Frame {
    /// Code that the executable does not describe, such as a plugin's.
    pub fn unknown() -> Self {
        Self { function: "unknown".into(), file: "".into(), line: 0 }
    }

    /// `FILE:LINE`, or the file alone.
    pub fn position(&self) -> String {
        if self.line == 0 { self.file.to_string() } else { format!("{}:{}", self.file, self.line) }
    }

    /// As in `shop/audit.go:41 auditStock`.
    pub fn brief(&self) -> String {
        let start = self.file.rmatch_indices('/').nth(1).map_or(0, |(slash, _)| slash + 1);
        // On the JVM, the file already gives the package and the class.
        let class = self.file.rsplit_once('.').map_or("", |(stem, _)| stem).replace('/', ".") + ".";
        let function = self.short_function();
        let function = [&class, "main."].iter().find_map(|it| function.strip_prefix(it)).unwrap_or(function);
        format!("{} {function}", &self.position()[start..])
    }

    /// The function without the folders of its import path, as in `http.(*conn).serve`.
    pub fn short_function(&self) -> &str {
        self.function.rsplit_once('/').map_or(&self.function, |(_, name)| name)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.rsplit_once('/').map_or(&*self.file, |(_, name)| name);
        write!(formatter, "{} ({file}:{})", self.short_function(), self.line)
    }
}

/// A frame of a captured stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub frame: Frame,
    /// It is the program's own code, and not a library's.
    pub is_own: bool,
}
