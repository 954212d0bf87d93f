//! The kinds of finding. Each has a folder with its history, its rule, its evidence and its words.
//!
//! A rule only proposes candidates and notes. [`crate::findings`] relates those, and opens and clears the findings.

pub mod connections;
pub mod context;
pub mod descriptors;
pub mod drained;
pub mod full_server;
pub mod goroutines;
pub mod limits;
pub mod seen;
pub mod symptoms;
pub mod threads;
pub mod words;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{
    findings::candidate::Proposals,
    growth::Clock,
    kinds::{
        connections::{
            history::SocketHistory,
            links::{self, Link},
            replicas::Replicas,
        },
        context::Context,
        descriptors::history::DescriptorHistory,
        drained::history::Pools,
        full_server::{history::Admissions, rule::FullServer},
        goroutines::rule::Goroutines,
        symptoms::tracks::{Present, Tracks},
        threads::history::ThreadHistory,
    },
    observation::Owner,
};

/// The history of every kind. The state file stores each by its name, and one that a file lacks starts empty.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Kinds {
    pub symptoms: Tracks,
    pub connections: SocketHistory,
    pub descriptors: DescriptorHistory,
    pub goroutines: Goroutines,
    pub threads: ThreadHistory,
    pub drained: Pools,
    pub full_server: Admissions,
    #[serde(skip)]
    pub replicas: Replicas,
}

impl Kinds {
    /// Adds one census to each history, and runs each rule. `counted` is the clock of events, which stands still while
    /// the agent is down. It also fills `links`.
    pub fn evaluate(&mut self, context: &Context, counted: &Clock, links: &mut Vec<Link>) -> Proposals {
        let (clock, observation, mut proposals) = (context.clock, context.observation, Proposals::default());
        let (present, open) = (Present::new(observation), context.open.each(None));
        let groups: FxHashSet<_> = open.iter().filter_map(|(about, _)| about.group_key()).collect();
        self.symptoms.record(counted, observation, &present, |key| groups.contains(key));
        symptoms::evaluate(context, &self.symptoms, &present, &mut proposals);

        self.full_server.record(counted, observation);
        let full_servers = full_server::rule::find(context, &self.full_server);
        let crowded = full_servers.iter().flat_map(FullServer::groups).collect();
        let has_finding = |owner: &Owner| !context.open.each(Some(owner)).is_empty();
        self.connections.record(clock, observation, has_finding, |view| {
            connections::evaluate(context, view, &crowded, &mut self.replicas, &mut proposals);
            links::collect(view, links);
            drained::rule::evaluate(context, view, self.drained.record(context, view), &mut proposals);
        });
        self.replicas.judge();
        self.drained.forget(observation);
        self.goroutines.evaluate(context, &self.connections, &mut proposals);
        self.descriptors.record(clock.step(), observation);
        descriptors::rule::evaluate(context, &self.descriptors, &mut proposals);
        self.threads.record(clock, observation);
        threads::rule::evaluate(context, &mut self.threads, &self.descriptors, &mut proposals);
        proposals.candidates.extend(limits::exhausted::descriptors(context));
        proposals.candidates.extend(limits::exhausted::ports(context));

        proposals.candidates.extend(full_servers.iter().flat_map(|server| server.candidates(context)));

        connections::other_ends::trace(observation, &mut proposals.candidates);
        proposals.notes.splice(..0, full_servers.iter().filter_map(|server| server.note(context)));
        proposals.crowded = crowded;
        proposals
    }
}
