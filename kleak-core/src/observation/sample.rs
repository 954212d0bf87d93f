//! Keeps a bounded sample of the node's sockets, and exact counts of all.
//!
//! The sample is shared out among the pods, and each pod's part among its classes. A class is the sockets of one group
//! that are alike in their state, in whether they are stale, and in whether they are stuck. So a small pod keeps every
//! socket whatever its neighbours hold, and a small class stays whole even within a huge group.
//!
//! A class that is larger than its share keeps the sockets of the lowest rank. The rank depends only on the inode, so
//! each census finds much the same ones. Their weights add up to the size of the class.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Group, GroupKey, Inodes, PodKey, Socket, SocketState};
use crate::fair;

const CLASSES: usize = 4 * SocketState::ALL.len();

/// How many sockets are kept. Each costs about 200 bytes, in the observation and in history.
#[derive(Clone, Copy)]
pub struct Size {
    /// The usual size of the sample on the whole node.
    pub usual: u32,
    /// The sample grows past `usual` to give each class at least this many.
    pub per_class: u32,
    /// It grows up to this size for that purpose.
    pub most: u32,
}

impl Size {
    /// The growth rule looks at quarters of a stretch, which in a sample of 48 have 12 members each.
    pub const NODE: Self = Self { usual: 24_576, per_class: 48, most: 49_152 };
    pub const WHOLE: Self = Self { usual: u32::MAX, per_class: u32::MAX, most: u32::MAX };
}

/// Takes the sockets of one census after another.
pub struct Sampler {
    size: Size,
    stale_ms: u64,
    /// How many sockets the groups hold now.
    held: u32,
    /// The groups are thinned out when `held` passes this.
    limit: u32,
    /// How many sockets a class may keep in each pod that has too many, as the latest thinning found it.
    /// A census starts from the shares of the one before.
    shares: FxHashMap<PodKey, usize>,
    /// How many sockets each group had in the previous census, if it had several.
    sizes: FxHashMap<GroupKey, usize>,
    /// By the index of each group that has been thinned out.
    cuts: FxHashMap<usize, [Cut; CLASSES]>,
    /// The inodes that the previous census kept. The first cut moves them into `followed`. Most nodes never cut, and so
    /// never pay for the set.
    previous: Vec<u32>,
    followed: Inodes,
    /// The inodes in `followed` that this census has left out.
    unfollowed: Vec<u32>,
}

/// What one class has lost.
#[derive(Clone, Copy)]
struct Cut {
    highest_rank: u32,
    left_out: u32,
}

impl Sampler {
    pub fn new(size: Size, stale_after: Duration) -> Self {
        Self {
            size,
            stale_ms: stale_after.as_millis().try_into().unwrap_or(u64::MAX),
            held: 0,
            limit: size.usual,
            shares: FxHashMap::default(),
            sizes: FxHashMap::default(),
            cuts: FxHashMap::default(),
            previous: Vec::new(),
            followed: Inodes::default(),
            unfollowed: Vec::new(),
        }
    }

    /// Goes on from the sockets that an earlier run had kept.
    pub fn resume(&mut self, inodes: Vec<u32>) {
        self.previous = inodes;
    }

    /// Counts a socket of `groups[index]`, and keeps it if it belongs to the sample so far.
    pub fn add(&mut self, groups: &mut [Group], index: usize, socket: Socket) {
        let Group { key, sockets, .. } = &mut groups[index];
        // A vector that doubles and is then cut down would leave the heap full of holes.
        if sockets.len() == sockets.capacity()
            && !sockets.is_empty()
            && let Some(&share) = self.shares.get(&PodKey::of(&key.owner))
            && sockets.len() >= share
        {
            self.cut(index, sockets, share);
            sockets.reserve_exact(spare_room(sockets.len()));
        }
        if let Some(cuts) = self.cuts.get_mut(&index) {
            let cut = &mut cuts[class(&socket, self.stale_ms)];
            if rank(&socket) > cut.highest_rank {
                cut.left_out += 1;
                self.unfollowed.extend(self.followed.contains(socket.inode).then_some(socket.inode));
                return;
            }
        }
        // A group mostly has as many sockets as last time. A vector that doubled up to that would be a third empty.
        if sockets.is_empty() {
            sockets.reserve_exact(self.sizes.get(key).map_or(1, |size| size + spare_room(*size)));
        }
        sockets.push(socket);
        self.held += 1;
        if self.held > self.limit {
            self.thin(groups);
            self.limit = self.held.max(self.size.usual).saturating_add(self.size.usual / 8);
        }
    }

    /// Ends a census, and weighs the sockets. Gives the sorted inodes that are still open but have left the sample.
    pub fn finish(&mut self, groups: &mut [Group]) -> Vec<u32> {
        if !self.shares.is_empty() || !self.cuts.is_empty() {
            // Only now have all pods been seen, so only now can the shares of those that have gone be dropped.
            self.shares.clear();
            self.thin(groups);
        }
        for (index, cuts) in std::mem::take(&mut self.cuts) {
            let sockets = &mut groups[index].sockets;
            let mut kept = sizes(sockets, self.stale_ms);
            let mut spare = cuts.map(|cut| cut.left_out);
            for socket in sockets {
                let class = class(socket, self.stale_ms);
                let others = spare[class] / kept[class];
                (socket.weight, spare[class], kept[class]) =
                    (1 + others, spare[class] - others, kept[class] - 1);
            }
        }
        let several = groups.iter().filter(|group| group.sockets.len() > 2);
        self.sizes = several.map(|group| (group.key.clone(), group.sockets.len())).collect();
        self.previous = Vec::with_capacity(self.held as usize);
        for group in groups {
            self.previous.extend(group.sockets.iter().map(|socket| socket.inode));
        }
        // The next census will hold about as many, and a few more between two cuts of a group.
        self.limit = self.held.saturating_add(self.held / 4).max(self.size.usual);
        (self.held, self.followed) = (0, Inodes::default());
        self.unfollowed.sort_unstable();
        std::mem::take(&mut self.unfollowed)
    }

    /// Cuts every class down to its share. A class that an earlier, smaller share has cut stays so for this census.
    fn thin(&mut self, groups: &mut [Group]) {
        // For each pod, the indexes of its groups and the sizes of their classes.
        let mut pods = FxHashMap::<PodKey, (Vec<usize>, Vec<u32>)>::default();
        for (index, group) in groups.iter().enumerate() {
            let left_out = self.cuts.get(&index).map_or([0; CLASSES], |cuts| cuts.map(|cut| cut.left_out));
            let classes = sizes(&group.sockets, self.stale_ms).into_iter().zip(left_out);
            let (indexes, wanted) = pods.entry(PodKey::of(&group.key.owner)).or_default();
            indexes.push(index);
            wanted.extend(classes.map(|(kept, left_out)| kept + left_out).filter(|size| *size > 0));
        }
        let mut totals: Vec<u32> = pods.values().map(|(_, wanted)| wanted.iter().sum()).collect();
        let [usual, most] = [self.size.usual, self.size.most].map(|room| fair::share(&mut totals, room));
        for (pod, (indexes, mut wanted)) in pods {
            let share =
                fair::share(&mut wanted, usual).max(fair::share(&mut wanted, most).min(self.size.per_class));
            if share == u32::MAX {
                self.shares.remove(&pod);
                continue;
            }
            // A class keeps at least one socket, whose weight then holds the count.
            let share = share.max(1) as usize;
            self.shares.insert(pod, share);
            for index in indexes {
                let sockets = &mut groups[index].sockets;
                if sockets.len() > share {
                    self.cut(index, sockets, share);
                    // Shrinking in place would leave a hole that is just too small for the next group to grow into.
                    *sockets = sockets.clone();
                }
            }
        }
    }

    fn cut(&mut self, index: usize, sockets: &mut Vec<Socket>, share: usize) {
        for inode in std::mem::take(&mut self.previous) {
            self.followed.insert(inode);
        }
        let cuts = self.cuts.entry(index).or_insert([Cut { highest_rank: u32::MAX, left_out: 0 }; CLASSES]);
        let mut ranks: [Vec<u32>; CLASSES] = Default::default();
        for socket in &*sockets {
            ranks[class(socket, self.stale_ms)].push(rank(socket));
        }
        for (cut, ranks) in cuts.iter_mut().zip(&mut ranks).filter(|(_, ranks)| ranks.len() > share) {
            cut.highest_rank = *ranks.select_nth_unstable(share - 1).1;
        }
        sockets.retain(|socket| {
            let cut = &mut cuts[class(socket, self.stale_ms)];
            let is_kept = rank(socket) <= cut.highest_rank;
            if !is_kept {
                (cut.left_out, self.held) = (cut.left_out + 1, self.held - 1);
                self.unfollowed.extend(self.followed.contains(socket.inode).then_some(socket.inode));
            }
            is_kept
        });
    }
}

/// The room that a group of this size gets beyond it. A sampled group is cut again each time that this has filled.
fn spare_room(size: usize) -> usize {
    size / 16 + 1
}

fn class(socket: &Socket, stale_ms: u64) -> usize {
    // The kernel keeps no timestamp for a socket that never had a peer, so we learn its idle time only while it is in
    // the sample. All such sockets stay in one class, so that the sampled ones stand for the rest.
    let is_stale = socket.idle_ms >= stale_ms && !socket.peer.ip.is_unspecified();
    // A few stuck sockets are enough for a finding. In a class of their own they are all kept, and not estimated.
    let is_stuck = socket.unanswered_ms > 0 || is_stale && socket.unread >= Socket::RESPONSE_BYTES;
    4 * socket.state as usize + 2 * usize::from(is_stale) + usize::from(is_stuck)
}

fn sizes(sockets: &[Socket], stale_ms: u64) -> [u32; CLASSES] {
    let mut sizes = [0; CLASSES];
    for socket in sockets {
        sizes[class(socket, stale_ms)] += 1;
    }
    sizes
}

/// Inodes are handed out in order. Multiplying by 2^32 over the golden ratio picks among them at nearly even steps, so
/// the sample covers every age.
fn rank(socket: &Socket) -> u32 {
    socket.inode.wrapping_mul(0x9E37_79B9)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::scene::{HELD, Peer, owner};

    #[test]
    fn a_small_pod_keeps_every_socket_beside_one_with_two_connections_to_each_of_32000_peers() {
        let (wide, small) = (owner("wide", "app"), owner("small", "app"));
        let mut sampler = Sampler::new(Size::NODE, Duration::from_mins(5));
        // The second census starts from the shares of the first.
        for _ in 0..2 {
            let peers = (0..32_000).map(|host| (Peer::Address(host).key(&wide), 2));
            let own = |host| [(Peer::Address(host).key(&small), 600)];
            let (mut groups, mut inodes) = (Vec::new(), 0..);
            for (index, (key, count)) in own(0).into_iter().chain(peers).chain(own(1)).enumerate() {
                groups.push(Group::new(key));
                for inode in inodes.by_ref().take(count) {
                    sampler.add(&mut groups, index, HELD.socket(inode, 1.0, 0.0, 1000.0));
                }
            }
            sampler.finish(&mut groups);
            let kept_of_all = |owner: &std::sync::Arc<crate::observation::Owner>| {
                let own = groups.iter().filter(|group| group.key.owner == *owner);
                own.fold((0, 0), |(kept, all), group| (kept + group.sockets.len(), all + group.size()))
            };
            assert_eq!([&small, &wide].map(kept_of_all), [(1_200, 1_200), (32_000, 64_000)]);
        }
    }
}
