//! Text and its style as HTML elements.

use ratatui::{style::Style, text::Span};

use crate::view::style;

/// Sets what stands between backticks as code.
pub fn marked(words: &'static str) -> String {
    let part = |(index, part)| {
        if index % 2 == 0 { escape(part) } else { element("code", style::PLAIN, &escape(part)) }
    };
    words.split('`').enumerate().map(part).collect()
}

pub fn span(span: &Span) -> String {
    element("span", span.style, &escape(&span.content))
}

pub fn element(tag: &str, ink: Style, html: &str) -> String {
    let class = match ink {
        style::LEAK => "leak",
        style::SYMPTOM => "symptom",
        style::HEALTHY => "healthy",
        style::NEUTRAL => "neutral",
        style::STRONG => "strong",
        style::FAINT => "faint",
        _ if tag == "span" => return html.to_owned(),
        _ => return format!("<{tag}>{html}</{tag}>"),
    };
    format!("<{tag} class=\"{class}\">{html}</{tag}>")
}

/// For an element's content or a quoted attribute. All text that is not this program's own goes through it.
pub fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.iter().fold(text.to_owned(), |text, (character, entity)| text.replace(*character, entity))
}
