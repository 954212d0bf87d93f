//! Counts over time, in block characters.

use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{
    prose::{self, WIDEST},
    style,
};
use crate::{history::Point, report::FindingDetail};

const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const STEPS: u64 = 8;
const ROWS: u64 = 6;
/// Room for the two ends of the time axis.
const FEWEST_COLUMNS: usize = 16;
/// A pipe usually ends on some terminal, where a plot that wraps is lost.
const WIDTH_IN_A_PIPE: usize = 80;

/// One character per column, for counts at even steps of time.
///
/// With eight heights, an old leak would look flat from zero. So the scale spans the counts, but at least an
/// eighth of the highest, which keeps jitter flat.
pub fn sparkline(counts: &[u32], columns: usize) -> String {
    let (Some(&least), Some(&most)) = (counts.iter().min(), counts.iter().max()) else {
        return String::new();
    };
    let range = (most - least).max(most / 8).max(4);
    let margin = (range - (most - least)) / 2;
    let columns = columns.min(counts.len());
    let block = |column: usize| {
        let covered = &counts[column * counts.len() / columns..(column + 1) * counts.len() / columns];
        let count = covered.iter().copied().max().unwrap_or(0);
        block(if count == 0 { 1 } else { height(count - least + margin, range, STEPS).max(1) })
    };
    (0..columns).map(block).collect()
}

/// An area chart, from zero, of the last `span` seconds of `history`. Empty if there is nothing to draw.
pub fn plot(history: &[Point], span: f32, ink: Style, width: usize) -> Vec<Line<'static>> {
    let [first, .., last] = history else { return Vec::new() };
    let (oldest, newest) = (first.seconds_ago.min(last.seconds_ago + span), last.seconds_ago);
    let top = peak(history, oldest, newest);
    if top == 0 {
        return Vec::new();
    }
    let margin = top.to_string().len() + 2;
    let width = if width == usize::MAX { WIDTH_IN_A_PIPE } else { width.min(WIDEST) };
    let columns = width.saturating_sub(margin + 2).max(FEWEST_COLUMNS);
    let edge = |column: usize| oldest + (newest - oldest) * column as f32 / columns as f32;
    let heights: Vec<_> = (0..columns)
        .map(|column| height(peak(history, edge(column), edge(column + 1)), top, ROWS * STEPS))
        .collect();

    let row = |row: u64| {
        let axis =
            if row == ROWS - 1 { format!("{top:>margin$} ┤") } else { format!("{:margin$} │", "") };
        let area: String = heights.iter().map(|height| block(height.saturating_sub(row * STEPS))).collect();
        Line::from(vec![Span::styled(axis, style::FAINT), Span::styled(area, ink)])
    };
    let mut lines: Vec<_> = (0..ROWS).rev().map(row).collect();
    let ago = |seconds: f32| {
        if seconds > 0.0 { format!("{} ago", prose::seconds(seconds.into())) } else { "now".into() }
    };
    let (start, end) = (ago(oldest), ago(newest));
    let rest = columns.saturating_sub(start.len());
    lines.push(Line::styled(format!("{:>margin$} └{}", 0, "─".repeat(columns)), style::FAINT));
    lines.push(Line::styled(format!("{:margin$}  {start}{end:>rest$}", ""), style::FAINT));
    lines
}

/// The plot of a finding: its rise, and a little of the calm before.
///
/// A leak of twenty minutes would be one column in a plot of a week.
pub fn of_finding(detail: &FindingDetail, ink: Style, width: usize) -> Vec<Line<'static>> {
    let rise = detail.rising_since.zip(detail.history.last()).map(|(since, last)| since - last.seconds_ago);
    plot(&detail.history, rise.map_or(f32::INFINITY, |rise| rise * 1.2), ink, width)
}

/// The highest count between two times ago, so that no peak is lost between columns.
fn peak(history: &[Point], from: f32, to: f32) -> u32 {
    let overlapping =
        history.windows(2).filter(|pair| pair[0].seconds_ago > to && pair[1].seconds_ago < from);
    overlapping.map(|pair| pair[1].count).max().unwrap_or(0)
}

/// Rounds up, so that one socket is never drawn as none.
fn height(count: u32, top: u32, steps: u64) -> u64 {
    (u64::from(count) * steps).div_ceil(top.max(1).into())
}

fn block(steps: u64) -> char {
    usize::try_from(steps).ok().and_then(|steps| BLOCKS.get(steps)).copied().unwrap_or('█')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each count holds for a minute.
    fn history(counts: &[u32]) -> Vec<Point> {
        let ago = (0..=counts.len()).rev().map(|minutes| minutes as f32 * 60.0);
        ago.zip(counts[..1].iter().chain(counts))
            .map(|(seconds_ago, &count)| Point { seconds_ago, count })
            .collect()
    }

    fn drawn(counts: &[u32], width: usize) -> Vec<String> {
        plot(&history(counts), f32::INFINITY, Style::new(), width).iter().map(ToString::to_string).collect()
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
                "      4m ago       now",
            ]
        );
    }

    #[test]
    fn a_peak_narrower_than_a_column_still_shows() {
        let mut counts = [0; 1000];
        counts[500] = 9;
        assert!(drawn(&counts, 40)[0].contains('█'));
    }

    #[test]
    fn a_sparkline_tells_growth_from_jitter() {
        assert_eq!(sparkline(&[0, 10, 20, 30, 40, 50, 70, 80], 4), "▁▃▅█");
        assert_eq!(sparkline(&[800, 840, 880, 920], 8), "▁▃▆█");
        assert_eq!(sparkline(&[999, 1000, 998, 1000], 8), "▄▅▄▅");
        assert_eq!(sparkline(&[], 8), "");
    }
}
