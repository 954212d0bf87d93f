//! All that kleak says about each recording, against the copy in `field/stories`.
//!
//! A right answer leaves much open, such as the time of a finding or the reason of a note. The stories make every such
//! change show in a diff, where its author has to explain it. `LAB_WRITE_STORIES=1` writes them anew.

use std::{collections::BTreeSet, fmt::Write, fs};

use super::{REPLAYS, Replay, pod};
use crate::{findings::Detector, report::Change};

/// Each opening and clearing, and each note when it is first made, with its time in windows.
#[derive(Default)]
pub struct Story {
    text: String,
    told: BTreeSet<String>,
}

impl Story {
    /// Adds one census, which made these changes.
    pub fn add(&mut self, now: f64, changes: &[(f64, Change)], detector: &Detector) {
        let text = &mut self.text;
        for (_, Change::Opened(finding) | Change::Cleared(finding)) in changes {
            let what = format!("{} {} {}", finding.class.as_str(), finding.kind.as_str(), pod(finding));
            match &finding.cleared {
                Some(cleared) => writeln!(text, "{now:.2} clears {what}: {}", cleared.reason.as_str()),
                None => writeln!(text, "{now:.2} opens {what}: {}", finding.summary),
            }
            .unwrap();
        }
        let notes = detector.notes().into_iter().map(|it| {
            let subject = [it.kind.as_str(), &it.owner.pod, &it.owner.process, &it.destination].join(" ");
            format!("{}: {}", subject.trim_end(), it.reason)
        });
        for note in notes.collect::<BTreeSet<_>>() {
            // The first sentence is the reason. A later one may have figures, which change at every census.
            if self.told.insert(note.split(". ").next().unwrap().to_owned()) {
                writeln!(text, "{now:.2} notes {note}").unwrap();
            }
        }
    }
}

#[test]
fn every_recording_gets_its_committed_story() {
    let folder = xtask::shell::root().join("field/stories");
    let mut changed = Vec::new();
    for Replay { case, story, .. } in &*REPLAYS {
        let path = folder.join(format!("{}.txt", case.name));
        if std::env::var_os("LAB_WRITE_STORIES").is_some() {
            fs::write(&path, &story.text).unwrap();
        }
        if !fs::read_to_string(&path).is_ok_and(|committed| committed == story.text) {
            changed.push(&case.name);
        }
    }
    assert!(changed.is_empty(), "run this with LAB_WRITE_STORIES=1, and explain the diff of {changed:?}");
}
