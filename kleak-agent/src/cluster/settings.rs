//! Which cluster to ask, and for what.

use std::path::PathBuf;

use super::host_port::HostPort;

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub struct Settings {
    /// Without one, the pod's service account is used. With neither, no cluster is contacted.
    pub kubeconfig: Option<PathBuf>,
    /// More addresses of the API server.
    pub apiservers: Vec<HostPort>,
    pub service_names: bool,
    /// Whether to read the pod of a finding, for its workload and its annotation.
    pub pods: bool,
    pub events: bool,
    pub reports: bool,
    pub node: String,
    /// Tells this agent's reports from those of another agent on the same node. May be empty.
    pub release: String,
}
