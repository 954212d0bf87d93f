//! Sorts the descriptors of one census by type and target as they stream by.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use kleak_common::descriptor::{DescriptorEntry, NameEntry, USUAL_REPEATS};
use kleak_core::observation::{DescriptorTarget, DescriptorType, Holding, ProcessId, TypeCounts};
use rustc_hash::FxHashMap;

use super::{
    names,
    usage::{Followed, Usage},
};

/// When a process has this many keys, those that it does not repeat are forgotten. That keeps the table in the cache.
const MAX_KEYS: usize = 1 << 14;
/// For each type in a process, this many surplus targets are kept, and this many others.
const MAX_TARGETS: usize = 5;
/// Fewer descriptors of a type than this, none of them surplus, are only counted.
const NOTEWORTHY: u32 = 16;
/// The kernel sets this bit in every key. A Unix server's live sockets are counted under their address's key without
/// it, which keeps them apart from those whose client has gone.
const KERNEL_KEY_BIT: u32 = 1;

pub type UseOfDescriptors = FxHashMap<ProcessId, Vec<Followed>>;

/// Adds up the descriptors of a census, one process after another.
pub struct Sorter {
    /// For how long a descriptor that was used counts as in use, and the time of the census, in milliseconds.
    in_use_for: u64,
    now: u64,
    visit: Visit,
    /// The keys of the current process. It lies outside [`Visit`] so that the next process reuses its allocation.
    keys: FxHashMap<u32, Key>,
    pub followed: UseOfDescriptors,
    followed_before: UseOfDescriptors,
    /// The id and the holder of each socket of a Unix server.
    serving: Vec<(u32, u32)>,
    /// By pid, with the count of all its descriptors. A target's `peer` is still the id of the other end.
    holdings: BTreeMap<u32, (u32, Vec<Holding>)>,
}

/// The process that is streaming by.
#[derive(Default)]
struct Visit {
    types: TypeCounts,
    surplus: TypeCounts,
    in_use: TypeCounts,
    /// These two count pipes and socket pairs: the ends whose other end is closed, or is in this process too.
    ended: TypeCounts,
    own_pairs: TypeCounts,
    names: FxHashMap<u32, String>,
    /// The folder of a sampled file, which comes just before that file's entry.
    next_sample: Option<String>,
    /// The folders of the last two sampled files of each type.
    samples: BTreeMap<DescriptorType, [Option<String>; 2]>,
    usage: Usage,
    /// How many keys there were when they were last thinned out.
    repeated_keys: usize,
}

/// A target or a folder.
#[derive(Clone, Copy)]
struct Key {
    kind: DescriptorType,
    role: Role,
    count: u32,
    /// The id of the other end of the latest descriptor that has an open one.
    other_end: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Target,
    /// One end of a pipe or a socket pair.
    End,
    /// A folder, which counts those of its files that are not repeated often enough to be targets of their own.
    Folder,
    /// The address of a Unix server, which counts its live clients.
    Server,
}

/// The descriptors that go by one name.
#[derive(Clone, Copy, Default)]
struct Sum {
    count: u32,
    /// As in [`Key`], or 0.
    other_end: u32,
}

impl Sorter {
    pub fn new(in_use_for: Duration) -> Self {
        Self {
            in_use_for: in_use_for.as_millis().try_into().unwrap_or(u64::MAX / 2),
            now: 0,
            visit: Visit::default(),
            keys: FxHashMap::default(),
            followed: FxHashMap::default(),
            followed_before: FxHashMap::default(),
            serving: Vec::new(),
            holdings: BTreeMap::new(),
        }
    }

    pub fn begin_census(&mut self, now_ms: u64) {
        (self.now, self.followed_before) = (now_ms, std::mem::take(&mut self.followed));
        self.holdings.clear();
    }

    pub fn begin_process(&mut self, id: ProcessId) {
        let usage = Usage::after(self.followed_before.remove(&id).unwrap_or_default());
        self.visit = Visit { usage, ..Visit::default() };
        // Clearing a large table is slow, and so is growing a small one. Consecutive processes are mostly alike, so the
        // table keeps room for a few times what the last process needed.
        self.keys.shrink_to(4 * self.keys.len().max(16));
        self.keys.clear();
    }

    pub fn add_connection(&mut self) {
        self.visit.types[DescriptorType::Tcp] += 1;
    }

    pub fn add_name(&mut self, entry: &NameEntry) {
        let name = names::decode(entry);
        if entry.key == NameEntry::SAMPLE {
            // A path that is too long has only a description.
            self.visit.next_sample = Some(name).filter(|folder| folder.starts_with('/'));
        } else {
            self.visit.names.insert(entry.key, name);
        }
    }

    pub fn add(&mut self, pid: u32, entry: &DescriptorEntry) {
        let kind =
            DescriptorType::ALL.get(usize::from(entry.of_type)).copied().unwrap_or(DescriptorType::Other);
        self.visit.types[kind] += 1;
        if let Some(folder) = self.visit.next_sample.take() {
            let last_two = self.visit.samples.entry(kind).or_default();
            *last_two = [last_two[1].take(), Some(folder)];
        }
        let surplus = self.classify(pid, kind, entry);
        if surplus > 0 {
            self.visit.surplus[kind] += surplus;
            self.visit.in_use[kind] += surplus * self.visit.usage.follow(entry, self.now, self.in_use_for);
        }
    }

    /// Counts a descriptor for its target. Gives how many it adds to the surplus: two if it completes a pair.
    fn classify(&mut self, pid: u32, kind: DescriptorType, entry: &DescriptorEntry) -> u32 {
        let has = |flag| entry.flags & flag != 0;
        let has_ended = has(DescriptorEntry::ENDED);
        if has(DescriptorEntry::PAIRED) {
            if has_ended {
                self.visit.ended[kind] += 1;
                return 1;
            }
            let repeats = self.count(entry.target, kind, Role::End).count;
            if repeats == 1 && self.keys.contains_key(&entry.other_end) {
                self.visit.own_pairs[kind] += 2;
                return 2;
            }
            return (repeats > USUAL_REPEATS).into();
        }
        if has(DescriptorEntry::SERVES) && !has_ended {
            // A server's live socket is never surplus. It has a client, which is to blame if there are too many.
            self.serving.push((entry.id, pid));
            self.count(entry.target ^ KERNEL_KEY_BIT, kind, Role::Server);
            return 0;
        }
        let target = self.count(entry.target, kind, Role::Target);
        target.other_end = if has_ended { target.other_end } else { entry.other_end };
        let repeats = target.count;
        // A folder counts its files until one turns out to be repeated. That one is then taken out again, with all its repeats.
        if entry.folder != 0 && repeats <= USUAL_REPEATS + 1 {
            let folder = self.count(entry.folder, kind, Role::Folder);
            if repeats > USUAL_REPEATS {
                folder.count = folder.count.saturating_sub(repeats);
            }
        }
        (repeats > USUAL_REPEATS || has_ended || kind == DescriptorType::Deleted).into()
    }

    fn count(&mut self, key: u32, kind: DescriptorType, role: Role) -> &mut Key {
        if self.keys.len() >= self.visit.repeated_keys + MAX_KEYS {
            self.keys.retain(|_, key| key.count > USUAL_REPEATS);
            self.visit.repeated_keys = self.keys.len();
        }
        let known = self.keys.entry(key).or_insert(Key { kind, role, count: 0, other_end: 0 });
        known.count += 1;
        known
    }

    /// Gives the counts of the process that has streamed by, which has so many `descriptors` in all.
    pub fn end_process(&mut self, id: ProcessId, descriptors: u32) -> TypeCounts {
        let followed = std::mem::take(&mut self.visit.usage).finish();
        if !followed.is_empty() {
            self.followed.entry(id).or_insert(followed);
        }
        let Visit { types, surplus, in_use, .. } = self.visit;
        let is_noteworthy = |kind: &DescriptorType| {
            *kind != DescriptorType::Tcp && (surplus[*kind] > 0 || types[*kind] >= NOTEWORTHY)
        };
        let holdings = DescriptorType::ALL.into_iter().filter(is_noteworthy).map(|kind| Holding {
            pid: id.pid,
            kind,
            surplus: surplus[kind].min(types[kind]),
            unused: surplus[kind].min(types[kind]).saturating_sub(in_use[kind]),
            targets: self.targets(kind),
        });
        // A thread with a table of its own is visited apart. The fullest table stands for the process.
        if self.holdings.get(&id.pid).is_none_or(|(known, _)| *known < descriptors) {
            let holdings = holdings.collect();
            self.holdings.insert(id.pid, (descriptors, holdings));
        }
        types
    }

    /// The holdings of a process that has streamed by in this census.
    pub fn holdings_of(&mut self, pid: u32) -> &mut [Holding] {
        self.holdings.get_mut(&pid).map_or(&mut [], |(_, holdings)| holdings)
    }

    fn targets(&self, kind: DescriptorType) -> Vec<DescriptorTarget> {
        let Visit { types, surplus, ended, own_pairs, names, samples, .. } = &self.visit;
        // Two keys can have one name: a file that has been replaced, or a server that has restarted.
        let mut sums = BTreeMap::<(bool, &str), Sum>::new();
        sums.insert((true, names::ENDED), Sum { count: ended[kind], other_end: 0 });
        sums.insert((true, names::OWN_PAIR), Sum { count: own_pairs[kind], other_end: 0 });
        for (key, found) in self.keys.iter().filter(|(_, it)| it.kind == kind && it.count > USUAL_REPEATS) {
            let name = match (found.role, kind) {
                (Role::End, _) => names::COPIES,
                (
                    _,
                    DescriptorType::Eventfd
                    | DescriptorType::Epoll
                    | DescriptorType::Inotify
                    | DescriptorType::Timerfd,
                ) => kind.as_str(),
                _ => match names.get(&(key | KERNEL_KEY_BIT)) {
                    Some(name) => name,
                    None => continue,
                },
            };
            let is_surplus =
                matches!(found.role, Role::Target | Role::End) || kind == DescriptorType::Deleted;
            let sum = sums.entry((is_surplus, name)).or_default();
            sum.count += found.count;
            sum.other_end = sum.other_end.max(found.other_end);
        }
        // A folder gets a name only if it holds several of the files. Where that leaves most files without one, they go by
        // the folder that holds both of the last two samples.
        let is_deleted = kind == DescriptorType::Deleted;
        let distinct = if is_deleted { types[kind] } else { types[kind].saturating_sub(surplus[kind]) };
        let named: u32 = sums
            .iter()
            .filter(|((is_surplus, _), _)| *is_surplus == is_deleted)
            .map(|(_, sum)| sum.count)
            .sum();
        if let Some([Some(first), Some(second)]) = samples.get(&kind)
            && (is_deleted || kind == DescriptorType::File)
            && distinct >= NOTEWORTHY
            && named < distinct / 2
        {
            sums.entry((is_deleted, names::common_folder(first, second))).or_default().count +=
                distinct - named;
        }

        let mut ranked: Vec<_> = sums.into_iter().filter(|(_, sum)| sum.count > 0).collect();
        ranked.sort_by_key(|((is_surplus, _), sum)| Reverse((*is_surplus, sum.count)));
        let largest = ranked.chunk_by(|a, b| a.0.0 == b.0.0).flat_map(|same| same.iter().take(MAX_TARGETS));
        largest
            .map(|&((is_surplus, name), Sum { count, other_end })| DescriptorTarget {
                name: name.into(),
                count,
                is_surplus,
                peer: Some(other_end).filter(|id| *id != 0),
            })
            .collect()
    }

    /// By pid, and then by type.
    pub fn end_census(&mut self) -> Vec<Holding> {
        self.followed_before = FxHashMap::default();
        let mut serving = std::mem::take(&mut self.serving);
        serving.sort_unstable();
        let holdings = std::mem::take(&mut self.holdings).into_values().flat_map(|(_, holdings)| holdings);
        let mut holdings: Vec<_> = holdings.collect();
        for target in holdings.iter_mut().flat_map(|holding| &mut holding.targets) {
            let found = target.peer.and_then(|id| serving.binary_search_by_key(&id, |(id, _)| *id).ok());
            target.peer = found.map(|index| serving[index].1);
        }
        holdings
    }
}
