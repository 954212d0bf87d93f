//! Counts over time, and their picture in block characters.

use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{
    UNLIMITED_WIDTH,
    prose::{self, WIDEST},
    style,
};
use crate::{growth::Point, report::FindingDetail};

const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The heights that one character can show.
const STEPS: u64 = 8;
const ROWS: u64 = 6;
/// Room for the two ends of the time axis.
const FEWEST_COLUMNS: usize = 16;
/// A pipe usually ends on some terminal, where a plot that wraps is lost.
const WIDTH_IN_A_PIPE: usize = 80;
/// The plot of a finding spans this many times its rise, so that the level before the rise shows too.
const SPAN_PER_RISE: f32 = 1.2;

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
    let character = |column: usize| {
        let covered = &counts[column * counts.len() / columns..(column + 1) * counts.len() / columns];
        let count = covered.iter().copied().max().unwrap_or(0);
        block(if count == 0 { 1 } else { height(count - least + margin, range, STEPS).max(1) })
    };
    (0..columns).map(character).collect()
}

/// An area chart, from zero.
pub struct Plot {
    history: Vec<Point>,
    /// Its two ends, in seconds ago.
    oldest: f32,
    newest: f32,
    /// The highest count, which is never zero.
    pub top: u32,
    pub ink: Style,
}

impl Plot {
    /// Plots the last `span` seconds of `history`, if there is anything to draw.
    pub fn new(history: &[Point], span: f32, ink: Style) -> Option<Self> {
        let [first, .., last] = history else { return None };
        let (oldest, newest) = (first.seconds_ago.min(last.seconds_ago + span), last.seconds_ago);
        let top = peak(history, oldest, newest);
        (top > 0).then(|| Self { history: history.to_vec(), oldest, newest, top, ink })
    }

    /// The plot of a finding: its rise, and a little of the calm before.
    ///
    /// A leak of twenty minutes would be one column in a plot of a week.
    pub fn of_finding(detail: &FindingDetail, ink: Style) -> Option<Self> {
        let rise =
            detail.rising_since.zip(detail.history.last()).map(|(since, last)| since - last.seconds_ago);
        Self::new(&detail.history, rise.map_or(f32::INFINITY, |rise| rise * SPAN_PER_RISE), ink)
    }

    /// The highest count in each of `columns` even steps of time.
    pub fn columns(&self, columns: usize) -> Vec<u32> {
        let edge = |column: usize| self.oldest + (self.newest - self.oldest) * column as f32 / columns as f32;
        (0..columns).map(|column| peak(&self.history, edge(column), edge(column + 1))).collect()
    }

    /// The label of the time axis at this share of its length.
    pub fn time_at(&self, share: f32) -> String {
        let seconds = self.oldest * (1.0 - share) + self.newest * share;
        if seconds > 0.0 { format!("{} ago", prose::seconds(seconds.into())) } else { "now".into() }
    }

    pub fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let top = self.top;
        let margin = top.to_string().len() + 2;
        let width = if width == UNLIMITED_WIDTH { WIDTH_IN_A_PIPE } else { width.min(WIDEST) };
        let columns = width.saturating_sub(margin + 2).max(FEWEST_COLUMNS);
        let heights: Vec<_> =
            self.columns(columns).into_iter().map(|it| height(it, top, ROWS * STEPS)).collect();

        let row = |row: u64| {
            let axis =
                if row == ROWS - 1 { format!("{top:>margin$} ┤") } else { format!("{:margin$} │", "") };
            let area: String =
                heights.iter().map(|height| block(height.saturating_sub(row * STEPS))).collect();
            Line::from(vec![Span::styled(axis, style::FAINT), Span::styled(area, self.ink)])
        };
        let mut lines: Vec<_> = (0..ROWS).rev().map(row).collect();
        let (start, end) = (self.time_at(0.0), self.time_at(1.0));
        let rest = columns.saturating_sub(start.len());
        lines.push(Line::styled(format!("{:>margin$} └{}", 0, "─".repeat(columns)), style::FAINT));
        lines.push(Line::styled(format!("{:margin$}  {start}{end:>rest$}", ""), style::FAINT));
        lines
    }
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
        let plot = Plot::new(&history(counts), f32::INFINITY, Style::new()).unwrap();
        plot.lines(width).iter().map(ToString::to_string).collect()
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
