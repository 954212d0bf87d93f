//! What was found at any time of a run, whatever became of it later.

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::left_open::{self, LeftOpen};
use crate::{
    findings::{Class, Detector, FindingKind},
    observation::Observation,
    report::{Change, Finding, FindingDetail, Target},
    text,
    view::{
        self, document,
        explain::origins,
        findings::is_replaced,
        groups::Scope,
        prose, schema, style,
        table::{Column, table},
    },
};

/// The fastest growth is reported after this many windows.
const WINDOWS_TO_JUDGE: u32 = 2;
/// Growth has to show in each quarter of a stretch, and the shortest is about a window.
const READINGS_PER_WINDOW: u32 = 4;
/// The table of what was left open has this many rows. JSON has all.
const MAX_ROWS: usize = 10;

pub struct Report {
    window: Duration,
    /// Empty for every finding of class `leak`.
    fail_on: Vec<FindingKind>,
    max_open: Option<u32>,
    left_open: Vec<LeftOpen>,
    /// Each at its largest, since a suite's teardown releases the evidence. One that cleared and came back is here once.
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
        Self {
            window,
            fail_on,
            max_open,
            left_open: Vec::new(),
            findings: Vec::new(),
            evidence_in_full: None,
            now: Duration::ZERO,
            ran: Duration::ZERO,
            status: 0,
            killed: 0,
            reader: None,
        }
    }

    pub fn record(&mut self, changes: &[Change], detector: &Detector) {
        self.now = detector.wall();
        let open = detector.findings();
        let cleared = changes.iter().filter_map(|change| match change {
            Change::Cleared(finding) if !finding.muted => Some(finding),
            _ => None,
        });
        for finding in cleared.chain(&open) {
            match self.findings.iter_mut().find(|known| is_same(known, finding)) {
                Some(known) if sockets(finding) < sockets(known) => {
                    known.cleared.clone_from(&finding.cleared);
                }
                Some(known) => *known = Finding { since: known.since.clone(), ..finding.clone() },
                None => self.findings.push(finding.clone()),
            }
        }
        if let Some(worst) = open.iter().find(|finding| self.fails_on(finding))
            && !self
                .evidence_in_full
                .as_ref()
                .is_some_and(|it| is_same(&it.finding, worst) && sockets(worst) < sockets(&it.finding))
            && let Some(known) = worst.pids.first().and_then(|&pid| detector.explain(&Target::Pid(pid)))
        {
            self.evidence_in_full = known.findings.into_iter().find(|detail| is_same(&detail.finding, worst));
        }
    }

    /// For each census under `--goroutines`.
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
        self.findings.iter().any(|finding| self.fails_on(finding)) || self.left_open_failure().is_some()
    }

    /// Why what was left open fails the run, if it does.
    fn left_open_failure(&self) -> Option<String> {
        let is_fatal =
            |it: &&LeftOpen| it.is_leak && (self.fail_on.is_empty() || self.fail_on.contains(&it.kind));
        let ended = |it: &LeftOpen, sockets| {
            format!(
                "{} (pid {}) came to its end with {}",
                it.owner.process,
                it.pids[0],
                text::counted(sockets, "connection")
            )
        };
        if let Some(leak) = self.left_open.iter().find(is_fatal) {
            let place = prose::place(leak.direction.as_str(), &leak.destination);
            let origin = leak.origin.as_ref().map(|origin| format!("; {origin}")).unwrap_or_default();
            return Some(format!(
                "{}{place} that it had left unused while it opened new ones{origin}.",
                ended(leak, leak.stranded)
            ));
        }
        let ((worst, sockets), most) = left_open::worst_process(&self.left_open).zip(self.max_open)?;
        (sockets > most).then(|| format!("{} open, and --max-open is {most}.", ended(worst, sockets)))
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

    pub fn json(&self) -> schema::Check<'_, LeftOpen> {
        schema::Check {
            findings: &self.findings,
            left_open: &self.left_open,
            too_short: self.too_short(),
            starved: self.starved().is_some(),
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
        if !self.left_open.is_empty() {
            lines.push(Line::default());
            lines.extend(self.left_open_table(width));
            // The evidence on a finding has already shown the stacks and the clues.
            if let Some(worst) = self
                .left_open
                .first()
                .filter(|_| self.evidence_in_full.is_none() && self.left_open_failure().is_some())
            {
                let mut sections = origins::stacks(&worst.provenance);
                sections.push(origins::clues(&worst.provenance, &worst.owner.process));
                lines.push(Line::default());
                lines.extend(document::lines(&sections, width));
            }
        }
        if !lines.is_empty() {
            lines.push(Line::default());
        }
        lines.extend(self.verdict(width));
        lines
    }

    fn left_open_table(&self, width: usize) -> Vec<Line<'static>> {
        const COLUMNS: [Column; 6] = [
            Column::name("PROCESS"),
            Column::number("PID"),
            Column::word("DIRECTION").spare(1),
            Column::name("DESTINATION"),
            Column::number("SOCKETS"),
            Column::number("STRANDED"),
        ];
        let row = |it: &LeftOpen| {
            let names = [
                it.owner.process.clone(),
                prose::pids(&it.pids, 0),
                it.direction.as_str().into(),
                it.destination.clone(),
            ];
            let ink = if it.is_leak { style::LEAK } else { style::PLAIN };
            let counts = [Span::styled(it.sockets.to_string(), ink), view::table::nonzero(it.stranded)];
            names.map(Span::raw).into_iter().chain(counts).collect()
        };
        let caption = match self.left_open.len() {
            ..=MAX_ROWS => "Left open at the end of a process".into(),
            all => format!("Left open at the end of a process ({MAX_ROWS} of {all}; --output json has all)"),
        };
        let rows: Vec<_> = self.left_open.iter().take(MAX_ROWS).map(row).collect();
        [prose::paragraph(&caption, style::STRONG, width), table(&COLUMNS, &rows, width)].concat()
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
        let left: u32 = self.left_open.iter().map(|it| it.sockets).sum();
        let left = if left > 0 {
            format!(", {} left open", text::counted(left, "connection"))
        } else {
            String::new()
        };
        let verdict =
            Span::styled(format!("{outcome}, {} in {}{left}", tally.content, text::duration(self.ran)), ink);
        let mut lines = prose::headline("kleak check: ", verdict, width);
        if let Some(left_open_failure) = self.left_open_failure() {
            lines.extend(prose::paragraph(&left_open_failure, style::PLAIN, width));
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

fn is_same(a: &Finding, b: &Finding) -> bool {
    (a.kind, &a.owner, &a.direction, &a.destination) == (b.kind, &b.owner, &b.direction, &b.destination)
}

/// 0 for a finding that is not about what is held, whose latest state therefore counts.
fn sockets(finding: &Finding) -> u32 {
    finding.evidence.sockets.or(finding.evidence.count).or(finding.evidence.threads).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observation::goroutines::Pass;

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
    fn a_run_whose_reader_was_starved_has_not_passed() {
        assert!(verdict(1).contains("passed"), "{}", verdict(1));
        for every in [12, 100] {
            assert!(verdict(every).contains("could not judge"), "{}", verdict(every));
        }
    }
}
