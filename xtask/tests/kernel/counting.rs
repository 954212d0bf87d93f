//! Exact counts of events, on kernels that can skip a probe.
//!
//! The kernel does not run a probe on a processor where that probe is already under way. That happens when an interrupt
//! reaches it, and from Linux 7 when it is preempted. No program can prevent that, and the agent counts each skip as
//! `probe_busy`. A wrong count after a skip proves nothing either way, so that scene is played again. It has to come out
//! exact once.

use std::{cell::Cell, fmt};

use anyhow::{Result, anyhow, ensure};
use xtask::{
    lab::{Agent, Lab, Metrics},
    shell::{PATIENCE, eventually},
};

const PLAYS: u32 = 3;

/// How often the kernel skipped a probe in a scene that came out wrong.
#[derive(Debug)]
struct Skipped(u64);

impl fmt::Display for Skipped {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the kernel skipped a probe {} times", self.0)
    }
}

/// Plays `scene` in a new lab, and again if a count in it was wrong after the kernel had skipped a probe.
pub fn counting(scene: impl Fn(Lab) -> Result<()>) -> Result<()> {
    for _ in 1..PLAYS {
        match scene(Lab::new()?) {
            Err(error) if error.is::<Skipped>() => println!("playing the scene again: {error:#}"),
            outcome => return outcome,
        }
    }
    scene(Lab::new()?)
}

/// Waits until `read` makes exactly `wanted` of the agent's metrics. `what` names that in the error.
pub fn expect_in(agent: &Agent, what: &str, read: impl Fn(&Metrics) -> String, wanted: &str) -> Result<()> {
    noting_skips(agent, eventually(PATIENCE, || compare(what, &read(&agent.fresh_metrics()?), wanted)))
}

/// Fails at once unless `found`, which comes from the agent's metrics, is exactly `wanted`.
pub fn expect_now(agent: &Agent, what: &str, found: &str, wanted: &str) -> Result<()> {
    noting_skips(agent, compare(what, found, wanted))
}

fn compare(what: &str, found: &str, wanted: &str) -> Result<()> {
    ensure!(found == wanted, "{what}\n   found: {found}\n  wanted: {wanted}");
    Ok(())
}

/// Marks a failure as one to play again, if the kernel has skipped one of the agent's probes.
fn noting_skips(agent: &Agent, outcome: Result<()>) -> Result<()> {
    let Err(error) = outcome else { return Ok(()) };
    match agent.metrics()?.count("kleak_dropped_total", &[("reason", "probe_busy")]) {
        0 => Err(error),
        skips => Err(error.context(Skipped(skips))),
    }
}

/// Waits until the series of `metric` that have `labels`, summed `by` one label, are exactly `wanted`.
pub fn expect_by(agent: &Agent, metric: &str, labels: &[(&str, &str)], by: &str, wanted: &str) -> Result<()> {
    expect_in(agent, metric, |metrics| metrics.by(metric, labels, by), wanted)
}

#[test]
fn a_scene_is_played_again_only_after_a_skip_and_fails_if_it_never_comes_out_exact() {
    // Whether a scene passes, and after how many plays, if its first plays go wrong with or without a skip.
    let outcome = |skips: &[bool]| {
        let plays = Cell::new(0);
        let outcome = counting(|_| match skips.get(plays.replace(plays.get() + 1)) {
            Some(true) => Err(anyhow!("a wrong count").context(Skipped(1))),
            Some(false) => Err(anyhow!("a wrong count")),
            None => Ok(()),
        });
        (outcome.is_ok(), plays.get())
    };
    assert_eq!(outcome(&[false]), (false, 1));
    assert_eq!(outcome(&[true, false]), (false, 2));
    assert_eq!(outcome(&[true, true]), (true, 3));
    assert_eq!(outcome(&[true, true, true]), (false, 3));
}
