//! Prometheus metrics and the health endpoints.

mod catalog;
mod family;
pub mod http;
mod metrics;
mod series;

pub use metrics::{Metrics, PassReport};
