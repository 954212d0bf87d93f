//! Finds the advice of a finding's kind.

use super::finding::Finding;
use crate::{
    findings::FindingKind,
    kinds::{
        connections, descriptors, drained, full_server, goroutines, limits, limits::evidence::Resource,
        symptoms, threads, words::Advice,
    },
    observation::DescriptorType,
};

impl Finding {
    pub fn advice(&self) -> Advice {
        match self.kind {
            FindingKind::Doubling => connections::advice::DOUBLING,
            FindingKind::Abandoned => connections::advice::ABANDONED,
            FindingKind::CloseWait => connections::advice::CLOSE_WAIT,
            FindingKind::DeadFd => connections::advice::DEAD_FD,
            FindingKind::HalfClosed => connections::advice::HALF_CLOSED,
            FindingKind::WriteAfterFin => symptoms::advice::WRITE_AFTER_FIN,
            FindingKind::ResetStorm => symptoms::advice::RESET_STORM,
            FindingKind::Stalled => symptoms::advice::STALLED,
            FindingKind::Unread => connections::advice::UNREAD,
            FindingKind::AcceptQueue => symptoms::advice::ACCEPT_QUEUE,
            FindingKind::Unanswered => symptoms::advice::UNANSWERED,
            FindingKind::Churn => symptoms::advice::CHURN,
            FindingKind::Goroutines => goroutines::advice::GOROUTINES,
            FindingKind::Threads => threads::advice::THREADS,
            FindingKind::Descriptors => descriptors::advice::of_type(
                self.evidence.descriptor_type.map_or(DescriptorType::Other, |name| name.0),
            ),
            FindingKind::Drained => drained::advice::DRAINED,
            FindingKind::Exhausted if self.evidence.resource == Some(Resource::Server) => {
                full_server::advice::FULL_SERVER
            }
            FindingKind::Exhausted if self.destination.is_empty() => limits::advice::OUT_OF_DESCRIPTORS,
            FindingKind::Exhausted => limits::advice::OUT_OF_PORTS,
        }
    }
}
