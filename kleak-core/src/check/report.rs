//! The report on a run: each finding that was open at any time, what was left open, and the verdict.

use std::time::Duration;

use ratatui::text::{Line, Span};
use serde::Serialize;

use super::left_open::{self, LeftOpen};
use crate::{
    findings::{Class, Detector, FindingKind},
    observation::Observation,
    origins::words,
    report::{Change, Finding, FindingDetail, Target},
    text,
    view::{
        self, document,
        explain::origins,
        findings::is_replaced,
        groups::Scope,
        prose, style,
        table::{Column, Table, nonzero},
    },
};

/// The fastest growth is reported after this many windows.
const WINDOWS_TO_JUDGE: u32 = 2;
/// The growth rule needs a count in each quarter of the stretch that it judges. The shortest stretch is about a window.
const READINGS_PER_WINDOW: u32 = 4;
/// The table of what was left open has this many rows. JSON has all.
const MAX_ROWS: usize = 10;

#[derive(Default)]
pub struct Report {
    window: Duration,
    /// The kinds that fail the run. If it is empty, every finding of class `leak` does.
    fail_on: Vec<FindingKind>,
    max_open: Option<u32>,
    left_open: Vec<LeftOpen>,
    /// Each finding as it was at its largest, since a suite's teardown closes what had leaked. A finding that cleared
    /// and came back is here once.
    findings: Vec<Finding>,
    /// The evidence on a finding that fails the run: no agent will be there to explain it.
    evidence_in_full: Option<FindingDetail>,
    /// The time of the last census, since the Unix epoch.
    now: Duration,
    ran: Duration,
    /// The command's exit status.
    status: u8,
    killed: usize,
    /// With `--goroutines`: when the reader's latest pass began, and the longest that it went without one.
    reader: Option<(Duration, Duration)>,
}

impl Report {
    pub fn new(window: Duration, fail_on: Vec<FindingKind>, max_open: Option<u32>) -> Self {
        Self { window, fail_on, max_open, ..Self::default() }
    }

    /// `is_foreign` tells the processes that share the command's cgroup and are no part of it.
    pub fn record(&mut self, changes: &[Change], detector: &Detector, is_foreign: impl Fn(u32) -> bool) {
        self.now = detector.wall();
        let is_ours =
            |finding: &Finding| finding.pids.is_empty() || !finding.pids.iter().copied().all(&is_foreign);
        let open: Vec<_> = detector.findings().into_iter().filter(is_ours).collect();
        let cleared = changes.iter().filter_map(|change| match change {
            Change::Cleared(finding) if !finding.muted && is_ours(finding) => Some(finding),
            _ => None,
        });
        for finding in cleared.chain(&open) {
            match self.findings.iter_mut().find(|known| is_same(known, finding)) {
                Some(known) if size(finding) < size(known) => {
                    known.cleared.clone_from(&finding.cleared);
                }
                Some(known) => *known = Finding { since: known.since.clone(), ..finding.clone() },
                None => self.findings.push(finding.clone()),
            }
        }
        let Some(worst) = open.iter().find(|finding| self.fails_on(finding)) else { return };
        let has_shrunk =
            |kept: &FindingDetail| is_same(&kept.finding, worst) && size(worst) < size(&kept.finding);
        if !self.evidence_in_full.as_ref().is_some_and(has_shrunk)
            && let Some(known) = worst.pids.first().and_then(|&pid| detector.explain(&Target::Pid(pid)))
        {
            self.evidence_in_full = known.findings.into_iter().find(|detail| is_same(&detail.finding, worst));
        }
    }

    /// Keeps track of the gaps between the counts of goroutines. Call it at each census under `--goroutines`.
    pub fn follow_reader(&mut self, observation: &Observation) {
        let (read_at, longest) = self.reader.get_or_insert((observation.at, Duration::ZERO));
        let pass = observation.goroutines.as_ref();
        *longest = pass.map_or(observation.at, |pass| pass.at).saturating_sub(*read_at).max(*longest);
        *read_at = pass.map_or(*read_at, |pass| pass.at);
    }

    /// For how long no goroutines were counted, if that was long enough to hide their growth.
    fn starved(&self) -> Option<Duration> {
        self.reader.map(|(_, longest)| longest).filter(|longest| *longest > self.window / READINGS_PER_WINDOW)
    }

    /// `killed` processes had outlived the command.
    pub fn finish(&mut self, ran: Duration, status: u8, left_open: Vec<LeftOpen>, killed: usize) {
        (self.ran, self.status, self.left_open, self.killed) = (ran, status, left_open, killed);
        self.findings.sort_by_key(|finding| (is_replaced(finding), finding.class));
    }

    pub fn fails(&self) -> bool {
        self.has_fatal_finding() || self.left_open_failure().is_some()
    }

    fn has_fatal_finding(&self) -> bool {
        self.findings.iter().any(|finding| self.fails_on(finding))
    }

    fn leaks(&self) -> impl Iterator<Item = &LeftOpen> {
        self.left_open
            .iter()
            .filter(|it| it.is_leak && (self.fail_on.is_empty() || self.fail_on.contains(&it.kind)))
    }

    /// If what was left open fails the run: its count for the verdict, and a sentence on the worst of it.
    fn left_open_failure(&self) -> Option<(String, String)> {
        let process = |it: &LeftOpen| format!("{} (pid {})", it.owner.process, it.pids[0]);
        if let Some(worst) = self.leaks().next() {
            let count =
                text::counted(self.leaks().map(|it| it.leaked_sockets).sum::<u32>(), "leaked connection");
            let share = if self.leaks().all(|it| it.pids == worst.pids) { "them" } else { "some of them" };
            let place = match self.leaks().filter(|it| it.pids == worst.pids).count() {
                1 => prose::place(worst.direction.as_str(), &worst.destination),
                _ => " to several servers".into(),
            };
            let origin = worst.provenance.origins.iter().flatten().next();
            let origin = origin.map(|it| format!(" Most were {}.", words::place(it))).unwrap_or_default();
            return Some((
                count,
                format!("{} still held {share}{place} when it ended.{origin}", process(worst)),
            ));
        }
        let ((worst, sockets), most) = left_open::worst_process(&self.left_open).zip(self.max_open)?;
        let cause = format!("{} ended with more than the {most} that --max-open allows.", process(worst));
        (sockets > most).then(|| (format!("{} left open", text::counted(sockets, "connection")), cause))
    }

    fn fails_on(&self, finding: &Finding) -> bool {
        if self.fail_on.is_empty() {
            finding.class == Class::Leak
        } else {
            self.fail_on.contains(&finding.kind)
        }
    }

    fn too_short(&self) -> bool {
        self.ran < self.window * WINDOWS_TO_JUDGE
    }

    pub fn json(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Json<'a> {
            verdict: &'a str,
            findings: &'a [Finding],
            left_open: &'a [LeftOpen],
            too_short: bool,
            starved: bool,
        }
        let starved = self.starved().is_some();
        let verdict = match (self.fails(), starved) {
            (true, _) => "failed",
            (false, true) => "could_not_judge",
            (false, false) => "passed",
        };
        Json {
            verdict,
            findings: &self.findings,
            left_open: &self.left_open,
            too_short: self.too_short(),
            starved,
        }
    }

    pub fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let mut lines = Vec::new();
        if let Some(evidence_in_full) = &self.evidence_in_full {
            lines.push(Line::default());
            lines.extend(document::lines(
                &view::explain::in_full(evidence_in_full, self.now, Scope::One),
                width,
            ));
        }
        if self.findings.len() > usize::from(self.evidence_in_full.is_some()) {
            lines.push(Line::default());
            lines.extend(
                view::findings::findings(&self.findings.iter().collect::<Vec<_>>(), self.now).lines(width),
            );
        }
        // Connections that a finding covers stay out of the table. It counted them at another moment, and one leak
        // should not appear with two numbers.
        let is_told = |it: &LeftOpen| {
            let is_same =
                |finding: &Finding| (&finding.owner, &finding.destination) == (&it.owner, &it.destination);
            self.findings.iter().any(|finding| self.fails_on(finding) && is_same(finding))
        };
        let untold: Vec<_> = self.left_open.iter().filter(|it| !is_told(it)).collect();
        if !untold.is_empty() {
            lines.push(Line::default());
            lines.extend(left_open_table(&untold, width));
        }
        if let Some(worst) = untold.first().filter(|_| !self.has_fatal_finding() && self.fails()) {
            // The clues compare the leaked connections with others, which is of use only where no line is known.
            let mut sections = origins::stacks(&worst.provenance);
            sections.extend(worst.provenance.origins.is_none().then(|| origins::clues(&worst.provenance)));
            let evidence = document::lines(&sections, width);
            if !evidence.is_empty() {
                lines.push(Line::default());
                lines.extend(evidence);
            }
        }
        if !lines.is_empty() {
            lines.push(Line::default());
        }
        lines.extend(self.verdict(width));
        lines
    }

    pub fn verdict(&self, width: usize) -> Vec<Line<'static>> {
        let tally = view::findings::tally(self.findings.iter().filter(|finding| !is_replaced(finding)));
        let (outcome, ink) = match self.fails() {
            true => ("failed".into(), style::LEAK),
            false if self.status != 0 => {
                (format!("the command ended with status {}", self.status), style::SYMPTOM)
            }
            false if self.starved().is_some() => ("could not judge".into(), style::SYMPTOM),
            false => ("passed".into(), style::HEALTHY),
        };
        let failure = self.left_open_failure().filter(|_| !self.has_fatal_finding());
        let count = failure.as_ref().map_or(&*tally.content, |(count, _)| count);
        let verdict = Span::styled(format!("{outcome}, {count} in {}", text::duration(self.ran)), ink);
        let mut lines = prose::headline("kleak check: ", verdict, width);
        if let Some((_, cause)) = &failure {
            lines.extend(prose::paragraph(cause, style::PLAIN, width));
        }
        if let Some(gap) = self.starved().filter(|_| !self.fails()) {
            let advice = format!(
                "No goroutines were counted for {}, which can hide a leak. Use a longer --window, or a less busy machine.",
                text::duration(gap)
            );
            lines.extend(prose::paragraph(&advice, style::PLAIN, width));
        }
        if self.too_short() && !self.fails() {
            let advice = format!(
                "The run was too short to judge growth, which takes {WINDOWS_TO_JUDGE} windows ({}), \
                 so only the connections that were left open were judged.",
                text::duration(self.window * WINDOWS_TO_JUDGE)
            );
            lines.extend(prose::paragraph(&advice, style::PLAIN, width));
        }
        if self.killed > 0 {
            let killed =
                format!("Killed {} that outlived the command.", text::counted(self.killed, "process"));
            lines.extend(prose::paragraph(&killed, style::PLAIN, width));
        }
        lines
    }
}

fn left_open_table(entries: &[&LeftOpen], width: usize) -> Vec<Line<'static>> {
    const COLUMNS: [Column; 6] = [
        Column::name("PROCESS"),
        Column::number("PID"),
        Column::word("DIRECTION").spare(1),
        Column::name("DESTINATION"),
        Column::number("SOCKETS"),
        Column::number("LEAKED"),
    ];
    let row = |it: &&LeftOpen| {
        let names = [
            it.owner.process.clone(),
            prose::pids(&it.pids, 0),
            it.direction.as_str().into(),
            it.destination.clone(),
        ];
        let ink = if it.is_leak { style::LEAK } else { style::PLAIN };
        let counts = [Span::styled(it.sockets.to_string(), ink), nonzero(it.leaked_sockets)];
        names.map(Span::raw).into_iter().chain(counts).collect()
    };
    let caption = match entries.len() {
        ..=MAX_ROWS => "Left open at the end of a process".into(),
        all => format!("Left open at the end of a process ({MAX_ROWS} of {all}; --output json has all)"),
    };
    let table = Table::new(&COLUMNS, entries.iter().take(MAX_ROWS).map(row));
    [prose::paragraph(&caption, style::STRONG, width), table.lines(width)].concat()
}

fn is_same(a: &Finding, b: &Finding) -> bool {
    (a.kind, &a.owner, &a.direction, &a.destination) == (b.kind, &b.owner, &b.direction, &b.destination)
}

/// How many sockets, descriptors, threads or goroutines a finding is about. It is 0 for other findings, so the report
/// keeps their latest state.
fn size(Finding { evidence, .. }: &Finding) -> u32 {
    evidence.sockets.or(evidence.count).or(evidence.threads).or(evidence.goroutines).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{observation::goroutines::Pass, simulation::scene::settings};

    /// The verdict on 30 seconds in which the reader finishes a pass at every so many censuses.
    fn verdict(every: u32) -> String {
        let (mut report, step) =
            (Report::new(Duration::from_secs(10), Vec::new(), None), Duration::from_millis(500));
        for census in 1..60_u32 {
            let pass =
                census.is_multiple_of(every).then(|| Pass { at: step * (census - every), ..Pass::default() });
            report.follow_reader(&Observation {
                at: step * census,
                goroutines: pass,
                ..Observation::default()
            });
        }
        report.finish(step * 60, 0, Vec::new(), 0);
        report.verdict(200)[0].to_string()
    }

    #[test]
    fn a_finding_is_kept_at_its_largest_whatever_it_counts() {
        let window = Duration::from_secs(10);
        let detector = Detector::new(settings(window));
        let kinds = [
            ("abandoned", "sockets"),
            ("descriptors", "count"),
            ("threads", "threads"),
            ("goroutines", "goroutines"),
        ];
        for (kind, key) in kinds {
            let mut report = Report::new(window, Vec::new(), None);
            for count in [100, 500, 200] {
                let finding = serde_json::json!({
                    "kind": kind, "class": "leak", "node": "", "namespace": "", "pod": "", "container": "", "unit": "",
                    "process": "app", "direction": "", "destination": "", "pids": [7], "since": "", "summary": "",
                    "evidence": {key: count},
                });
                report.record(
                    &[Change::Cleared(serde_json::from_value(finding).unwrap())],
                    &detector,
                    |_| false,
                );
            }
            assert_eq!(report.findings[0].evidence.json()[key], 500, "{kind}");
        }
    }

    #[test]
    fn a_run_whose_reader_was_starved_has_not_passed() {
        assert!(verdict(1).contains("passed"), "{}", verdict(1));
        for every in [12, 100] {
            assert!(verdict(every).contains("could not judge"), "{}", verdict(every));
        }
    }
}
