//! The origins of a leak's members, from the place that each of them points to.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{library, traces::TraceHistory};
use crate::{
    code::{Call, Frame, Unsupported, go},
    observation::Capture,
    ranking::heaviest,
};

/// Fewer traced sockets than this may all be a pool's idle ones.
pub const MIN_TRACED: u32 = 5;
/// A place is an origin if at least one traced member in this many leads there, and more than one.
const SHARE: u32 = 10;
/// The stack of an origin has this many frames, of which a few are the library's that it called.
const STACK_FRAMES: usize = 8;
const FRAMES_INSIDE: usize = 2;

/// What is known of where the members of a leak come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// How many of them were followed.
    pub traced: u32,
    /// Largest first, and never empty.
    pub origins: Result<Vec<Origin>, Unknown>,
    /// Empty unless they are connections.
    pub leaked: Profile,
    /// The connections to the same ports that their processes opened and closed while they were armed.
    pub closed: Option<Profile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The innermost frame of the program's own code.
    #[serde(flatten)]
    pub frame: Frame,
    /// How many members point here: sockets, other descriptors or goroutines.
    pub sockets: u32,
    pub role: Role,
    /// The frames around it in its commonest stack, innermost first.
    pub stack: Vec<Frame>,
    /// What its goroutines wait for, as in `watches of pods`, where the function that it calls tells that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub streams: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    LastUsed,
    Opened,
    Started,
}

/// Why there is no origin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unknown {
    NotAsked,
    Unsupported(Unsupported),
    TooFew,
    /// Most were last used by a library on its own, or by nobody who could be found.
    NoCaller,
    /// No place has many of them.
    Spread,
    /// Most lead to this library, with none of the program's code on the stack.
    Library(String),
}

/// What is typical of some connections.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    pub sockets: u32,
    /// The medians, in bytes.
    pub sent: u32,
    pub received: u32,
    /// The threads that opened the most.
    pub threads: Vec<(Arc<str>, u32)>,
}

/// Who made a call, as far as one capture says.
#[derive(Clone, Copy)]
pub enum Caller<'a> {
    /// The capture was not made, or has no names yet.
    Missing,
    /// The capture failed, or has no frame of the program's own. It may name a library.
    NotOwn(Option<&'a str>),
    /// The stack's id, and the innermost frame of the program's own.
    Own(u32, &'a Frame),
}

impl<'a> Caller<'a> {
    pub fn of(history: &'a TraceHistory, capture: Capture) -> Self {
        match capture {
            Capture::None | Capture::Skipped => Self::Missing,
            Capture::Failed => Self::NotOwn(None),
            Capture::Stack(id) => history.calls(id).map_or(Self::Missing, |calls| {
                let own = calls.iter().find(|call| call.is_own);
                own.map_or_else(|| Self::NotOwn(library::of(calls)), |call| Self::Own(id, &call.frame))
            }),
        }
    }
}

/// Sums up `blamed`, in which each item is a number of members that point to one caller. Returns how many members
/// were traced, and their origins. With fewer than `least` traced, no origin is named.
pub fn origins<'a>(
    history: &TraceHistory,
    blamed: impl Iterator<Item = (Role, Caller<'a>, u32)>,
    least: u32,
) -> (u32, Result<Vec<Origin>, Unknown>) {
    let (mut traced, mut places, mut libraries) = (0, BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (role, caller, count) in blamed {
        match caller {
            Caller::Missing => continue,
            Caller::NotOwn(library) => libraries.extend(library.zip(Some(count))),
            Caller::Own(id, frame) => places.entry((frame, role)).or_default().push((id, count)),
        }
        traced += count;
    }
    let origin = |((frame, role), stacks): ((&Frame, Role), Vec<(u32, u32)>)| {
        let commonest = heaviest(stacks.iter().copied()).first().and_then(|(id, _)| history.calls(*id));
        let sockets = stacks.iter().map(|(_, count)| count).sum();
        let calls = commonest.unwrap_or_default();
        let mut inside = calls.iter().take_while(|call| role == Role::Started && !call.is_own);
        let streams = inside.find_map(|call| go::streams(&call.frame));
        Origin { frame: frame.clone(), sockets, role, stack: excerpt(calls), streams }
    };
    let are_most = |origins: &[Origin]| origins.iter().map(|origin| origin.sockets).sum::<u32>() * 2 > traced;
    let mut origins: Vec<_> = places.into_iter().map(origin).collect();
    if traced < least {
        return (traced, Err(Unknown::TooFew));
    }
    if !are_most(&origins) {
        let library = heaviest(libraries.into_iter()).into_iter().find(|(_, count)| count * 2 > traced);
        return (traced, Err(library.map_or(Unknown::NoCaller, |(name, _)| Unknown::Library(name.into()))));
    }
    origins.retain(|origin| origin.sockets > 1 && origin.sockets * SHARE >= traced);
    origins.sort_by_key(|origin| Reverse(origin.sockets));
    (traced, if are_most(&origins) { Ok(origins) } else { Err(Unknown::Spread) })
}

fn excerpt(calls: &[Call]) -> Vec<Frame> {
    let start = calls.iter().position(|call| call.is_own).unwrap_or(0).saturating_sub(FRAMES_INSIDE);
    calls[start..].iter().take(STACK_FRAMES).map(|call| call.frame.clone()).collect()
}
