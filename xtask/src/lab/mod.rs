//! The lab: sandbox pods on the real kernel, and a real agent that watches only them.
//!
//! A sandbox pod is a cgroup laid out as the kubelet does, a container link and a private network namespace.

mod agent;
pub mod bpf;
mod janitor;
mod metrics;
mod network;
mod pair;
mod pod;
pub mod process;
pub mod programs;
mod sandbox;

pub use agent::{Agent, http_get, metrics_address};
pub use janitor::{Janitor, remove_cgroup};
pub use metrics::{Metrics, Sample};
pub use network::Network;
pub use pair::{Cast, Pair};
pub use pod::Pod;
pub use sandbox::{Lab, kleak_as_nobody, kubeconfig, own_cgroup, pod_uid};

pub use crate::running::{Program, Running};
