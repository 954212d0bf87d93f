//! The palette. Colour only repeats what the words say.

use ratatui::style::Style;

use crate::{findings::Class, report::Finding};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dim();
pub const LEAK: Style = Style::new().red().bold();
pub const SYMPTOM: Style = Style::new().yellow().bold();
pub const HEALTHY: Style = Style::new().green();
pub const NEUTRAL: Style = Style::new().cyan();

pub fn of_class(class: Class) -> Style {
    if class == Class::Leak { LEAK } else { SYMPTOM }
}

/// A finding that asks for nothing, because it is muted or over, has no colour.
pub fn of_finding(finding: &Finding) -> Style {
    if finding.muted || finding.cleared.is_some() { STRONG } else { of_class(finding.class) }
}
