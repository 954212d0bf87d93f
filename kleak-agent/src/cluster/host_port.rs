//! An address of the API server, as people write it.

use std::{fmt, io, net::Ipv6Addr, str::FromStr};

use hyper::Uri;
use kleak_core::observation::Endpoint;

/// A host name or IP address, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPort {
    /// An IPv6 address has no brackets here.
    host: String,
    port: u16,
}

impl HostPort {
    /// Every address that the host has now.
    pub async fn resolve(&self) -> io::Result<Vec<Endpoint>> {
        Ok(tokio::net::lookup_host((self.host.as_str(), self.port)).await?.map(Endpoint::from).collect())
    }
}

impl FromStr for HostPort {
    type Err = String;

    /// Reads `HOST:PORT`, `[IPV6]:PORT`, or a URL as in a kubeconfig.
    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str = "write HOST:PORT, [IPV6]:PORT or https://HOST[:PORT]";
        let uri = Uri::from_str(text.trim()).map_err(|_| format!("not an address: {FORMS}"))?;
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        let host = uri.host().unwrap_or_default();
        let Some(port) = authority.strip_prefix(host).filter(|_| !host.is_empty()) else {
            return Err(format!("not an address: {FORMS}"));
        };
        let port = match (port.strip_prefix(':'), uri.scheme_str()) {
            (Some(port), _) => port
                .parse()
                .ok()
                .filter(|&port| port > 0)
                .ok_or_else(|| format!("the port must be a number from 1 to 65535, not {port:?}"))?,
            (None, Some("https")) => 443,
            (None, Some("http")) => 80,
            (None, _) => return Err(format!("the port is missing: {FORMS}")),
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ip) => Ipv6Addr::from_str(ip).map_err(|_| format!("{ip} is no IPv6 address"))?.to_string(),
            None => host.to_owned(),
        };
        Ok(Self { host, port })
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(formatter, "[{host}]:{port}")
        } else {
            write!(formatter, "{host}:{port}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_paste_them() {
        for (text, meaning) in [
            ("10.0.0.1:6443", "10.0.0.1:6443"),
            (" api.example:6443\n", "api.example:6443"),
            ("[FD00::0:1]:6443", "[fd00::1]:6443"),
            ("https://api.example:6443/", "api.example:6443"),
            ("HTTPS://api.example/k8s/clusters/local", "api.example:443"),
            ("https://[::1]", "[::1]:443"),
        ] {
            assert_eq!(text.parse::<HostPort>().unwrap().to_string(), meaning);
        }
    }

    #[test]
    fn a_bad_address_is_refused_with_its_cause() {
        for (text, cause) in [
            ("", "HOST:PORT"),
            (":6443", "HOST:PORT"),
            ("api.example", "port is missing"),
            ("api.example:0", "1 to 65535"),
            ("api.example:65536", "1 to 65535"),
            ("https://api.example:https", "1 to 65535"),
            ("fd00::1:6443", "[IPV6]:PORT"),
            ("[nonsense]:6443", "no IPv6 address"),
        ] {
            let error = text.parse::<HostPort>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
