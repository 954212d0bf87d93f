//! Stands in for `findings::{Settings, Selector}` until they exist.

use std::time::Duration;

pub type Selector = String;

pub struct Settings {
    pub window: Duration,
    pub interval: Duration,
    pub stale_after: Duration,
    pub watch_timeout: Duration,
    pub ignore: Vec<Selector>,
    pub node: String,
}
