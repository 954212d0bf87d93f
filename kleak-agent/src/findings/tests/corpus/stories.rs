//! All that kleak says about each recording, against the copy in `field/stories`.
//!
//! A right answer leaves much open, such as the time of a finding or the reason of a note. The stories make every such
//! change show in a diff, where its author has to explain it. `LAB_WRITE_STORIES=1` writes them anew.

use std::{collections::BTreeSet, fmt::Write, fs};

use xtask::field::Case;

use super::{cases, in_parallel, pod, read};
use crate::{
    findings::Detector,
    report::{self, Change},
};

/// Each opening and clearing, and each note when it is first made, with its time in windows.
fn story(case: &Case) -> String {
    let (mut detector, mut story, mut told) = (None, String::new(), BTreeSet::new());
    read(case, |settings, now, observation| {
        let detector = detector.get_or_insert_with(|| Detector::new(settings.clone()));
        let changed = detector.evaluate(observation);
        for Change::Opened(finding) | Change::Cleared(finding) in report::changes(detector, &changed) {
            let what = format!("{} {} {}", finding.class.as_str(), finding.kind.as_str(), pod(&finding));
            match &finding.cleared {
                Some(cleared) => writeln!(story, "{now:.2} clears {what}: {}", cleared.reason.as_str()),
                None => writeln!(story, "{now:.2} opens {what}: {}", finding.summary),
            }
            .unwrap();
        }
        let notes = detector.notes().into_iter().map(|it| {
            let subject = [it.kind.as_str(), &it.owner.pod, &it.owner.process, &it.destination].join(" ");
            format!("{}: {}", subject.trim_end(), it.reason)
        });
        for note in notes.collect::<BTreeSet<_>>() {
            if told.insert(note.clone()) {
                writeln!(story, "{now:.2} notes {note}").unwrap();
            }
        }
    });
    story
}

#[test]
fn every_recording_gets_its_committed_story() {
    let (cases, folder) = (cases(), xtask::shell::root().join("field/stories"));
    let mut changed = Vec::new();
    for (case, story) in cases.iter().zip(in_parallel(&cases, story)) {
        let path = folder.join(format!("{}.txt", case.name));
        if std::env::var_os("LAB_WRITE_STORIES").is_some() {
            fs::write(&path, &story).unwrap();
        }
        if !fs::read_to_string(&path).is_ok_and(|committed| committed == story) {
            changed.push(&case.name);
        }
    }
    assert!(changed.is_empty(), "run this with LAB_WRITE_STORIES=1, and explain the diff of {changed:?}");
}
