//! The names of addresses, and the record that they are drawn from.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;

use crate::{naming::Destination, snapshot::Endpoint};

/// The Service that stands for the API server.
const APISERVER_SERVICE: &str = "default/kubernetes";

/// How long an address stays `apiserver` after it was withdrawn. A server that shuts down removes itself from
/// its endpoints, and a load balancer's name moves on, while clients still hold or dial the old address.
const WITHDRAWN_FOR: Duration = Duration::from_hours(2);

/// The cluster's names at one moment.
#[derive(Debug, Default)]
pub struct Names(FxHashMap<Endpoint, Destination>);

impl Names {
    /// `apiserver` or a Service, if the address is one.
    pub fn get(&self, endpoint: Endpoint) -> Option<Destination> {
        self.0.get(&endpoint).cloned()
    }
}

/// The addresses of each object, by its `NAMESPACE/NAME`.
pub type Addresses = FxHashMap<Arc<str>, Vec<Endpoint>>;

/// What the background tasks have learned.
#[derive(Default)]
pub struct Directory(Mutex<Record>);

#[derive(Default)]
struct Record {
    services: Addresses,
    /// By where they were learned: a host name, or the `kubernetes` Service's endpoints.
    apiserver: Addresses,
    withdrawn: FxHashMap<Endpoint, Instant>,
    /// Built when asked for, so that a burst of changes costs one rebuild.
    names: Option<Arc<Names>>,
}

impl Directory {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn replace_services(&self, services: Addresses) {
        let mut record = self.record();
        record.services = services;
        record.names = None;
    }

    /// A Service without endpoints here is forgotten.
    pub fn set_service(&self, name: Arc<str>, endpoints: Vec<Endpoint>) {
        let mut record = self.record();
        if record.services.get(&name).map_or(&[][..], Vec::as_slice) == endpoints {
            return;
        }
        if endpoints.is_empty() {
            record.services.remove(&name);
        } else {
            record.services.insert(name, endpoints);
        }
        record.names = None;
    }

    /// An empty list changes nothing: it is what the last API server leaves behind when it stops.
    pub fn set_apiserver(&self, source: &str, endpoints: Vec<Endpoint>, now: Instant) {
        let mut record = self.record();
        if endpoints.is_empty() || record.apiserver.get(source) == Some(&endpoints) {
            return;
        }
        let before = record.apiserver.insert(source.into(), endpoints).unwrap_or_default();
        record.withdrawn.extend(before.into_iter().map(|endpoint| (endpoint, now)));
        record.names = None;
    }

    pub fn names(&self, now: Instant) -> Arc<Names> {
        let mut record = self.record();
        let Record { services, apiserver, withdrawn, names } = &mut *record;
        if withdrawn.extract_if(|_, since| now.duration_since(*since) > WITHDRAWN_FOR).count() > 0 {
            *names = None;
        }
        let build = || {
            let services = services.iter().flat_map(|(name, endpoints)| {
                endpoints.iter().map(move |&endpoint| match &**name {
                    APISERVER_SERVICE => (endpoint, Destination::ApiServer),
                    _ => (endpoint, Destination::Service(name.clone(), endpoint.port)),
                })
            });
            let apiserver = apiserver.values().flatten().chain(withdrawn.keys());
            Arc::new(Names(
                services.chain(apiserver.map(|&endpoint| (endpoint, Destination::ApiServer))).collect(),
            ))
        };
        names.get_or_insert_with(build).clone()
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use super::*;

    #[test]
    fn an_api_server_keeps_its_name_while_it_is_away_and_loses_it_once_replaced() {
        let [old, new] = [1, 2].map(|host| Endpoint::from(SocketAddr::from(([10, 0, 0, host], 6443))));
        let directory = Directory::default();
        let start = Instant::now();
        let hours = |hours| start + Duration::from_hours(hours);

        directory.set_apiserver("endpoints", vec![old], start);
        directory.set_apiserver("endpoints", vec![], start);
        assert_eq!(directory.names(hours(10)).get(old), Some(Destination::ApiServer));

        directory.set_apiserver("endpoints", vec![new], hours(10));
        assert_eq!(directory.names(hours(11)).get(old), Some(Destination::ApiServer));
        assert_eq!(directory.names(hours(13)).get(old), None);
        assert_eq!(directory.names(hours(13)).get(new), Some(Destination::ApiServer));
    }
}
