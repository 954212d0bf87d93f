//! Sentences, wrapped to the screen.

use std::time::Duration;

use ratatui::{
    style::Style,
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr;

use super::UNLIMITED_WIDTH;
use crate::{observation::Owner, report::Finding, text};

/// Longer lines are hard to follow, however wide the screen.
pub const WIDEST: usize = 110;

/// `text` after `label`, with later lines indented to match. In a pipe it stays on one line, for `grep`.
pub fn labelled(label: Span<'static>, text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    let indent = label.width();
    let room = if width == UNLIMITED_WIDTH { width } else { width.min(WIDEST).saturating_sub(indent).max(1) };
    let options = textwrap::Options::new(room).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let mut label = Some(label);
    let line = |part: std::borrow::Cow<str>| {
        let start = label.take().unwrap_or_else(|| Span::raw(" ".repeat(indent)));
        Line::from(vec![start, Span::styled(part.into_owned(), style)])
    };
    textwrap::wrap(text, options).into_iter().map(line).collect()
}

pub fn paragraph(text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    labelled(Span::default(), text, style, width)
}

/// `subject` and then `verdict`, on one line if they fit.
pub fn headline(subject: &str, verdict: Span<'static>, width: usize) -> Vec<Line<'static>> {
    if subject.width() + verdict.width() <= width {
        return vec![Line::from(vec![Span::styled(subject.to_owned(), super::style::STRONG), verdict])];
    }
    [paragraph(subject, super::style::STRONG, width), paragraph(&verdict.content, verdict.style, width)]
        .concat()
}

/// Where a group leads, to follow a noun: ` to apiserver`, ` on :8080`.
pub fn place(direction: &str, destination: &str) -> String {
    match (direction, destination) {
        ("inbound", "*") => " on all ports".into(),
        ("inbound", port) => format!(" on {port}"),
        (_, "*") => " to all destinations".into(),
        _ => format!(" to {destination}"),
    }
}

pub fn seconds(seconds: f64) -> String {
    text::duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// As in `5m`, or `>5m` for an age that is only a lower bound.
pub fn socket_age(age_seconds: f64, is_exact: bool) -> String {
    format!("{}{}", if is_exact { "" } else { ">" }, seconds(age_seconds))
}

/// How long before `now` an RFC 3339 time was.
pub fn age(timestamp: &str, now: Duration) -> String {
    let then = text::parse_timestamp(timestamp).unwrap_or_default();
    // Timestamps have whole seconds.
    text::duration(Duration::from_secs(now.saturating_sub(then).as_secs().max(1)))
}

/// `4711`, or `4711+3` for it and three more. `unlisted` counts the processes that `pids` leaves out.
pub fn pids(pids: &[u32], unlisted: usize) -> String {
    match pids {
        [] => String::new(),
        [only] => only.to_string(),
        [first, rest @ ..] => format!("{first}+{}", rest.len() + unlisted),
    }
}

/// `NAMESPACE/POD`, as `explain` takes it. Empty for a host process.
pub fn pod(owner: &Owner) -> String {
    if owner.pod.is_empty() { String::new() } else { format!("{}/{}", owner.namespace, owner.pod) }
}

/// As in `Deployment/checkout`, which `explain` takes too. Empty if it is not known.
pub fn workload(finding: &Finding) -> String {
    match finding.workload_kind.as_str() {
        "" => finding.workload.clone(),
        kind => format!("{kind}/{}", finding.workload),
    }
}

/// Cuts the middle out of `text`, because pods differ in their last characters and addresses in their ports.
pub fn shorten(text: &str, width: usize) -> String {
    fn take(characters: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        let fits = |character: &char| {
            let left = room.checked_sub(unicode_width::UnicodeWidthChar::width(*character).unwrap_or(0));
            room = left.unwrap_or(0);
            left.is_some()
        };
        characters.take_while(fits).collect()
    }
    if text.width() <= width {
        return text.to_owned();
    }
    let Some(room) = width.checked_sub(1) else { return String::new() };
    let tail = take(text.chars().rev(), room / 2);
    // An accent whose letter was cut would sit on the ellipsis.
    let tail = tail.into_iter().rev().skip_while(|it| unicode_width::UnicodeWidthChar::width(*it) == Some(0));
    take(text.chars(), room - room / 2).into_iter().chain(['…']).chain(tail).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_keeps_both_ends_and_counts_wide_characters_twice() {
        assert_eq!(shorten("shop/checkout-7d9f-x2k4p", 14), "shop/ch…-x2k4p");
        assert_eq!(shorten("日本語のプロセス", 8), "日本…ス");
        assert_eq!(shorten("re\u{301}sume\u{301}-1", 5), "re\u{301}…-1");
        assert_eq!(shorten("short", 5), "short");
    }

    #[test]
    fn the_sum_of_several_groups_is_named_in_words() {
        assert_eq!(
            [place("inbound", "*"), place("outbound", "*")],
            [" on all ports", " to all destinations"]
        );
    }

    #[test]
    fn a_label_indents_the_lines_after_it() {
        let lines = labelled("Next  ".into(), "close the kube-apiserver watch", Style::new(), 22);
        let lines: Vec<_> = lines.iter().map(ToString::to_string).collect();
        assert_eq!(lines, ["Next  close the", "      kube-apiserver", "      watch"]);
    }
}
