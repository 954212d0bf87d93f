//! Fills the lab with ordinary pods.

use anyhow::Result;

use crate::{
    lab::{Lab, Network},
    workload::Puppet,
};

/// Starts `pods` pods on `network` that hold `sockets` sockets between them, half at each end, over 5 destinations each.
pub fn populate(lab: &Lab, network: &Network, pods: u32, sockets: u32) -> Result<Vec<Puppet>> {
    let pod = |index| {
        let mut app = lab
            .pod_on(network, &format!("team-{}/service-{index}-7d9f8c6b54-x2k4p", index % 10))?
            .puppet("app")?;
        app.listen(&format!("0.0.0.0:{}", 8000 + index))?;
        let count = (sockets / 2 + index) / pods;
        app.connect_to_self(Some("held"), count, 5)?;
        Ok(app)
    };
    (0..pods).map(pod).collect()
}
