//! What a recording may claim. It may come from anyone, and a few kilobytes of zstd can unpack to millions of entries.
//!
//! Stored types therefore hold a [`List`] in place of a `Vec`, and a [`Name`] in place of a `String`. Both are stored
//! just as those are, but reading them draws on the room that one record has.

use std::{cell::Cell, fmt, marker::PhantomData, sync::Arc};

use anyhow::{Result, ensure};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, SeqAccess, Visitor},
};

use crate::text;

/// The most of something that one record may hold.
pub struct Limit(usize, &'static str);

/// The agent keeps far fewer owners and groups, and a sample of under 50,000 sockets. `kleak check` keeps every socket.
pub const OWNERS: Limit = Limit(1 << 16, "owners");
pub const PROCESSES: Limit = Limit(1 << 18, "processes");
pub const GROUPS: Limit = Limit(1 << 18, "groups");
pub const EVENT_COUNTS: Limit = Limit(1 << 18, "counts of events");
pub const SOCKETS: Limit = Limit(1 << 19, "sockets");
pub const SECTIONS: Limit = Limit(256, "sections");
/// Each selector compiles to a regular expression, which is many times its size.
pub const SELECTORS: Limit = Limit(1 << 10, "selectors");
pub const SELECTOR_BYTES: Limit = Limit(1 << 16, "bytes of selectors");

/// The memory that the lists and names of one record may take.
const ROOM_BYTES: usize = 48 << 20;
/// The longest name, before it is made plain. A path has at most 4,096 bytes, and an escape up to ten for each.
const NAME_BYTES: usize = 1 << 16;

impl Limit {
    pub fn check(&self, count: usize) -> Result<()> {
        let Self(most, noun) = *self;
        ensure!(count <= most, "it has {count} {noun}, and the limit is {most}");
        Ok(())
    }
}

thread_local! {
    /// What is left of [`ROOM_BYTES`], or `None` once that was not enough. serde passes no context to a type.
    static ROOM: Cell<Option<usize>> = const { Cell::new(Some(0)) };
}

/// Runs `read` with the room of one record.
pub fn within_room<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    ROOM.set(Some(ROOM_BYTES));
    let result = read();
    // postcard drops the message of an error, so the cause is named here.
    ensure!(ROOM.get().is_some(), "its lists and names pass the limit of {} MiB", ROOM_BYTES >> 20);
    result
}

fn spend<E: Error>(bytes: usize) -> Result<(), E> {
    ROOM.set(ROOM.get().and_then(|room| room.checked_sub(bytes)));
    ROOM.get().map(drop).ok_or_else(|| E::custom("no room"))
}

/// A stored `Vec`.
#[derive(Serialize)]
pub struct List<T>(pub Vec<T>);

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<T> IntoIterator for List<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<List<T>, A::Error> {
        // postcard gives the stored length, unless the record has fewer bytes left than that.
        let length = sequence.size_hint().unwrap_or(usize::MAX);
        spend(length.saturating_mul(size_of::<T>()))?;
        let mut items = Vec::with_capacity(length);
        while let Some(item) = sequence.next_element()? {
            items.push(item);
        }
        Ok(List(items))
    }
}

/// A stored name. Reading makes it [plain](text::plain) again.
#[derive(Serialize)]
pub struct Name(pub String);

impl Name {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    pub fn shared(self) -> Arc<str> {
        self.0.into()
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// What the allocator takes for even the shortest string.
        const OVERHEAD: usize = 32;
        let stored = <&[u8]>::deserialize(deserializer)?;
        spend(if stored.len() > NAME_BYTES { usize::MAX } else { OVERHEAD })?;
        let name = text::plain(stored);
        spend(name.capacity())?;
        Ok(Self(name))
    }
}
