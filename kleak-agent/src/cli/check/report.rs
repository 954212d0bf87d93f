//! What was found at any time of a run, whatever became of it later.

use std::time::Duration;

use ratatui::text::{Line, Span};

use crate::{
    findings::{Class, Detector, FindingKind},
    report::{Change, Finding, FindingDetail, Target},
    text,
    view::{self, findings::is_replaced, prose, schema, style},
};

/// The fastest growth is reported after this many windows.
const WINDOWS_TO_JUDGE: u32 = 2;

pub struct Report {
    window: Duration,
    /// Empty for every finding of class `leak`.
    fail_on: Vec<FindingKind>,
    /// Each at its largest, since a suite's teardown releases the evidence. One that cleared and came back is here once.
    findings: Vec<Finding>,
    /// The evidence on a finding that fails the run: no agent will be there to explain it.
    exhibit: Option<FindingDetail>,
    /// The time of the last census, since the Unix epoch.
    now: Duration,
    ran: Duration,
    /// The command's exit status.
    status: u8,
    killed: usize,
}

impl Report {
    pub fn new(window: Duration, fail_on: Vec<FindingKind>) -> Self {
        Self {
            window,
            fail_on,
            findings: Vec::new(),
            exhibit: None,
            now: Duration::ZERO,
            ran: Duration::ZERO,
            status: 0,
            killed: 0,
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
                .exhibit
                .as_ref()
                .is_some_and(|it| is_same(&it.finding, worst) && sockets(worst) < sockets(&it.finding))
            && let Some(known) = worst.pids.first().and_then(|&pid| detector.explain(&Target::Pid(pid)))
        {
            self.exhibit = known.findings.into_iter().find(|detail| is_same(&detail.finding, worst));
        }
    }

    /// `killed` processes had outlived the command.
    pub fn finish(&mut self, ran: Duration, status: u8, killed: usize) {
        (self.ran, self.status, self.killed) = (ran, status, killed);
        self.findings.sort_by_key(|finding| (is_replaced(finding), finding.class));
    }

    pub fn fails(&self) -> bool {
        self.findings.iter().any(|finding| self.fails_on(finding))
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

    pub fn json(&self) -> schema::Check<'_> {
        schema::Check { findings: &self.findings, too_short: self.too_short() }
    }

    pub fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let mut lines = Vec::new();
        if let Some(exhibit) = &self.exhibit {
            lines.push(Line::default());
            lines.extend(view::explain::in_full(exhibit, self.now, width));
        }
        if self.findings.len() > usize::from(self.exhibit.is_some()) {
            lines.push(Line::default());
            lines.extend(view::findings::findings(
                &self.findings.iter().collect::<Vec<_>>(),
                self.now,
                width,
            ));
        }
        if !lines.is_empty() {
            lines.push(Line::default());
        }
        lines.extend(self.verdict(width));
        lines
    }

    pub fn verdict(&self, width: usize) -> Vec<Line<'static>> {
        let tally = view::findings::tally(self.findings.iter().filter(|finding| !is_replaced(finding)));
        let (outcome, ink) = match (self.fails(), self.too_short()) {
            (true, _) => ("failed".into(), style::LEAK),
            _ if self.status != 0 => {
                (format!("the command ended with status {}", self.status), style::SYMPTOM)
            }
            (false, true) => ("inconclusive".into(), style::SYMPTOM),
            (false, false) => ("passed".into(), style::HEALTHY),
        };
        let verdict =
            Span::styled(format!("{outcome}, {} in {}", tally.content, text::duration(self.ran)), ink);
        let mut lines = prose::headline("kleak check: ", verdict, width);
        if self.too_short() && !self.fails() {
            let advice = format!(
                "The run was too short to judge growth, which takes {WINDOWS_TO_JUDGE} windows ({}). \
                 Run it for longer, or lower --window.",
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

/// 0 for a finding that is not about held sockets, whose latest state therefore counts.
fn sockets(finding: &Finding) -> u64 {
    finding.evidence.get("sockets").and_then(serde_json::Value::as_u64).unwrap_or(0)
}
