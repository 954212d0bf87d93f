//! Messages and exit statuses.

use std::fmt;

/// An error with an exit status of its own. Its message is empty if the cause has already been printed.
#[derive(Debug)]
pub struct Exit {
    pub status: u8,
    message: String,
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Exit {}

pub fn silent(status: u8) -> anyhow::Error {
    Exit { status, message: String::new() }.into()
}

pub fn misuse(cause: impl fmt::Display) -> anyhow::Error {
    Exit { status: 2, message: format!("{cause} (see kubectl kleak --help)") }.into()
}

pub fn say(words: impl fmt::Display) {
    eprintln!("kubectl kleak: {}", printable(&words.to_string()));
}

/// Removes control characters. An agent escapes what it writes into a report, but others may write reports too.
pub fn printable(text: &str) -> String {
    text.replace(|it: char| it.is_control() && it != '\n', "")
}
