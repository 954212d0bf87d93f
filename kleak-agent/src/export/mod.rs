//! Prometheus metrics and the health endpoints.

mod catalog;
mod descriptors;
mod family;
mod findings;
mod goroutines;
pub mod http;
mod metrics;
mod sampling;
mod series;
mod stranded;

pub use goroutines::GoroutineSeries;
pub use metrics::{Metrics, PassReport};

#[cfg(test)]
mod tests;
pub use stranded::StrandedSeries;
