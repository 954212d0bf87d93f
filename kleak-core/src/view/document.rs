//! What a view says, apart from how it is laid out. The terminal and the HTML page both show this.

use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{plot::Plot, prose, style, table::Table};

/// Blocks that belong together. One that is empty takes no room.
pub type Section = Vec<Block>;

pub enum Block {
    /// What it is all about, and the verdict on that.
    Title(String, Span<'static>),
    /// Opens a finding, or a list.
    Heading(String, Style),
    /// Names the plot, the table or the stack that follows.
    Caption(String),
    Paragraph(String, Style),
    /// A label and its text.
    Field(&'static str, String),
    /// A label and kleak's own words, in which backticks mark code. Several items are a list.
    Advice(&'static str, Vec<&'static str>),
    Stack(Vec<StackLine>),
    Plot(Plot),
    Table(Table),
}

pub struct StackLine {
    /// Its indentation, or a mark in place of that.
    pub margin: &'static str,
    pub text: String,
    pub ink: Style,
}

impl StackLine {
    pub fn frame(text: String, is_blamed: bool) -> Self {
        let (margin, ink) = if is_blamed { ("> ", style::STRONG) } else { ("  ", style::PLAIN) };
        Self { margin, text, ink }
    }
}

/// Empty without a `body`.
pub fn captioned(caption: impl Into<String>, body: Option<Block>) -> Section {
    body.map(|body| vec![Block::Caption(caption.into()), body]).unwrap_or_default()
}

/// For a terminal, with a blank line between sections.
pub fn lines(sections: &[Section], width: usize) -> Vec<Line<'static>> {
    let sections = sections.iter().filter(|section| !section.is_empty());
    let laid_out = sections.map(|section| section.iter().flat_map(|block| block.lines(width)).collect());
    laid_out.collect::<Vec<Vec<_>>>().join(&Line::default())
}

impl Block {
    fn lines(&self, width: usize) -> Vec<Line<'static>> {
        const LABEL: usize = "Next step  ".len();
        let labelled =
            |label, text| prose::labelled(Span::styled(label, style::STRONG), text, style::PLAIN, width);
        match self {
            Self::Title(subject, verdict) => prose::headline(&format!("{subject}: "), verdict.clone(), width),
            Self::Heading(text, ink) | Self::Paragraph(text, ink) => prose::paragraph(text, *ink, width),
            Self::Caption(text) => prose::paragraph(text, style::STRONG, width),
            Self::Field(label, text) => labelled(format!("{label:LABEL$}"), text),
            Self::Advice(label, items) => {
                let mark = if items.len() > 1 { "- " } else { "" };
                let labels = std::iter::once(*label).chain(std::iter::repeat(""));
                labels
                    .zip(items)
                    .flat_map(|(label, item)| labelled(format!("{label:LABEL$}{mark}"), item))
                    .collect()
            }
            Self::Stack(lines) => lines
                .iter()
                .flat_map(|it| prose::labelled(it.margin.into(), &it.text, it.ink, width))
                .collect(),
            Self::Plot(plot) => plot.lines(width),
            Self::Table(table) => table.lines(width),
        }
    }
}
