//! The recordings again, on a node that is so full that each class of sockets gets its least share of the sample.

use xtask::field::Case;

use super::{CASES, faults, in_parallel, read};
use crate::{
    findings::{Detector, tests::sampling::sample_of},
    observation::sample::{Sampler, Size as SampleSize},
    simulation::outcome::Outcome,
};

const SIZE: SampleSize = SampleSize { usual: 8, ..SampleSize::NODE };

/// `None` if the recording has too few sockets for any to be left out.
fn replay_sampled(case: &Case) -> Option<Outcome> {
    let (mut agent, mut has_left_out) = (None, false);
    read(case, |settings, now, whole| {
        let (sampler, outcome) = agent.get_or_insert_with(|| {
            (Sampler::new(SIZE, settings.stale_after), Outcome::new(Detector::new(settings.clone())))
        });
        let seen = sample_of(whole, sampler);
        has_left_out |= seen.groups.iter().flat_map(|group| &group.sockets).any(|socket| socket.weight > 1);
        outcome.evaluate(now, &seen);
    });
    agent.filter(|_| has_left_out).map(|(_, outcome)| outcome)
}

#[test]
fn every_recording_gets_its_right_answer_from_a_sample_too() {
    let outcomes = CASES.iter().zip(in_parallel(&CASES, replay_sampled));
    let (mut leaks, mut healthy, mut wrong) = (0, 0, Vec::new());
    for (case, outcome) in outcomes.filter_map(|(case, outcome)| Some((case, outcome?))) {
        *if case.leaks.is_empty() { &mut healthy } else { &mut leaks } += 1;
        let faults = faults(case, &outcome);
        if !faults.is_empty() {
            wrong.push(format!("{}: {}\n{}", case.name, faults.join("; "), outcome.story()));
        }
    }
    println!("{leaks} leaks and {healthy} healthy recordings were sampled: {} wrong", wrong.len());
    assert!(leaks >= 10 && healthy >= 10, "too few recordings are large enough to be sampled");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
