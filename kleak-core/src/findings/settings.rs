//! What the command line says about judging.

use std::time::Duration;

use crate::{
    observation::Owner,
    selectors::{
        pod_names::guess_workload,
        selector::{Labels, Selector},
    },
};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub window: Duration,
    pub interval: Duration,
    pub stale_after: Duration,
    pub watch_timeout: Duration,
    pub ignore: Vec<Selector>,
    pub node: String,
    /// As `uname -r` has it. A recording does not tell.
    pub kernel: Option<String>,
    /// There will be one census only, so what it suggests is reported. An agent waits until it has seen growth.
    pub one_look: bool,
}

impl Settings {
    /// Whether `--ignore` matches, for a pod that has not been read or for a host process. As in the alerts, the
    /// workload of a host process is its unit, or else its name.
    pub fn mutes(&self, labels: &Labels) -> bool {
        let workload = || match labels.owner {
            Owner { pod, .. } if !pod.is_empty() => guess_workload(pod, &self.node),
            Owner { unit, .. } if !unit.is_empty() => unit,
            Owner { process, .. } => process,
        };
        self.ignore.iter().any(|selector| selector.matches(labels, &workload))
    }
}
