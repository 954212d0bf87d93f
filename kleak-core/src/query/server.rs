//! The names that people type for a server: `svc/pg`, a destination as the metrics have it, `HOST:PORT` or `:PORT`.

use std::{fmt, net::SocketAddr, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    kinds::connections::links::Link,
    observation::{Destination, Direction, Endpoint},
    text,
};

const FORMS: &str = "name a server as in svc/pg, db/pg:5432, 10.0.0.7:5432, db.example.com:5432 or :5432";
/// The destinations that are neither a Service nor an address.
const WORDS: [Destination; 4] =
    [Destination::ApiServer, Destination::Kubelet, Destination::Other, Destination::Unknown];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Server {
    Service {
        namespace: Option<String>,
        name: String,
        port: Option<u16>,
    },
    Address(Endpoint),
    /// A host name that is not resolved yet. It must be resolved on the node, where DNS may answer differently.
    Host(String, u16),
    /// Whatever listens on this port, here or elsewhere.
    Port(u16),
    Word(Destination),
}

impl FromStr for Server {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let typed = text::plain(typed.trim().to_lowercase().as_bytes());
        if let Ok(address) = typed.parse::<SocketAddr>() {
            return Ok(Self::Address(address.into()));
        }
        if let Some(word) = WORDS.into_iter().find(|word| word.to_string() == typed) {
            return Ok(Self::Word(word));
        }
        let (name, port) = match typed.rsplit_once(':') {
            Some((name, port)) => {
                (name, Some(port.parse().map_err(|_| format!("`{port}` is not a port; {FORMS}"))?))
            }
            None => typed.parse().map_or((&*typed, None), |port| ("", Some(port))),
        };
        let is_kind = |word: &str| matches!(word, "svc" | "service" | "services");
        let is_name = |it: &str| {
            (1..=253).contains(&it.len())
                && it.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it))
        };
        let service = |namespace: Option<&str>, name: &str| Self::Service {
            namespace: namespace.map(Into::into),
            name: name.into(),
            port,
        };
        let parts: Vec<_> = name.split('/').collect();
        match (&parts[..], port) {
            ([""], Some(port)) => Ok(Self::Port(port)),
            _ if !parts.iter().all(|part| is_name(part)) => Err(FORMS.into()),
            ([host], Some(port)) => Ok(Self::Host((*host).into(), port)),
            ([kind, name], _) if is_kind(kind) => Ok(service(None, name)),
            ([namespace, name], _) => Ok(service(Some(namespace), name)),
            ([namespace, kind, name], _) if is_kind(kind) => Ok(service(Some(namespace), name)),
            _ => Err(FORMS.into()),
        }
    }
}

/// In a form that parses to the same server.
impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service { namespace, name, port } => {
                let namespace = namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
                let port = port.map(|it| format!(":{it}")).unwrap_or_default();
                write!(formatter, "{namespace}svc/{name}{port}")
            }
            Self::Address(address) => address.fmt(formatter),
            Self::Host(name, port) => write!(formatter, "{name}:{port}"),
            Self::Port(port) => write!(formatter, ":{port}"),
            Self::Word(word) => word.fmt(formatter),
        }
    }
}

impl Server {
    /// Puts a Service that was named without a namespace into `default`.
    pub fn within(mut self, default: Option<&str>) -> Self {
        if let Self::Service { namespace: namespace @ None, .. } = &mut self {
            *namespace = default.map(Into::into);
        }
        self
    }

    /// Whether it is the server of these connections, whichever end holds them.
    pub fn serves(&self, link: &Link) -> bool {
        match (self, &link.group.destination) {
            (Self::Service { namespace, name, port }, Destination::Service(known, known_port)) => {
                let (known_namespace, known_name) = known.split_once('/').unwrap_or_default();
                known_name == name
                    && namespace.as_ref().is_none_or(|it| it == known_namespace)
                    && port.is_none_or(|it| it == *known_port)
            }
            (Self::Address(address), _) => link.server == *address,
            (Self::Port(port), to) => {
                link.server.port == *port || matches!(to, Destination::Service(_, it) if it == port)
            }
            (Self::Word(word), to) => word == to && link.group.direction == Direction::Outbound,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_read_as_people_type_it() {
        for (typed, meant) in [
            (" Service/PG\n", "svc/pg"),
            ("db/pg:5432", "db/svc/pg:5432"),
            ("db/services/pg", "db/svc/pg"),
            ("[::ffff:10.0.0.7]:5432", "10.0.0.7:5432"),
            ("db.example.com:5432", "db.example.com:5432"),
            ("5432", ":5432"),
            ("apiserver", "apiserver"),
        ] {
            let server: Server = typed.parse().unwrap();
            assert_eq!((server.to_string(), meant.parse()), (meant.into(), Ok(server)));
        }
        for typed in ["", "pg", "10.0.0.7", "svc/", "db/deploy/pg", ":70000", "postgres://db:5432", "-x y:1"]
        {
            assert!(typed.parse::<Server>().unwrap_err().contains("as in svc/pg"), "{typed}");
        }
    }
}
