//! A document as one HTML page, for a ticket. It runs no script and fetches nothing.

mod markup;
mod svg;

use std::time::Duration;

use ratatui::text::Span;

use self::markup::{element, escape, marked, span};
use super::{
    UNLIMITED_WIDTH,
    document::{Block, Section, StackLine},
    explain, style,
    table::Table,
};
use crate::{
    query::{Explained, Versions},
    report::timestamp,
};

/// The content security policy. It stops scripts and fetches even if some name were ever written unescaped.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// The page of `explain`.
pub fn explained(explained: &Explained) -> String {
    page(&explain::sections(explained, UNLIMITED_WIDTH), explained.now, &explained.versions)
}

/// `now` is the time of the last census since the Unix epoch, from which the document's ages count.
pub fn page(sections: &[Section], now: Duration, versions: &Versions) -> String {
    let title = sections.iter().flatten().find_map(|block| match block {
        Block::Title(subject, verdict) => Some(escape(&format!("{subject}: {verdict}"))),
        _ => None,
    });
    let kernel = versions.kernel.as_ref().map_or("kernel not recorded".into(), |it| format!("Linux {it}"));
    let byline = format!(
        "<p class=\"faint\">Captured at <time>{}</time>, from which ages count. kleak {}, {}.</p>",
        timestamp(now),
        escape(&versions.kleak),
        escape(&kernel)
    );
    let body: String = sections.iter().filter(|it| !it.is_empty()).map(|it| section(it, &byline)).collect();
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title>
<style>
{}</style>
</head>
<body>
<main>
{body}</main>
</body>
</html>
"#,
        title.unwrap_or_default(),
        include_str!("page.css")
    )
}

fn section(blocks: &[Block], byline: &str) -> String {
    let is_field = |block: &Block| matches!(block, Block::Field(..) | Block::Advice(..));
    let runs = blocks.chunk_by(|a, b| is_field(a) && is_field(b)).map(|run| {
        let html = run.iter().map(|it| block(it, byline)).collect::<Vec<_>>().join("\n");
        if is_field(&run[0]) { element("dl", style::PLAIN, &html) } else { html }
    });
    format!("<section>\n{}\n</section>\n", runs.collect::<Vec<_>>().join("\n"))
}

fn block(block: &Block, byline: &str) -> String {
    match block {
        Block::Title(subject, verdict) => {
            format!("<h1>{}: {}</h1>\n{byline}", escape(subject), span(verdict))
        }
        Block::Heading(text, ink) => element("h2", *ink, &escape(text)),
        Block::Caption(text) => element("h3", style::PLAIN, &escape(text)),
        Block::Paragraph(text, ink) => element("p", *ink, &escape(text)),
        Block::Field(label, text) => format!("<dt>{label}</dt><dd>{}</dd>", escape(text)),
        Block::Advice(label, items) => {
            let html = match items[..] {
                [only] => marked(only),
                _ => element(
                    "ul",
                    style::PLAIN,
                    &items.iter().map(|it| element("li", style::PLAIN, &marked(it))).collect::<String>(),
                ),
            };
            format!("<dt>{label}</dt><dd>{html}</dd>")
        }
        Block::Stack(lines) => {
            let line =
                |it: &StackLine| element("span", it.ink, &escape(&format!("{}{}", it.margin, it.text)));
            format!("<pre>{}</pre>", lines.iter().map(line).collect::<Vec<_>>().join("\n"))
        }
        Block::Plot(plot) => svg::figure(plot),
        Block::Table(it) => table(it),
    }
}

/// A sentence that ends a row stands under it, as on a narrow terminal.
fn table(table: &Table) -> String {
    let (columns, sentence) = table.filled_columns();
    let cell = |tag, index: usize, content: &Span| {
        let alignment = if table.columns[index].is_number { " class=\"number\"" } else { "" };
        format!("<{tag}{alignment}>{}</{tag}>", span(content))
    };
    let titles: String = columns.iter().map(|&it| cell("th", it, &table.columns[it].title.into())).collect();
    let row = |row: &Vec<Span>| {
        let cells: String = columns.iter().map(|&index| cell("td", index, &row[index])).collect();
        let under = sentence.map(|index| {
            format!(
                "<tr><td class=\"sentence\" colspan=\"{}\">{}</td></tr>",
                columns.len(),
                escape(&row[index].content)
            )
        });
        format!("<tr>{cells}</tr>{}", under.unwrap_or_default())
    };
    let rows = table.rows.iter().map(row).collect::<Vec<_>>().join("\n");
    format!(
        "<div class=\"table\"><table><thead><tr>{titles}</tr></thead><tbody>\n{rows}\n</tbody></table></div>"
    )
}

#[cfg(test)]
mod tests;
