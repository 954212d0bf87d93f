//! The summaries and the public evidence of `exhausted`, and the words for a forecast.

use std::time::Duration;

use super::evidence::{FullProcess, FullRange, Resource};
use crate::{
    kinds::{
        descriptors::words::{TYPES_IN_SUMMARY, descriptors, named_types, place, targets},
        words::{Wording, Words},
    },
    observation::DescriptorType,
    ranking::dominates,
    report::evidence::{Evidence, TypeName},
    text::{self, counted},
};

/// A type with fewer than one in this many of a full process's descriptors is not what fills it, and goes unnamed.
const LEAST_SHARE: u32 = 20;

impl Words for FullProcess {
    fn summary(&self, _: &Wording) -> String {
        let FullProcess { used, limit, types, targets, exits, has_exited, .. } = self;
        let filling = types
            .ranked()
            .into_iter()
            .take(TYPES_IN_SUMMARY)
            .filter(|(_, count)| *count >= used / LEAST_SHARE);
        let filling: Vec<_> = filling
            .map(|(kind, count)| {
                descriptors(count, kind) + &place(targets.iter().find(|it| it.kind == kind), count)
            })
            .collect();
        let filling = if filling.is_empty() { String::new() } else { format!(": {}", filling.join(", ")) };
        let state = if *has_exited { "were in use just before the process ended" } else { "in use" };
        let crashes = if *exits > u32::from(*has_exited) {
            format!("; {} so far ended there", counted(*exits, "process"))
        } else {
            String::new()
        };
        format!("{used} of {limit} descriptors {state}{filling}{crashes}")
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence {
            resource: Some(Resource::Fds),
            used: Some(self.used),
            limit: Some(self.limit),
            types: Some(named_types(self.types)),
            targets: Some(targets(&self.targets)),
            exits: Some(self.exits),
            ..Evidence::default()
        }
    }
}

impl Words for FullRange {
    fn summary(&self, &Wording { place, .. }: &Wording) -> String {
        let held = match self.limit {
            Some(limit) => format!("{} of {limit}", self.held),
            None => self.held.to_string(),
        };
        if !self.is_failing {
            return format!("{held} ports{place} in use");
        }
        let is_explained = self.limit.is_none_or(|limit| dominates(self.held, limit));
        let rest = if is_explained { "" } else { ", and the rest are in TIME_WAIT, bound or reserved" };
        format!(
            "{}{place} found no free port: {held} are held{rest}",
            counted(self.failed_connects, "connect")
        )
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence {
            resource: Some(Resource::Ports),
            // A connect fails only when every port is taken, whoever has it.
            used: Some(self.limit.filter(|_| self.is_failing).unwrap_or(self.held)),
            limit: self.limit.map(u64::from),
            types: Some([(TypeName(DescriptorType::Tcp), self.held)].into()),
            failed_connects: Some(self.failed_connects),
            ..Evidence::default()
        }
    }
}

/// The end of a leak's summary. A leak that `burdens_server` holds open connections, which count against a limit
/// that no node can see.
pub fn forecast(burdens_server: bool, left: Duration, resource: Resource) -> String {
    let doubt = if burdens_server { ", unless the server's limit comes first" } else { "" };
    match (resource, left) {
        (Resource::Fds, Duration::ZERO) => "at the descriptor limit".into(),
        (Resource::Ports, Duration::ZERO) => "out of ports".into(),
        (Resource::Server, _) => "the server is full".into(),
        (Resource::Threads, Duration::ZERO) => "at the thread limit".into(),
        (Resource::Threads, _) => format!("thread limit in {}", text::duration(left)),
        (Resource::Fds, _) => format!("descriptor limit in {}{doubt}", text::duration(left)),
        (Resource::Ports, _) => format!("out of ports in {}{doubt}", text::duration(left)),
    }
}
