//! Whether a process passes on what its outbound connections receive.
//!
//! Behind HTTP/2, a proxy's users arrive as streams inside a few inbound connections, so its outbound ones have no twins.
//! They only receive, as forgotten subscriptions do. But their bytes go on to the clients, and a subscription's go nowhere.

use std::{collections::BTreeMap, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use super::{held::Held, place::Place};
use crate::{
    growth::{Clock, Windows},
    observation::Direction,
};

/// What is sent to clients over what was received, where it is passed on. Framing and encryption add to small messages.
const PASSED_ON: RangeInclusive<f32> = 0.7..=2.5;
/// With more inbound connections than one for this many outbound ones, twins tell better who is served.
const STREAMS_PER_CLIENT: u32 = 4;
/// The time over which the amounts are compared.
const LATELY: Windows = 0.5;

/// For each place of one owner, the bytes that have lately gone from the server's side to the client's.
/// Each is a sum that fades over [`LATELY`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Flows(BTreeMap<(Direction, Place), f32>);

impl Flows {
    /// Takes in one census, and counts data that is passed on as use of the socket that received it.
    pub fn mark_use(&mut self, places: &mut BTreeMap<(Direction, Place), Vec<Held>>, clock: &Clock) {
        let (before, kept) = (std::mem::take(&mut self.0), (-clock.step() / LATELY).exp());
        if places.keys().all(|(direction, _)| *direction == Direction::Outbound) {
            return;
        }
        let (mut sent, mut received) = (Vec::new(), Vec::new());
        for (key, sockets) in &*places {
            let served =
                sockets.iter().map(|held| held.activity.served(key.0) as f32 * held.socket.weight as f32);
            let bytes = before.get(key).unwrap_or(&0.0) * kept + served.sum::<f32>();
            self.0.insert(key.clone(), bytes);
            if key.0 == Direction::Inbound { &mut sent } else { &mut received }
                .push((bytes, Held::count(sockets)));
        }
        let is_passed_on = |(bytes, sockets): (f32, u32)| {
            sent.iter().any(|(sent, clients)| {
                clients * STREAMS_PER_CLIENT <= sockets && PASSED_ON.contains(&(sent / bytes))
            })
        };
        // One listener may serve the streams of several upstreams.
        let is_all_passed_on =
            is_passed_on(received.iter().fold((0.0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1)));
        let outbound = places.iter_mut().filter(|((direction, _), _)| *direction == Direction::Outbound);
        for ((_, sockets), _) in
            outbound.zip(received).filter(|(_, flow)| is_all_passed_on || is_passed_on(*flow))
        {
            for held in sockets.iter_mut().filter(|held| held.activity.served(Direction::Outbound) > 0) {
                held.usage.unused = clock.windows_in(held.socket.idle_ms);
            }
        }
    }
}
