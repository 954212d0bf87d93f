//! One frame of `top`: a body, a footer under it, and a line of keys.

use kleak_core::{
    report::Finding,
    view::{
        self,
        groups::{self, Scope},
        prose, style,
    },
};
use ratatui::{
    Frame,
    style::{Color, Stylize},
    text::{Line, Span, Text},
};

use super::state::State;

/// The title and the table's heading.
const HEAD: usize = 2;

pub fn draw(frame: &mut Frame, state: &mut State, colour: bool) {
    let area = frame.area();
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let mut foot = footer(state, width);
    foot.truncate(height / 3);
    let room = height.saturating_sub(foot.len() + 1);
    let (mut lines, keys) =
        if state.page.is_some() { page(state, width, room) } else { list(state, width, room) };
    lines.resize(room, Line::default());
    lines.extend(foot);
    lines.push(keys);
    frame.render_widget(Text::from(lines), area);
    if !colour {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

pub fn title(state: &State) -> Line<'static> {
    let overview = &state.overview;
    let omitted =
        if overview.omitted > 0 { format!(" and {} smaller ones", overview.omitted) } else { String::new() };
    Line::from(vec![
        Span::styled(format!("{}: ", overview.node), style::STRONG),
        view::findings::tally(&overview.findings),
        format!("; {}{omitted}", groups::totals(&overview.groups)).into(),
    ])
}

/// The busiest processes that match the filter, in at most `room` lines.
pub fn processes(state: &State, room: usize, width: usize) -> Vec<Line<'static>> {
    let shown: Vec<_> = state.processes().take(room.saturating_sub(2)).cloned().collect();
    if shown.is_empty() {
        return Vec::new();
    }
    // What fills a process matters more than the processes that come last.
    let mut fillings = view::document::lines(&[view::descriptors::fillings(&shown)], width);
    fillings.truncate(room / 3);
    let mut lines =
        [vec![Line::default()], view::descriptors::processes(&shown, Scope::Node).lines(width)].concat();
    lines.truncate(room - fillings.len());
    [lines, fillings].concat()
}

fn list(state: &mut State, width: usize, room: usize) -> (Vec<Line<'static>>, Line<'static>) {
    let rows = state.rows();
    let count = rows.len();
    let mut table = groups::groups(&rows, Scope::Node, width).lines(width).into_iter();
    state.height = room.saturating_sub(HEAD).max(1);
    state.scroll = state
        .scroll
        .min(count.saturating_sub(state.height))
        .clamp((state.cursor + 1).saturating_sub(state.height), state.cursor);

    let mut lines = vec![title(state)];
    lines.extend(table.next());
    for (index, mut line) in table.enumerate().skip(state.scroll).take(state.height) {
        if index == state.cursor {
            // One bar across the screen, without the patches that reversed colours would make.
            line = format!("{line}{}", " ".repeat(width.saturating_sub(line.width()))).reversed().into();
        }
        lines.push(line);
    }
    if count == 0 {
        lines.push(
            if state.filter.is_empty() { "No TCP connections." } else { "No group matches the filter." }
                .into(),
        );
    }

    lines.extend(processes(state, room.saturating_sub(lines.len()), width));

    let place = format!("{}/{count}", count.min(state.cursor + 1));
    let sort = format!("sort: {}", state.sort.name());
    let filter =
        if state.filter.is_empty() { "filter".to_owned() } else { format!("filter: {}", state.filter) };
    let keys = if state.typing {
        legend(&[("/", &format!("{}▏", state.filter)), ("Enter", "keep"), ("Esc", "clear")], &place, width)
    } else {
        legend(
            &[("q", "quit"), ("Enter", "explain"), ("s", &sort), ("/", &filter), ("↑↓", "move")],
            &place,
            width,
        )
    };
    (lines, keys)
}

fn page(state: &mut State, width: usize, room: usize) -> (Vec<Line<'static>>, Line<'static>) {
    state.height = room.max(1);
    let (mut lines, mut place) = (Vec::new(), String::new());
    if let Some(page) = &mut state.page
        && let Some(explained) = &page.explained
    {
        lines = view::explain::explain(explained, width);
        page.scroll = page.scroll.min(lines.len().saturating_sub(room));
        place =
            format!("lines {}-{} of {}", page.scroll + 1, lines.len().min(page.scroll + room), lines.len());
        lines.drain(..page.scroll);
    }
    (
        lines,
        legend(&[("q", "quit"), ("Esc", "back"), ("↑↓", "scroll"), ("Space", "next page")], &place, width),
    )
}

/// Trouble with the agent, or else the row under the cursor in full, with its findings and notes.
fn footer(state: &State, width: usize) -> Vec<Line<'static>> {
    if let Some(trouble) = &state.trouble {
        return prose::paragraph(&format!("Not up to date: {trouble}"), style::SYMPTOM, width);
    }
    let rows = state.rows();
    let Some(group) = rows.get(state.cursor).filter(|_| state.page.is_none()) else { return Vec::new() };
    let findings = state.overview.findings.iter().filter(|finding| groups::is_about(finding, group));
    let note = |finding: &Finding| {
        let kind = Span::styled(format!("{}: ", finding.kind.as_str()), style::of_finding(finding));
        prose::labelled(kind, &finding.summary, style::PLAIN, width)
    };
    let names = [
        prose::pod(&group.owner),
        group.owner.container.clone(),
        group.owner.unit.clone(),
        group.owner.process.clone(),
        prose::pids(&group.pids, group.more_pids),
        group.destination.clone(),
        findings.clone().next().map(prose::workload).unwrap_or_default(),
        findings.clone().next().map(|finding| finding.image.clone()).unwrap_or_default(),
    ];
    let names: Vec<_> = names.into_iter().filter(|name| !name.is_empty()).collect();
    let mut lines = vec![Line::styled("─".repeat(width), style::FAINT)];
    lines.extend(prose::paragraph(&names.join("  "), style::STRONG, width));
    lines.extend(findings.flat_map(note));
    for note in state.overview.notes.iter().filter(|note| groups::has_note(group, note)) {
        let text = format!("{}: {}", note.summary, note.reason);
        lines.extend(prose::labelled(Span::styled("note: ", style::NEUTRAL), &text, style::PLAIN, width));
    }
    if let Some(busiest) = state.overview.processes.iter().find(|it| it.owner == group.owner) {
        let process = &busiest.process;
        let text = format!(
            "{} of {}: {}",
            process.descriptors,
            process.descriptor_limit,
            view::descriptors::types(process)
        );
        lines.extend(prose::labelled(
            Span::styled("descriptors: ", style::FAINT),
            &text,
            style::PLAIN,
            width,
        ));
    }
    lines
}

/// As many keys as fit, with `place` at the right edge.
fn legend(keys: &[(&str, &str)], place: &str, width: usize) -> Line<'static> {
    let mut line = Line::default();
    for (key, action) in keys {
        let item = [
            Span::styled(format!("{key} "), style::STRONG),
            Span::styled(format!("{action}   "), style::FAINT),
        ];
        if line.spans.is_empty()
            || line.width() + item.iter().map(Span::width).sum::<usize>() + place.len() <= width
        {
            line.spans.extend(item);
        }
    }
    let rest = width.saturating_sub(line.width());
    line.push_span(Span::styled(format!("{place:>rest$}"), style::FAINT));
    line
}
