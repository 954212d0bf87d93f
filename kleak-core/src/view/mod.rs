//! Lays results out for people, as styled lines that `top` draws and the other commands print, as a page, and as JSON.

pub mod clients;
pub mod descriptors;
pub mod document;
pub mod explain;
pub mod findings;
pub mod goroutines;
pub mod groups;
pub mod html;
pub mod plot;
pub mod prose;
pub mod schema;
pub mod style;
pub mod table;
mod terminal;

pub use terminal::{Screen, UNLIMITED_WIDTH, json, print, show, write};
