//! The few fields of Services and their endpoints that give an address its name. The rest is never kept.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Instant,
};

use kleak_core::{observation::Endpoint, text::plain};
use serde::{Deserialize, de::DeserializeOwned};

use super::names::Directory;

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Any pod may have a server of its own on these, so on loopback they do not point to the API server.
const COMMON_PORTS: [u16; 2] = [443, 8443];

/// Bounds the endpoints of one object. A Service has at most two addresses, each with at most 65,536 ports.
const MAX_PAIRS: usize = 2 << 16;

/// A kind of object that the directory follows.
pub trait Object: DeserializeOwned + Send + 'static {
    fn metadata(&self) -> &Metadata;

    /// Its TCP addresses.
    fn endpoints(&self) -> Vec<Endpoint>;

    /// Records one object of a list, or one change. A deleted object has no endpoints.
    fn set(directory: &Directory, name: Arc<str>, endpoints: Vec<Endpoint>);

    fn begin_list(_: &Directory) {}

    /// Forgets the objects that the list did not have, if this kind is ever forgotten.
    fn end_list(_: &Directory) {}
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    namespace: String,
    name: String,
    pub resource_version: String,
    /// On a page of a list: the token for the next, or empty on the last.
    #[serde(rename = "continue")]
    pub next_page: String,
}

impl Metadata {
    pub fn qualified_name(&self) -> Arc<str> {
        plain(format!("{}/{}", self.namespace, self.name).as_bytes()).into()
    }
}

#[derive(Deserialize)]
struct Port {
    port: Option<u16>,
    protocol: Option<String>,
}

/// Every pair of an address and a TCP port. A headless Service's address, `None`, gives none.
fn pairs<'a>(addresses: impl Iterator<Item = &'a String>, ports: Option<&[Port]>) -> Vec<Endpoint> {
    let ports = ports.unwrap_or_default().iter();
    let ports = ports.filter(|port| port.protocol.as_deref().is_none_or(|name| name == "TCP"));
    addresses
        .filter_map(|address| address.parse::<IpAddr>().ok())
        .flat_map(|ip| ports.clone().filter_map(move |port| Some(SocketAddr::new(ip, port.port?).into())))
        .take(MAX_PAIRS)
        .collect()
}

#[derive(Deserialize)]
pub struct Service {
    metadata: Metadata,
    #[serde(default)]
    spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
struct ServiceSpec {
    #[serde(rename = "clusterIP")]
    cluster_ip: Option<String>,
    /// The first is `cluster_ip`; a second is of the other address family.
    #[serde(rename = "clusterIPs")]
    cluster_ips: Option<Vec<String>>,
    ports: Option<Vec<Port>>,
}

impl Object for Service {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn endpoints(&self) -> Vec<Endpoint> {
        let ServiceSpec { cluster_ip, cluster_ips, ports } = &self.spec;
        pairs(cluster_ips.as_deref().unwrap_or(cluster_ip.as_slice()).iter(), ports.as_deref())
    }

    fn set(directory: &Directory, name: Arc<str>, endpoints: Vec<Endpoint>) {
        directory.set_service(name, &endpoints);
    }

    fn begin_list(directory: &Directory) {
        directory.begin_services();
    }

    fn end_list(directory: &Directory) {
        directory.end_services();
    }
}

/// Only the API server's own is ever asked for.
#[derive(Deserialize)]
pub struct EndpointSlice {
    metadata: Metadata,
    endpoints: Option<Vec<Backend>>,
    ports: Option<Vec<Port>>,
}

#[derive(Deserialize)]
struct Backend {
    addresses: Vec<String>,
}

impl Object for EndpointSlice {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn endpoints(&self) -> Vec<Endpoint> {
        let addresses = self.endpoints.iter().flatten().flat_map(|backend| &backend.addresses);
        let mut endpoints = pairs(addresses, self.ports.as_deref());
        // The server calls itself over loopback, and a proxy on each node often listens there too.
        if let Some(&Endpoint { port, .. }) = endpoints.first().filter(|it| !COMMON_PORTS.contains(&it.port))
        {
            endpoints.extend(LOOPBACK.map(|ip| Endpoint { ip, port }));
        }
        endpoints
    }

    fn set(directory: &Directory, name: Arc<str>, endpoints: Vec<Endpoint>) {
        directory.set_apiserver(&name, endpoints, Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn loopback_is_the_api_server_only_on_a_port_that_is_peculiar_to_it() {
        let endpoints = |port: u16| {
            let slice = json!({"metadata": {}, "endpoints": [{"addresses": ["10.0.0.1"]}], "ports": [{"port": port}]});
            EndpointSlice::deserialize(slice)
                .unwrap()
                .endpoints()
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
        };
        assert_eq!(endpoints(6443), ["10.0.0.1:6443", "127.0.0.1:6443", "[::1]:6443"]);
        assert_eq!(endpoints(443), ["10.0.0.1:443"]);
    }
}
