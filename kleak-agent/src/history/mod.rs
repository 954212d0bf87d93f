//! What is remembered from census to census.
//!
//! A [`Population`] is the history of anything that can pile up. `sockets` and `goroutines` keep one for each
//! population of theirs, and know which members are in use. `descriptors` has the same floors for each type of descriptor.
//! A [`Track`] has the counts and rates of one group, and [`Headroom`] says how near each limit is.

mod admission;
mod ages;
mod clock;
mod departures;
mod descriptors;
mod ends;
mod floor;
mod goroutines;
mod headroom;
mod population;
mod runs;
mod series;
mod sockets;
mod stranding;
mod tally;
mod traces;
mod track;
mod tracks;
mod usage;

pub use ages::Ages;
pub use clock::{Clock, HORIZON, Windows, millis, nearest};
pub use descriptors::{DescriptorHistory, DescriptorPopulation, OwnerDescriptors};
pub use ends::Ends;
pub use floor::Floor;
pub use goroutines::{GoHistory, GroupTrack};
pub use headroom::{Gauge, Headroom, Route};
pub use population::{Population, UNUSED_AFTER};
pub use series::{Point, Series};
pub use sockets::{OwnerHistory, OwnerView, Place, PopulationView, Side, SocketHistory};
pub use stranding::Held;
pub use tally::{StateCounts, Tally};
pub use traces::TraceHistory;
pub use track::{MAX_PIDS, RESETS, Track, evenly_spaced};
pub use tracks::{Present, Tracks};
