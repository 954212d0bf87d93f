//! Writes styled lines to a terminal, a pipe or a file.

use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};
use ratatui::{backend::IntoCrossterm, style::Style, text::Line};
use serde::Serialize;
use terminal_size::{Height, Width, terminal_size_of};

/// The width of a pipe, a file or a page, where no name is cut and no line is wrapped.
pub const UNLIMITED_WIDTH: usize = usize::MAX;
/// For a terminal that nobody has given a size, such as a serial console. It reports 0.
const DEFAULT_WIDTH: u16 = 80;

/// The width of an output, and whether it shows colour.
#[derive(Clone, Copy)]
pub struct Screen {
    /// [`UNLIMITED_WIDTH`] for a pipe or a file.
    pub width: usize,
    pub colour: bool,
}

impl Screen {
    pub const FILE: Self = Self { width: UNLIMITED_WIDTH, colour: false };

    pub fn stdout() -> Self {
        Self::of(io::stdout().is_terminal(), terminal_size_of(io::stdout()))
    }

    pub fn stderr() -> Self {
        Self::of(io::stderr().is_terminal(), terminal_size_of(io::stderr()))
    }

    fn of(is_terminal: bool, size: Option<(Width, Height)>) -> Self {
        if !is_terminal {
            return Self::FILE;
        }
        let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { width: size.map_or(DEFAULT_WIDTH, |(Width(columns), _)| columns).into(), colour }
    }

    pub fn render(self, lines: &[Line]) -> String {
        let mut text = String::new();
        for line in lines {
            for span in &line.spans {
                let style = if self.colour { line.style.patch(span.style) } else { Style::new() };
                text += &style.into_crossterm().apply(&span.content).to_string();
            }
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
        text
    }
}

/// Writes to standard output. A reader that has left, as `head` does, is not an error.
pub fn print(text: &str) -> Result<()> {
    write(io::stdout().lock(), text).context("cannot write to standard output")
}

/// Like [`print`], to any stream.
pub fn write(mut stream: impl Write, text: &str) -> io::Result<()> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Prints what `layout` makes for the width of standard output.
pub fn show(layout: impl FnOnce(usize) -> Vec<Line<'static>>) -> Result<()> {
    let screen = Screen::stdout();
    print(&screen.render(&layout(screen.width)))
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}
