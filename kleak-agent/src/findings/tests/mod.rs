//! The rules on simulated history, at the default window unless a test says otherwise.

mod bounds;
mod doubling;
mod healthy;
mod leaks;
mod lifecycle;
mod outcome;
mod random;
mod scene;
mod selectors;
mod symptoms;
mod traffic;
