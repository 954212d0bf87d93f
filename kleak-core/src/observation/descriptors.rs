//! The descriptors other than TCP connections, summed up by process and type.

use std::{
    cmp::Reverse,
    ops::{Index, IndexMut},
    sync::Arc,
};

pub use kleak_common::descriptor::DescriptorType;
use serde::{Deserialize, Serialize};

/// A count for each [`DescriptorType`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TypeCounts(pub [u32; DescriptorType::ALL.len()]);

impl TypeCounts {
    /// The types that have any descriptor, most first.
    pub fn ranked(self) -> Vec<(DescriptorType, u32)> {
        let mut counts: Vec<_> =
            DescriptorType::ALL.into_iter().zip(self.0).filter(|(_, count)| *count > 0).collect();
        counts.sort_by_key(|(_, count)| Reverse(*count));
        counts
    }

    pub fn add(&mut self, other: &Self) {
        for (sum, count) in self.0.iter_mut().zip(other.0) {
            *sum = sum.saturating_add(count);
        }
    }
}

impl Index<DescriptorType> for TypeCounts {
    type Output = u32;

    fn index(&self, kind: DescriptorType) -> &u32 {
        &self.0[kind as usize]
    }
}

impl IndexMut<DescriptorType> for TypeCounts {
    fn index_mut(&mut self, kind: DescriptorType) -> &mut u32 {
        &mut self.0[kind as usize]
    }
}

/// The descriptors of one type in one process, where there is more to say than their count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    pub pid: u32,
    pub kind: DescriptorType,
    /// Those that give the process nothing new: further ones on a target that it already has open, those whose other
    /// end has been closed or is its own, and deleted files. Each of the rest has a live file or peer to itself.
    pub surplus: u32,
    /// How many of the surplus descriptors have not been seen in use lately.
    pub unused: u32,
    /// The targets that have the most surplus descriptors, and those that have the most of the rest.
    pub targets: Vec<DescriptorTarget>,
}

/// What several descriptors lead to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescriptorTarget {
    /// A path, a folder with a slash at its end, an address, or a few words. It has been through [`crate::text::plain`].
    pub name: Arc<str>,
    pub count: u32,
    pub is_surplus: bool,
    /// The process at the other end of a Unix socket, if it is in scope.
    pub peer: Option<u32>,
}
