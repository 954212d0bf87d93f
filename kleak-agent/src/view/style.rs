//! The palette. Colour only repeats what the words say.

use ratatui::style::Style;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dim();
pub const LEAK: Style = Style::new().red().bold();
pub const SYMPTOM: Style = Style::new().yellow().bold();
pub const HEALTHY: Style = Style::new().green();
pub const NEUTRAL: Style = Style::new().cyan();
