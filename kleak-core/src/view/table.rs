//! Aligned columns, one line per row, that give way in a fixed order when the screen is narrow.

use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{
    UNLIMITED_WIDTH,
    prose::{self, shorten},
    style,
};

const GAP: usize = 2;
/// A name cut shorter than this no longer tells pods apart.
const READABLE: usize = 18;
/// Only for a screen on which nothing else fits.
const NARROWEST: usize = 4;

#[derive(Clone, Copy)]
pub struct Column {
    pub title: &'static str,
    pub is_number: bool,
    is_sentence: bool,
    /// For a name: the width down to which it is shortened before a spare column goes.
    readable: Option<usize>,
    need: Need,
}

/// On a narrow screen, the columns with the greatest value here are dropped first. Equal ones are dropped together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Always,
    Spare(u8),
    Luxury(u8),
}

impl Column {
    pub const fn word(title: &'static str) -> Self {
        Self { title, is_number: false, is_sentence: false, readable: None, need: Need::Always }
    }

    /// May be shortened.
    pub const fn name(title: &'static str) -> Self {
        Self::word(title).readable_at(READABLE)
    }

    pub const fn number(title: &'static str) -> Self {
        Self { is_number: true, ..Self::word(title) }
    }

    /// Stands under its row where it does not fit beside it. Only the last column may be one.
    pub const fn sentence(title: &'static str) -> Self {
        Self { is_sentence: true, ..Self::word(title) }
    }

    pub const fn readable_at(self, width: usize) -> Self {
        Self { readable: Some(width), ..self }
    }

    /// The column is dropped before names become unreadable. The highest rank is dropped first.
    pub const fn spare(self, rank: u8) -> Self {
        Self { need: Need::Spare(rank), ..self }
    }

    /// The column is dropped before any name is shortened. The highest rank is dropped first.
    pub const fn luxury(self, rank: u8) -> Self {
        Self { need: Need::Luxury(rank), ..self }
    }

    /// Its width when names get `percent` of their readable width.
    fn width(self, natural: usize, percent: usize) -> usize {
        self.readable.map_or(natural, |readable| natural.min((readable * percent / 100).max(NARROWEST)))
    }
}

/// Cells that are not yet fitted to a screen.
pub struct Table {
    pub columns: &'static [Column],
    pub rows: Vec<Vec<Span<'static>>>,
}

impl Table {
    pub fn new(columns: &'static [Column], rows: impl IntoIterator<Item = Vec<Span<'static>>>) -> Self {
        Self { columns, rows: rows.into_iter().collect() }
    }

    /// The indexes of the columns that are not empty. The index of a sentence column is given separately.
    pub fn filled_columns(&self) -> (Vec<usize>, Option<usize>) {
        let mut filled: Vec<_> =
            fit(self.columns, &self.rows, UNLIMITED_WIDTH).iter().map(|it| it.0).collect();
        let sentence = filled.pop_if(|index| self.columns[*index].is_sentence);
        (filled, sentence)
    }

    /// The heading and one line for each row, unless their sentences have to go under them.
    pub fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let Some((_, others)) = self.columns.split_last().filter(|(last, _)| last.is_sentence) else {
            return table(self.columns, &self.rows, width);
        };
        let whole = table(self.columns, &self.rows, UNLIMITED_WIDTH);
        if whole.iter().all(|line| line.width() <= width) {
            return whole;
        }
        let mut short = table(others, &self.rows, width).into_iter();
        let mut lines: Vec<_> = short.next().into_iter().collect();
        for (line, row) in short.zip(&self.rows) {
            lines.push(line);
            let hook = Span::styled("  └ ", style::FAINT);
            lines.extend(prose::labelled(hook, &row[others.len()].content, style::PLAIN, width));
        }
        lines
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
fn table(columns: &[Column], rows: &[Vec<Span<'static>>], width: usize) -> Vec<Line<'static>> {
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
    let fits = |shown: &[(usize, usize)], percent| {
        let widths = shown.iter().map(|&(index, natural)| columns[index].width(natural, percent) + GAP);
        widths.sum::<usize>() <= width.saturating_add(GAP)
    };
    // No readable width is under one character, so at this share every name is whole.
    let whole = 100 * shown.iter().map(|&(_, natural)| natural).max().unwrap_or(0);
    while let Some(least_needed) = shown.iter().map(|&(index, _)| columns[index].need).max() {
        match least_needed {
            Need::Luxury(_) if !fits(&shown, whole) => {}
            Need::Spare(_) if !fits(&shown, 100) => {}
            _ => break,
        }
        shown.retain(|&(index, _)| columns[index].need != least_needed);
    }
    let percent = (0..=whole).rev().find(|&percent| fits(&shown, percent)).unwrap_or(0);
    shown.into_iter().map(|(index, natural)| (index, columns[index].width(natural, percent))).collect()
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
            Column::word("DIR").luxury(1),
        ];
        let rows =
            [["monitoring/prometheus-adapter-0", "", "7", "dead", "out"], ["a/b", "", "12345", "", "in"]];
        let rows: Vec<_> = rows.iter().map(|row| row.map(Span::raw).to_vec()).collect();
        table(&columns, &rows, width).iter().map(|line| line.to_string().trim_end().to_owned()).collect()
    }

    #[test]
    fn a_pipe_gets_whole_names_and_no_empty_column() {
        assert_eq!(
            lines(UNLIMITED_WIDTH),
            [
                "POD                               HELD  STATE  DIR",
                "monitoring/prometheus-adapter-0      7  dead   out",
                "a/b                              12345  -      in",
            ]
        );
    }

    #[test]
    fn luxuries_go_then_names_shrink_then_spare_columns_go_and_numbers_stay_whole() {
        assert_eq!(lines(49)[1], "monitoring/prometheus-adapter-0      7  dead");
        assert_eq!(lines(35)[1], "monitoring…-adapter-0      7  dead");
        assert_eq!(lines(30)[1], "monitoring/…s-adapter-0      7");
        assert_eq!(lines(14)[2], "a/b      12345");
    }
}
