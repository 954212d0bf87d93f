//! The names of addresses, and the record that they are drawn from.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use kleak_core::observation::{Destination, Endpoint};
use rustc_hash::FxHashMap;

/// The Service that stands for the API server.
const APISERVER_SERVICE: &str = "default/kubernetes";

/// How long an address stays `apiserver` after it was withdrawn. A server that shuts down removes itself from
/// its endpoints, and a load balancer's name moves on, while clients still hold or dial the old address.
const WITHDRAWN_FOR: Duration = Duration::from_hours(2);

/// The memory for Services, by [`weight`]: 60,000 with two ports each. Kubernetes is tested with 10,000.
const ROOM: usize = 16 << 20;

/// The bytes of a Service beside its name and its endpoints, with the tree's and the allocator's own.
const SERVICE_OVERHEAD: usize = 144;

/// The cluster's names at one moment.
#[derive(Debug, Default)]
pub struct Names {
    apiserver: Vec<Endpoint>,
    /// Sorted, each with its index in `services`. A hash map of names would take up to four times the memory.
    addresses: Vec<(Endpoint, u32)>,
    services: Vec<Arc<str>>,
}

impl Names {
    /// `apiserver` or a Service, if the address is one.
    pub fn get(&self, endpoint: Endpoint) -> Option<Destination> {
        if self.apiserver.contains(&endpoint) {
            return Some(Destination::ApiServer);
        }
        let index = self.addresses.binary_search_by_key(&endpoint, |(known, _)| *known).ok()?;
        Some(match &self.services[self.addresses[index].1 as usize] {
            name if &**name == APISERVER_SERVICE => Destination::ApiServer,
            name => Destination::Service(name.clone(), endpoint.port),
        })
    }
}

/// What the background tasks have learned.
#[derive(Default)]
pub struct Directory(Mutex<Record>);

#[derive(Default)]
struct Record {
    /// By `NAMESPACE/NAME`.
    services: BTreeMap<Arc<str>, Service>,
    /// The sum of [`weight`] over `services`.
    weight: usize,
    has_overflowed: bool,
    /// By where they were learned: a host name, or the `kubernetes` Service's endpoints.
    apiserver: FxHashMap<Arc<str>, Vec<Endpoint>>,
    withdrawn: FxHashMap<Endpoint, Instant>,
    /// Built when asked for, so that a burst of changes costs one rebuild.
    names: Option<Arc<Names>>,
}

struct Service {
    endpoints: Box<[Endpoint]>,
    /// A list is under way, and has not shown it yet.
    is_unconfirmed: bool,
}

/// The bytes that a Service takes in the record and in [`Names`].
fn weight(name: &str, endpoints: &[Endpoint]) -> usize {
    SERVICE_OVERHEAD + name.len() + endpoints.len() * (size_of::<Endpoint>() + size_of::<(Endpoint, u32)>())
}

impl Directory {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Begins a new list of Services. It updates them in place, since a second copy would double the memory.
    pub fn begin_services(&self) {
        self.record().services.values_mut().for_each(|service| service.is_unconfirmed = true);
    }

    /// Forgets the Services that were not set since [`Self::begin_services`].
    pub fn end_services(&self) {
        let mut record = self.record();
        record.services.retain(|_, service| !service.is_unconfirmed);
        record.weight = record.services.iter().map(|(name, service)| weight(name, &service.endpoints)).sum();
        record.names = None;
    }

    /// Adds or updates a Service. It is forgotten if `endpoints` is empty, or if there is no room for it.
    pub fn set_service(&self, name: Arc<str>, endpoints: &[Endpoint]) {
        let mut record = self.record();
        if let Some(known) = record.services.get_mut(&name).filter(|known| *known.endpoints == *endpoints) {
            known.is_unconfirmed = false;
            return;
        }
        if let Some(known) = record.services.remove(&name) {
            record.weight -= weight(&name, &known.endpoints);
            record.names = None;
        }
        if endpoints.is_empty() {
            return;
        }
        let total = record.weight + weight(&name, endpoints);
        if total <= ROOM || &*name == APISERVER_SERVICE {
            record.services.insert(name, Service { endpoints: endpoints.into(), is_unconfirmed: false });
            (record.weight, record.names) = (total, None);
        } else if !std::mem::replace(&mut record.has_overflowed, true) {
            // The census takes this lock too, and must not wait for the log.
            drop(record);
            tracing::warn!(
                "the names of Services fill {} MiB, so {name} and others stay addresses",
                ROOM >> 20
            );
        }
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
        let Record { services, apiserver, withdrawn, names, .. } = &mut *record;
        if withdrawn.extract_if(|_, since| now.duration_since(*since) > WITHDRAWN_FOR).count() > 0 {
            *names = None;
        }
        let build = || {
            let mut addresses = Vec::with_capacity(services.values().map(|it| it.endpoints.len()).sum());
            for (index, service) in (0..).zip(services.values()) {
                addresses.extend(service.endpoints.iter().map(|&endpoint| (endpoint, index)));
            }
            addresses.sort_unstable();
            let apiserver = apiserver.values().flatten().chain(withdrawn.keys()).copied().collect();
            Arc::new(Names { apiserver, addresses, services: services.keys().cloned().collect() })
        };
        names.get_or_insert_with(build).clone()
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use super::*;

    #[test]
    fn services_past_the_bound_stay_addresses_until_others_go_and_the_api_server_always_has_room() {
        let at = |host, port| Endpoint::from(SocketAddr::from(([10, 96, 0, host], port)));
        let directory = Directory::default();
        let set = |name: &str, host, ports| {
            directory.set_service(name.into(), &(0..ports).map(|port| at(host, port)).collect::<Vec<_>>());
        };
        let named = |host| directory.names(Instant::now()).get(at(host, 0)).map(|name| name.to_string());

        (1..=6).for_each(|host| set(&format!("shop/wide-{host}"), host, 65_000));
        set(APISERVER_SERVICE, 7, 60_000);
        assert_eq!(
            [named(5), named(6), named(7)],
            [Some("shop/wide-5:0".into()), None, Some("apiserver".into())]
        );

        set("shop/wide-1", 1, 0);
        set("shop/wide-6", 6, 100);
        assert_eq!([named(1), named(6)], [None, Some("shop/wide-6:0".into())]);
    }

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
