//! Counts over time, in block characters. The axis starts at zero, so that a flat line looks flat.

use std::time::Duration;

use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{prose::WIDEST, style};
use crate::text;

const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const STEPS: u64 = 8;
const ROWS: u64 = 6;
/// Room for the two ends of the time axis.
const FEWEST_COLUMNS: usize = 16;

/// One character per column, for counts at even steps of time.
pub fn sparkline(counts: &[u64], columns: usize) -> String {
    let top = counts.iter().copied().max().unwrap_or(0);
    let columns = columns.min(counts.len());
    let block = |column: usize| {
        let covered = &counts[column * counts.len() / columns..(column + 1) * counts.len() / columns];
        block(height(covered.iter().copied().max().unwrap_or(0), top, STEPS).max(1))
    };
    (0..columns).map(block).collect()
}

/// An area chart of `samples`, each a time ago and a count, oldest first. Empty with fewer than two.
pub fn plot(samples: &[(Duration, u64)], ink: Style, width: usize) -> Vec<Line<'static>> {
    let [(oldest, _), .., (newest, _)] = *samples else { return Vec::new() };
    let top = samples.iter().map(|&(_, count)| count).max().unwrap_or(0).max(1);
    let margin = top.to_string().len() + 2;
    let columns = width.min(WIDEST).saturating_sub(margin + 2).max(FEWEST_COLUMNS);
    let heights: Vec<_> = resample(samples, columns).map(|count| height(count, top, ROWS * STEPS)).collect();

    let row = |row: u64| {
        let axis =
            if row == ROWS - 1 { format!("{top:>margin$} ┤") } else { format!("{:margin$} │", "") };
        let area: String = heights.iter().map(|height| block(height.saturating_sub(row * STEPS))).collect();
        Line::from(vec![Span::styled(axis, style::FAINT), Span::styled(area, ink)])
    };
    let mut lines: Vec<_> = (0..ROWS).rev().map(row).collect();
    let ago =
        |time: Duration| if time.is_zero() { "now".into() } else { format!("{} ago", text::duration(time)) };
    let (start, end) = (ago(oldest), ago(newest));
    let rest = columns.saturating_sub(start.len());
    lines.push(Line::styled(format!("{:>margin$} └{}", 0, "─".repeat(columns)), style::FAINT));
    lines.push(Line::styled(format!("{:margin$}  {start}{end:>rest$}", ""), style::FAINT));
    lines
}

/// The highest sample in each column's stretch of time, so that no peak is lost, or else the one before it.
fn resample(samples: &[(Duration, u64)], columns: usize) -> impl Iterator<Item = u64> {
    let (oldest, newest) = (samples[0].0, samples[samples.len() - 1].0);
    // The newest sample gets as many columns as any other.
    let span =
        oldest.saturating_sub(newest).as_secs_f64() * samples.len() as f64 / (samples.len() - 1) as f64;
    let mut rest = samples;
    let mut last = 0;
    (1..=columns).map(move |column| {
        let end = span * column as f64 / columns as f64;
        let inside;
        (inside, rest) =
            rest.split_at(rest.partition_point(|(ago, _)| oldest.saturating_sub(*ago).as_secs_f64() < end));
        let mut counts = inside.iter().map(|&(_, count)| count);
        let highest = counts.clone().max().unwrap_or(last);
        last = counts.next_back().unwrap_or(last);
        highest
    })
}

/// Rounds up, so that one socket is never drawn as none.
fn height(count: u64, top: u64, steps: u64) -> u64 {
    (count * steps).div_ceil(top.max(1))
}

fn block(steps: u64) -> char {
    usize::try_from(steps).ok().and_then(|steps| BLOCKS.get(steps)).copied().unwrap_or('█')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(counts: &[u64], width: usize) -> Vec<String> {
        let ago = (0..counts.len() as u64).rev().map(Duration::from_mins);
        let samples: Vec<_> = ago.zip(counts.iter().copied()).collect();
        plot(&samples, Style::new(), width).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn doubling_is_drawn_as_steps_from_zero() {
        assert_eq!(
            drawn(&[6, 12, 24, 48], 22),
            [
                "  48 ┤            ████",
                "     │            ████",
                "     │            ████",
                "     │        ████████",
                "     │    ▄▄▄▄████████",
                "     │▆▆▆▆████████████",
                "   0 └────────────────",
                "      3m ago       now",
            ]
        );
    }

    #[test]
    fn a_peak_narrower_than_a_column_still_shows() {
        let mut counts = [0; 1000];
        counts[500] = 9;
        assert_eq!(drawn(&counts, 40)[0].matches('█').count(), 1);
    }

    #[test]
    fn a_sparkline_tells_growth_from_jitter() {
        assert_eq!(sparkline(&[0, 10, 20, 30, 40, 50, 70, 80], 4), "▁▃▅█");
        assert_eq!(sparkline(&[99, 100, 98, 100], 8), "████");
        assert_eq!(sparkline(&[], 8), "");
    }
}
