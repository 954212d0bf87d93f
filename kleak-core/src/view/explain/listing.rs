//! A table that is cut to its first rows.

use crate::view::{
    document::{Block, Section},
    style,
    table::Table,
};

pub const MAX_ROWS: usize = 8;

/// The first few `items` under a heading.
pub fn listing<T>(heading: &str, items: &[T], table: impl FnOnce(&[T]) -> Table) -> Section {
    let heading = match items.len() {
        0 => return Vec::new(),
        1..=MAX_ROWS => heading.to_owned(),
        all => format!("{heading} ({MAX_ROWS} of {all}; --output json has all)"),
    };
    vec![Block::Heading(heading, style::STRONG), Block::Table(table(&items[..items.len().min(MAX_ROWS)]))]
}
