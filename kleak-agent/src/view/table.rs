//! Aligned columns, one line per row, that give way in a fixed order when the screen is narrow.

use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{prose::shorten, style};

const GAP: usize = 2;
/// A name cut shorter than this no longer tells pods apart, so spare columns go first.
const READABLE: usize = 20;
/// Only for a screen on which nothing else fits.
const NARROWEST: usize = 4;

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    is_number: bool,
    is_name: bool,
    /// 0 for a column that always stays. The highest is the first to go.
    spare: u8,
}

impl Column {
    pub const fn word(title: &'static str) -> Self {
        Self { title, is_number: false, is_name: false, spare: 0 }
    }

    /// May be shortened.
    pub const fn name(title: &'static str) -> Self {
        Self { is_name: true, ..Self::word(title) }
    }

    pub const fn number(title: &'static str) -> Self {
        Self { is_number: true, ..Self::word(title) }
    }

    pub const fn spare(self, spare: u8) -> Self {
        Self { spare, ..self }
    }
}

/// A count, left blank at zero so that the others stand out.
pub fn nonzero(count: impl Into<u64>) -> Span<'static> {
    match count.into() {
        0 => Span::default(),
        count => count.to_string().into(),
    }
}

/// The heading and one line per row. A column whose cells are all empty is left out.
pub fn table(columns: &[Column], rows: &[Vec<Span<'static>>], width: usize) -> Vec<Line<'static>> {
    let shown = fit(columns, rows, width);
    let line = |row: &[Span<'static>]| {
        let mut spans = Vec::new();
        for &(index, width) in &shown {
            let cell = &row[index];
            let text = if cell.content.is_empty() {
                Span::styled("-", style::FAINT)
            } else {
                Span::styled(shorten(&cell.content, width), cell.style)
            };
            let padding = width.saturating_sub(text.width());
            let (before, after) = if columns[index].is_number { (padding, 0) } else { (0, padding) };
            let gap = if spans.is_empty() { 0 } else { GAP };
            spans.extend([Span::raw(" ".repeat(gap + before)), text, Span::raw(" ".repeat(after))]);
        }
        Line::from(spans)
    };
    let heading: Vec<_> = columns.iter().map(|column| Span::styled(column.title, style::FAINT)).collect();
    std::iter::once(&heading).chain(rows).map(|row| line(row)).collect()
}

/// The index and width of each column that is shown.
fn fit(columns: &[Column], rows: &[Vec<Span>], width: usize) -> Vec<(usize, usize)> {
    let natural = |index: usize| {
        let widest = rows.iter().map(|row| row[index].width()).max().filter(|&widest| widest > 0)?;
        Some((index, widest.max(columns[index].title.width())))
    };
    let mut shown: Vec<_> = (0..columns.len()).filter_map(natural).collect();
    let cut = |(index, width): (usize, usize), cap: usize| {
        if columns[index].is_name { width.min(cap) } else { width }
    };
    let fits = |shown: &[(usize, usize)], cap| {
        shown.iter().map(|&column| cut(column, cap) + GAP).sum::<usize>() <= width.saturating_add(GAP)
    };
    while !fits(&shown, READABLE) {
        let Some(spare) = shown.iter().map(|&(index, _)| columns[index].spare).max().filter(|&it| it > 0)
        else {
            break;
        };
        shown.retain(|&(index, _)| columns[index].spare != spare);
    }
    let widest = shown.iter().map(|&(_, width)| width).max().unwrap_or(0);
    let cap = (NARROWEST..=widest).rev().find(|&cap| fits(&shown, cap)).unwrap_or(NARROWEST);
    shown.into_iter().map(|column| (column.0, cut(column, cap))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(width: usize) -> Vec<String> {
        let columns = [
            Column::name("POD"),
            Column::word("UNUSED"),
            Column::number("HELD"),
            Column::word("STATE").spare(1),
        ];
        let rows = [["monitoring/prometheus-adapter-0", "", "7", "dead"], ["a/b", "", "12345", ""]];
        let rows: Vec<_> = rows.iter().map(|row| row.map(Span::raw).to_vec()).collect();
        table(&columns, &rows, width).iter().map(|line| line.to_string().trim_end().to_owned()).collect()
    }

    #[test]
    fn a_pipe_gets_whole_names_and_no_empty_column() {
        assert_eq!(
            lines(usize::MAX),
            [
                "POD                               HELD  STATE",
                "monitoring/prometheus-adapter-0      7  dead",
                "a/b                              12345  -",
            ]
        );
    }

    #[test]
    fn names_shrink_then_spare_columns_go_and_numbers_stay_whole() {
        assert_eq!(lines(35)[1], "monitoring…-adapter-0      7  dead");
        assert_eq!(lines(30)[1], "monitoring/…s-adapter-0      7");
        assert_eq!(lines(14)[2], "a/b      12345");
    }
}
