//! A count that multiplies again and again, in steps or smoothly.
//!
//! The rule goes down from the present count by one factor at a time, and asks when each of those levels was
//! reached. Equal gaps between those times are doubling. A straight ramp halves its gaps going down, and
//! a step has none.

use std::time::Duration;

use serde_json::json;

use super::{Family, Rule, Test};
use crate::{
    findings::{
        Class,
        subject::Subject,
        trend::{LASTING, QUIET},
        verdict::{self, Basis, Pace, Verdict},
    },
    history::{Series, Windows},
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

/// Smaller counts double by chance. This is just short of 64, for a connection or two that are reconnecting.
const MIN_COUNT: f32 = 60.0;
/// From an eighth of a window to six, with a margin for the error in measuring it.
const PERIODS: std::ops::RangeInclusive<Windows> = 0.1..=7.5;
/// What each step may multiply by. Smooth growth fits any of them.
const FACTORS: [f32; 5] = [2.0, 2.25, 2.5, 3.0, 4.0];
/// A level counts as reached at this share of it, so that a step which falls a little short is not missed.
const REACHED: f32 = 0.85;
/// The longest gap may be this many times the shortest. For a ramp that speeds up evenly it is 2 or more.
const EVEN: f32 = 1.7;
/// Below this count chance blurs the gaps, and one more doubling is needed.
const BLURRED: f32 = 120.0;
/// A warm-up is over within a third of a window.
const MIN_SPAN: Windows = 0.42;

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
            if count > open.peak * 1.02 {
                let period = fit(series, count).map_or(open.period, |fit| fit.period);
                Doubling { period, peak: count, grew: clock.now, ..*open }
            } else {
                *open
            }
        }
        _ => find(subject, count)?,
    };

    let period = clock.duration(doubling.period);
    let growing = clock.since(doubling.grew) <= 2.0 * doubling.period;
    let tense = if growing { "doubling" } else { "level now, after doubling" };
    let connections = verdict::counted(subject.track.tally.sockets.total(), "connection");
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
    // Only a count that has just risen can have doubled once more.
    if count < MIN_COUNT || track.floor.risen_within(subject.clock.step()) == 0 {
        return None;
    }
    let fit = fit(&track.count, count)?;
    let sockets = &track.tally.sockets;
    // Inbound this is a symptom, which must not take the place of the leak that ended connections are.
    let innocent = subject.is_inbound()
        && (sockets[SocketState::Established] * 2 < sockets.total() || subject.clients_scale_out(2.0 * fit.period));
    let has_culprit = subject.is_spread() && subject.groups.iter().any(|group| group.sockets.len() as f32 > count / 4.0);
    let least = fit.base + (count - fit.base) / 2.0;
    (!innocent && !has_culprit).then_some(Doubling { period: fit.period, least, peak: count, grew: subject.clock.now })
}

#[derive(Clone, Copy, Debug)]
struct Fit {
    period: Windows,
    /// The part of the count that does not double.
    base: f32,
    /// The longest gap over the shortest.
    unevenness: f32,
}

fn fit(series: &Series, count: f32) -> Option<Fit> {
    // It must have doubled within the longest period.
    if series.at(*PERIODS.end()).min(series.at(0.0)) > 0.75 * count && series.known() > *PERIODS.end() {
        return None;
    }
    // A pool beside the leak shows as a long flat stretch.
    let flat = series.stretches().filter(|(from, to, level)| *level >= 4.0 && to - from >= (from / 8.0).max(0.1));
    let pool = flat.map(|(.., level)| level).min_by(f32::total_cmp).filter(|level| count - level >= MIN_COUNT);
    let bases = std::iter::once(0.0).chain(pool.map(|level| level - 1.0));
    let fits = bases.flat_map(|base| FACTORS.map(|factor| fit_steps(series, count, base, factor)));
    fits.flatten().min_by(|a, b| a.unevenness.total_cmp(&b.unevenness))
}

/// Tests whether what is above `base` has been multiplied by `factor` at equal gaps.
fn fit_steps(series: &Series, count: f32, base: f32, factor: f32) -> Option<Fit> {
    let top = count - base;
    let doublings = if top < BLURRED || base > 0.0 { 5.0 } else { 4.0 };
    let steps = crate::history::nearest((doublings / factor.log2() - 0.2).ceil()).max(3);
    let level = |step: u32| base + REACHED * top / factor.powf(step as f32);

    let (newest, top_value) = reached(series, level(0));
    let (mut age, mut value) = (newest, top_value);
    let (mut shortest, mut longest) = (f32::INFINITY, 0.0_f32);
    for step in 1..steps {
        let previous = age;
        (age, value) = reached(series, level(step));
        (shortest, longest) = (shortest.min(age - previous), longest.max(age - previous));
        if shortest <= 0.0 || longest > shortest * EVEN {
            return None;
        }
    }
    let gap = (age - newest) / (steps - 1) as f32;
    let period = (age - newest) / ((top_value - base) / (value - base)).log2();
    // The count may have rested at its first level for any time, or since before the agent started.
    let (began, _) = reached(series, level(steps));
    let began_in_time = began - age >= 0.6 * gap || (began >= series.known() && began > age);
    // A load that has been as high before is coming back, not running away.
    let is_record = series.peak(began, 4.0 * began) < count / 2.0;
    let fits = began_in_time && is_record && newest <= gap && age - newest + gap >= MIN_SPAN && PERIODS.contains(&period);
    fits.then_some(Fit { period, base, unevenness: longest / shortest })
}

/// How long ago the series rose to `level`, and the value that it rose to.
///
/// That is the age which best parts the time above the level from the time below, so that neither
/// a dip since nor a spike before misleads it.
fn reached(series: &Series, level: f32) -> (Windows, f32) {
    let (mut score, mut best, mut found) = (0.0, -1.0, (0.0, level));
    for (from, to, value) in series.stretches() {
        score += if value >= level { to - from } else { from - to };
        if value >= level && score >= best {
            (best, found) = (score, (to, value));
        } else if score < -LASTING {
            break;
        }
    }
    found
}
