//! Lays results out for people: as styled lines, which `top` draws and the other commands print.

pub mod plot;
pub mod prose;
pub mod style;
pub mod table;
mod terminal;

pub use terminal::{Screen, json, print, show, write};
