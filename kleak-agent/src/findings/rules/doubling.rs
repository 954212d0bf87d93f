//! A count that multiplies again and again, in steps or smoothly.

use std::time::Duration;

use serde_json::json;

use super::{Family, Rule, Test};
use crate::{
    findings::{
        Class,
        exponential::{MIN_COUNT, fit},
        subject::Subject,
        trend::{LASTING, QUIET},
        verdict::{self, Basis, Pace, Verdict},
    },
    history::Windows,
    snapshot::SocketState,
    text,
};

pub const RULE: Rule = Rule {
    test: Test::Group(judge),
    family: Family::Doubling,
    class: Class::Leak,
    inbound_class: Class::Symptom,
    meaning: "The number of connections keeps doubling. Each of them may be young and busy.",
    causes: &[
        "A watch or subscription is restarted twice when it ends, say by both an error and a close handler, \
         as in @kubernetes/client-node 0.12.0.",
        "A retry starts a new loop and leaves the old one running.",
        "Inbound: one of the listed clients has such a bug, and this server is its victim.",
    ],
    next_step: "Restart the client to buy time. Then look at what runs when a connection ends: \
                the doubling period is usually the timeout of the watch.",
};

/// A count that has been found to double.
#[derive(Clone, Copy, Debug)]
pub struct Doubling {
    period: Windows,
    /// The finding lasts while the count is above this.
    least: f32,
    peak: f32,
    grew: Duration,
}

fn judge(subject: &Subject, open: Option<&Basis>) -> Option<Verdict> {
    let (clock, series) = (subject.clock, &subject.track.count);
    let count = subject.track.tally.sockets.total() as f32;
    let doubling = match open {
        Some(Basis::Doubling(open)) => {
            // All the connections may be gone for a moment while they are replaced.
            if series.peak(0.0, LASTING) < open.least || clock.since(open.grew) >= QUIET {
                return None;
            }
            let (peak, grew) =
                if count > open.peak * 1.02 { (count, clock.now) } else { (open.peak, open.grew) };
            // A fit in the middle of a step is rough, so each only moves the period a part of the way.
            let refit = (clock.since(grew) <= open.period / 2.0).then(|| fit(series, count)).flatten();
            let period = refit.map_or(open.period, |fit| (3.0 * open.period + fit.period) / 4.0);
            Doubling { period, peak, grew, ..*open }
        }
        _ => find(subject, count)?,
    };

    let period = clock.duration(doubling.period);
    let growing = clock.since(doubling.grew) <= 2.0 * doubling.period && count >= doubling.least;
    let tense = if growing { "doubling" } else { "after doubling" };
    let connections = text::counted(subject.track.tally.sockets.total(), "connection");
    let summary = format!("{connections} {}, {tense} every {}", subject.place(), text::duration(period));
    let evidence = json!({"doubling_seconds": verdict::rounded(period.as_secs_f32())});
    let verdict = Verdict::new(summary, evidence).about(subject, subject.sockets());
    Some(Verdict {
        pace: growing.then_some(Pace::DoublingEvery(period)),
        basis: Basis::Doubling(doubling),
        ..verdict.with_states(subject.track.tally.sockets)
    })
}

fn find(subject: &Subject, count: f32) -> Option<Doubling> {
    let track = subject.track;
    // The fit is for a count that has lately risen, by much, and has not fallen back.
    let has_risen = |span, least| track.floor.risen_within(span) as f32 >= least;
    if count < MIN_COUNT
        || !has_risen(LASTING, 1.0)
        || !has_risen(QUIET, MIN_COUNT / 2.0)
        || track.count.peak(0.125, LASTING) > count
    {
        return None;
    }
    let fit = fit(&track.count, count)?;
    let sockets = &track.tally.sockets;
    // Inbound this is a symptom, which must not take the place of the leak that ended connections are.
    let innocent = subject.is_inbound()
        && (sockets[SocketState::Established] * 2 < sockets.total()
            || subject.clients_scale_out(2.0 * fit.period));
    let has_culprit =
        subject.is_spread() && subject.groups.iter().any(|group| group.sockets.len() as f32 > count / 4.0);
    let least = fit.base + (count - fit.base) / 2.0;
    (!innocent && !has_culprit).then_some(Doubling {
        period: fit.period,
        least,
        peak: count,
        grew: subject.clock.now,
    })
}
