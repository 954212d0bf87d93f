//! The patterns that scenes are made of.

use std::ops::Range;

use fastrand::Rng;

use super::{
    outcome::Outcome,
    scene::{Connection, Happening, PID, Peer, Scene, owner},
};
use crate::{
    findings::Detector,
    observation::{Event, Observation},
};

/// A value between two others.
pub fn uniform(rng: &mut Rng, range: Range<f64>) -> f64 {
    range.start + rng.f64() * (range.end - range.start)
}

/// A value between two others, as likely to be in one octave as in another.
pub fn any_size(rng: &mut Rng, range: Range<f64>) -> f64 {
    uniform(rng, range.start.ln()..range.end.ln()).exp()
}

/// A wait for something that happens at random.
pub fn exponential(rng: &mut Rng, mean: f64) -> f64 {
    -mean * (1.0 - rng.f64()).ln()
}

/// When things happen, in each window.
#[derive(Clone, Copy, Debug)]
pub enum Times {
    Evenly(f64),
    AtRandom(f64),
}

impl Times {
    fn during(self, span: &Range<f64>, rng: &mut Rng) -> Vec<f64> {
        let next = |time: &f64| match self {
            Self::Evenly(rate) => Some(time + 1.0 / rate),
            Self::AtRandom(rate) => Some(time + exponential(rng, 1.0 / rate)),
        };
        std::iter::successors(Some(span.start), next).take_while(|time| *time < span.end).collect()
    }
}

impl Scene {
    /// Opens connections that `make` describes, given their number.
    pub fn opening(
        mut self,
        span: Range<f64>,
        times: Times,
        mut make: impl FnMut(u32, &mut Rng) -> Connection,
    ) -> Self {
        for (number, born) in (0..).zip(times.during(&span, &mut self.rng)) {
            self.connections.push(Connection { born, ..make(number, &mut self.rng) });
        }
        self
    }

    /// Opens `rate` connections a window, all alike.
    pub fn steady(self, span: Range<f64>, rate: f64, like: Connection) -> Self {
        self.opening(span, Times::Evenly(rate), |_, _| like)
    }

    /// Opens `count` connections at once.
    pub fn burst(mut self, born: f64, count: u32, like: Connection) -> Self {
        self.connections.extend((0..count).map(|_| Connection { born, ..like }));
        self
    }

    /// Keeps `count` connections, each replaced by `successors` when its life ends.
    pub fn watches(
        mut self,
        span: Range<f64>,
        (count, successors): (u32, u32),
        lifetime: Range<f64>,
        like: Connection,
    ) -> Self {
        let mut births: Vec<f64> = (0..count).map(|_| span.start).collect();
        while let Some(born) = births.pop() {
            let stay = uniform(&mut self.rng, lifetime.clone());
            self.connections.push(Connection { born, stay, ..like });
            births.extend((0..successors).map(|_| born + stay).filter(|next| *next < span.end));
        }
        self
    }

    /// Builds up to `height` connections and releases them all, once in each `period`.
    pub fn sawtooth(mut self, span: Range<f64>, period: f64, height: f64, like: Connection) -> Self {
        for born in Times::Evenly(height / period).during(&span, &mut self.rng) {
            self.connections.push(Connection { born, stay: period - (born - span.start) % period, ..like });
        }
        self
    }

    /// Opens and closes connections, the oldest first, so that their count is each `(time, count)` in turn.
    pub fn following(mut self, counts: impl IntoIterator<Item = (f64, u32)>, like: Connection) -> Self {
        let mut oldest = self.connections.len();
        for (time, count) in counts {
            while self.connections.len() - oldest < count as usize {
                self.connections.push(Connection { born: time, ..like });
            }
            while self.connections.len() - oldest > count as usize {
                self.connections[oldest].stay = time - self.connections[oldest].born;
                oldest += 1;
            }
        }
        self
    }

    /// Opens connections at random, at a rate that changes with time and never exceeds `most`.
    pub fn varying(
        mut self,
        span: Range<f64>,
        (most, share): (f64, impl Fn(f64) -> f64),
        mut make: impl FnMut(&mut Rng) -> Connection,
    ) -> Self {
        for born in Times::AtRandom(most).during(&span, &mut self.rng) {
            if self.rng.f64() < share(born) {
                self.connections.push(Connection { born, ..make(&mut self.rng) });
            }
        }
        self
    }

    /// Lets `events` happen to short connections; `of` gives the peer and process of each by its number.
    pub fn happening(
        mut self,
        span: Range<f64>,
        times: Times,
        events: &'static [Event],
        of: impl Fn(u32) -> (Peer, u32),
    ) -> Self {
        for (number, at) in (0..).zip(times.during(&span, &mut self.rng)) {
            let (peer, pid) = of(number);
            self.happenings.push(Happening { at, events, peer, pid });
        }
        self
    }

    /// Lets `events` happen to the main process's connections to one address, `rate` times a second.
    pub fn each_second(self, span: Range<f64>, rate: f64, events: &'static [Event]) -> Self {
        let times = Times::Evenly(rate * self.settings.window.as_secs_f64());
        self.happening(span, times, events, |_| (Peer::Address(0), PID))
    }
}

/// Runs these scenes until `end` on one node, each in the pod that it is named with.
pub fn together(pods: Vec<(String, Scene)>, end: f64) -> Outcome {
    let mut outcome = Outcome::new(Detector::new(pods[0].1.settings.clone()));
    let mut censuses: Vec<_> = pods.into_iter().map(|(pod, scene)| (pod, scene.censuses(end))).collect();
    loop {
        let (mut node, mut time) = (Observation::default(), 0.0);
        for (number, (pod, censuses)) in (1..).zip(&mut censuses) {
            let Some((now, seen)) = censuses.next() else { return outcome };
            (time, node.at, node.wall) = (now, seen.at, seen.wall);
            let (owner, pid) = (owner(pod, pod.split('-').next().unwrap()), PID + number);
            for (_, mut process) in seen.processes.into_values() {
                process.id.pid = pid;
                node.processes.insert(pid, (owner.clone(), process));
            }
            for mut group in seen.groups {
                group.key.owner = owner.clone();
                group.sockets.iter_mut().for_each(|socket| socket.pid = pid);
                group.events.iter_mut().for_each(|(id, _)| id.pid = pid);
                node.groups.push(group);
            }
        }
        outcome.evaluate(time, &node);
    }
}

/// The pods of one Deployment, each with the scene that its number gives.
pub fn replicas(count: u32, scene: impl Fn(f64) -> Scene) -> Vec<(String, Scene)> {
    let letters = "bcdfghjklmnpqrstvwxz".chars();
    (0..count)
        .zip(letters)
        .map(|(number, it)| (format!("app-6dbdcbcbc9-x2k4{it}"), scene(number.into())))
        .collect()
}
