//! What `top` shows, and what each key does to it.

use std::cmp::Reverse;

use anyhow::Result;
use kleak_core::{
    observation::Owner,
    query::{Explained, Overview},
    report::{GroupSummary, ProcessDetail, Target},
    view::{groups, prose},
};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Worst,
    Held,
    Growth,
    Stale,
    Name,
}

impl Sort {
    pub fn name(self) -> &'static str {
        match self {
            Self::Worst => "worst",
            Self::Held => "held",
            Self::Growth => "growth",
            Self::Stale => "stale",
            Self::Name => "name",
        }
    }

    fn next(self) -> Self {
        match self {
            Self::Worst => Self::Held,
            Self::Held => Self::Growth,
            Self::Growth => Self::Stale,
            Self::Stale => Self::Name,
            Self::Name => Self::Worst,
        }
    }
}

/// What a key asks of the main loop.
pub enum Step {
    Stay,
    /// Fetch this explanation from now on, or the overview again.
    Follow(Option<Target>),
    Quit,
}

/// An explanation in place of the table.
pub struct Page {
    target: Target,
    pub explained: Option<Explained>,
    pub scroll: usize,
}

pub struct State {
    pub overview: Overview,
    /// Why what is shown is out of date.
    pub trouble: Option<String>,
    pub sort: Sort,
    pub filter: String,
    pub typing: bool,
    /// Indexes [`Self::rows`].
    pub cursor: usize,
    /// The first row on the screen.
    pub scroll: usize,
    /// How many rows the screen held when it was last drawn.
    pub height: usize,
    pub page: Option<Page>,
}

impl State {
    pub fn new(overview: Overview) -> Self {
        Self {
            overview: ranked(overview),
            trouble: None,
            sort: Sort::Worst,
            filter: String::new(),
            typing: false,
            cursor: 0,
            scroll: 0,
            height: 1,
            page: None,
        }
    }

    /// The groups that have every word of the filter, in the chosen order.
    pub fn rows(&self) -> Vec<&GroupSummary> {
        let filter = self.filter.to_lowercase();
        let matches = |group: &&GroupSummary| {
            let text = searchable(group);
            filter.split_whitespace().all(|word| text.contains(word))
        };
        let mut rows: Vec<_> = self.overview.groups.iter().filter(matches).collect();
        match self.sort {
            Sort::Worst => {}
            Sort::Held => rows.sort_by_key(|group| Reverse(groups::held(group))),
            Sort::Growth => rows.sort_by_key(|group| {
                i64::from(group.sparkline.first().copied().unwrap_or(0)) - i64::from(groups::held(group))
            }),
            Sort::Stale => rows.sort_by_key(|group| Reverse(groups::stale(group))),
            Sort::Name => rows.sort_by(|a, b| identity(a).cmp(&identity(b))),
        }
        rows
    }

    /// The processes that have every word of the filter in their names or pid, busiest first.
    pub fn processes(&self) -> impl Iterator<Item = &ProcessDetail> {
        let filter = self.filter.to_lowercase();
        self.overview.processes.iter().filter(move |ProcessDetail { owner, process, .. }| {
            let text = format!("{} {}", names(owner), process.id.pid);
            filter.split_whitespace().all(|word| text.to_lowercase().contains(word))
        })
    }

    pub fn update(&mut self, overview: Result<Overview>) {
        let Some(overview) = self.accept(overview).map(ranked) else { return };
        // The cursor stays on its group as rows change places, unless it rests at the top.
        let followed = self.rows().get(self.cursor).filter(|_| self.cursor > 0).map(|&group| group.clone());
        self.overview = overview;
        let rows = self.rows();
        let moved = followed
            .and_then(|followed| rows.iter().position(|group| identity(group) == identity(&followed)));
        self.cursor = moved.unwrap_or(self.cursor).min(rows.len().saturating_sub(1));
    }

    pub fn update_page(&mut self, target: &Target, explained: Result<Explained>) {
        if self.page.as_ref().is_some_and(|page| page.target == *target)
            && let Some(explained) = self.accept(explained)
            && let Some(page) = &mut self.page
        {
            page.explained = Some(explained);
        }
    }

    fn accept<T>(&mut self, answer: Result<T>) -> Option<T> {
        self.trouble = answer.as_ref().err().map(|error| format!("{error:#}"));
        answer.ok()
    }

    pub fn press(&mut self, key: KeyEvent) -> Step {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return if key.code == KeyCode::Char('c') { Step::Quit } else { Step::Stay };
        }
        if self.typing {
            self.edit_filter(key.code);
            return Step::Stay;
        }
        match (key.code, &mut self.page) {
            (KeyCode::Char('q'), _) => return Step::Quit,
            (KeyCode::Esc | KeyCode::Enter | KeyCode::Backspace | KeyCode::Left, Some(_)) => {
                (self.page, self.trouble) = (None, None);
                return Step::Follow(None);
            }
            (code, Some(page)) => page.scroll = moved(page.scroll, code, self.height),
            (KeyCode::Enter | KeyCode::Right, None) => {
                let target = self.rows().get(self.cursor).and_then(|group| target(group));
                self.page = target.clone().map(|target| Page { target, explained: None, scroll: 0 });
                return Step::Follow(target);
            }
            (KeyCode::Char('s'), None) => (self.sort, self.cursor) = (self.sort.next(), 0),
            (KeyCode::Char('/'), None) => self.typing = true,
            (KeyCode::Esc, None) => self.edit_filter(KeyCode::Esc),
            (code, None) => {
                self.cursor = moved(self.cursor, code, self.height).min(self.rows().len().saturating_sub(1));
            }
        }
        Step::Stay
    }

    fn edit_filter(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(character) => self.filter.push(character),
            KeyCode::Backspace => drop(self.filter.pop()),
            KeyCode::Esc => (self.filter, self.typing) = (String::new(), false),
            KeyCode::Enter | KeyCode::Up | KeyCode::Down => self.typing = false,
            _ => {}
        }
        self.cursor = 0;
    }
}

fn ranked(mut overview: Overview) -> Overview {
    groups::add_whole_processes(&mut overview.groups, &overview.findings, &overview.notes);
    groups::worst_first(&mut overview.groups, &overview.findings);
    overview
}

/// The position after a key of movement. It may lie past the end, so the caller clamps it.
fn moved(position: usize, code: KeyCode, page: usize) -> usize {
    match code {
        KeyCode::Up | KeyCode::Char('k') => position.saturating_sub(1),
        KeyCode::Down | KeyCode::Char('j') => position.saturating_add(1),
        KeyCode::PageUp | KeyCode::Char('b') => position.saturating_sub(page),
        KeyCode::PageDown | KeyCode::Char(' ') => position.saturating_add(page),
        KeyCode::Home | KeyCode::Char('g') => 0,
        KeyCode::End | KeyCode::Char('G') => usize::MAX,
        _ => position,
    }
}

fn identity(group: &GroupSummary) -> impl Ord {
    (&group.owner, group.direction, &group.destination)
}

fn names(owner: &Owner) -> String {
    format!("{} {} {} {}", prose::pod(owner), owner.container, owner.unit, owner.process)
}

fn searchable(group: &GroupSummary) -> String {
    let mut words = vec![names(&group.owner), group.destination.clone()];
    words.push(group.direction.as_str().to_owned());
    words.extend(group.pids.iter().map(u32::to_string));
    words.extend(
        group
            .findings
            .iter()
            .map(|kind| format!("{} {}", kind.as_str(), kind.class(Some(group.direction)).as_str())),
    );
    words.join(" ").to_lowercase()
}

fn target(group: &GroupSummary) -> Option<Target> {
    if group.owner.pod.is_empty() {
        return group.pids.first().copied().map(Target::Pid);
    }
    Some(Target::Pod { namespace: group.owner.namespace.clone(), pod: group.owner.pod.clone() })
}
