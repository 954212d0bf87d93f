//! Fills a `LeakReport` with what `explain` knows about one finding.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use kleak_core::{
    findings::{Detector, FindingKind, StoredFinding},
    query::{Answer, Explained, Request},
    report::{
        self, Finding, Target,
        leak_report::{FORMAT_VERSION, Report, State},
        timestamp, urgency,
    },
    view::{self, Screen, document, groups::Scope, schema},
};
use serde::{Deserialize, Serialize};

const SCREEN: Screen = Screen { width: 100, colour: false };

/// The most groups, notes or processes that the text lists beside the finding.
const MAX_ROWS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Content {
    finding: Finding,
    /// Cut down to the finding and its process.
    explained: Explained,
    /// Whether the pod has no open finding at all.
    is_pod_well: bool,
}

impl Content {
    pub fn gather(detector: &Detector, stored: &StoredFinding) -> Result<Self> {
        let (finding, owner) = (report::finding(stored, &detector.settings.node), &*stored.about.owner);
        let target = Target::Pod { namespace: owner.namespace.clone(), pod: owner.pod.clone() };
        let Answer::Explained(mut explained) =
            Request::Explain(target).answer(detector).map_err(|it| anyhow!(it))?
        else {
            bail!("no explanation came");
        };
        let known = &mut explained.explanation;
        let is_pod_well = known.findings.iter().all(|it| it.finding.cleared.is_some());
        known.findings.retain(|it| it.finding == finding);
        known.groups.retain(|it| it.summary.owner == *owner);
        known.groups.sort_by_key(|it| it.summary.destination != finding.destination);
        known.groups.truncate(MAX_ROWS);
        known.notes.retain(|it| it.owner == *owner);
        known.notes.truncate(MAX_ROWS);
        // The pod's other processes stay too. With no process at all, the text would say that the pod no longer runs.
        known.processes.sort_by_key(|it| (it.owner != *owner, urgency(&it.process)));
        known.processes.truncate(MAX_ROWS);
        // Clients may be of any namespace.
        known.clients.clear();
        known.goroutines.retain(|it| it.owner == *owner && finding.kind == FindingKind::Goroutines);
        known.goroutines.truncate(MAX_ROWS);
        Ok(Self { finding, explained, is_pod_well })
    }

    /// An open report promises to be written again within `lifetime`.
    pub fn report(&self, lifetime: Duration) -> Report<&Finding, schema::Explain> {
        let Self { finding, explained, is_pod_well } = self;
        let is_open = finding.cleared.is_none();
        let lines = match &explained.explanation.findings[..] {
            // The pod's open findings were left out, so the usual text would wrongly say that it has none.
            [detail] if !is_open && !is_pod_well => {
                document::lines(&view::explain::in_full(detail, explained.now, Scope::Node), SCREEN.width)
            }
            _ => view::explain::explain(explained, SCREEN.width),
        };
        Report {
            format_version: FORMAT_VERSION,
            state: if is_open { State::Open } else { State::Cleared },
            updated: timestamp(explained.now),
            expires: is_open.then(|| timestamp(explained.now + lifetime)),
            finding,
            text: SCREEN.render(&lines),
            explanation: Some(schema::Explain::new(explained)),
            other_keys: serde_json::Map::new(),
        }
    }
}
