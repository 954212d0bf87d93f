//! Judges each pool: it is losing connections, it is empty while requests wait, or its server has stopped answering.

use std::{ops::Range, time::Duration};

use super::{
    evidence::Drained,
    history::PoolView,
    pool::{Member, Pool},
};
use crate::{
    findings::{
        candidate::{About, Candidate, Note, Proposals, Reason, Slot},
        kind::FindingKind,
    },
    growth::{Ages, LASTING, Point, Series, Windows},
    kinds::{
        connections::{held::Held, history::OwnerView, summary::Sockets},
        context::Context,
        seen::Seen,
    },
    observation::{Capture, Direction},
    origins::provenance::Role,
};

/// A pool is empty once it has been silent for this long, and for this many times its longest recent pause.
const SILENT: Windows = 0.25;
const UNUSUAL: f32 = 3.0;
/// Clients that begin to wait later than this into its silence wait for something else.
const LATEST: Windows = 2.0;
/// A pool was in use if this many censuses found it so.
const IN_USE: u8 = 4;
/// Clients newly wait if, on average, at least this many more do than usual.
const MORE_WAITING: f32 = 0.5;
/// A count of random arrivals varies by its square root, so a rise must be this many times that.
const CHANCE: f32 = 2.5;
/// A pool also falls silent when a cache takes over, but then fewer clients wait than waited for its server. So at
/// least this share of that number must wait now.
const STILL_WAITING: f32 = 0.8;
/// The usual number of waiting clients is measured over at least this long.
const USUAL: Windows = 4.0;
/// A connection that was passed over is lost once it has been silent for this long.
const LOST_AFTER: Windows = 0.125;
/// A pool is suspect once it has passed over one in this many of its connections.
const MANY: usize = 5;
/// Connections were lost one by one if they fell silent at this many times that lie this far apart.
const MOMENTS: u32 = 4;
const APART: Windows = 0.04;
/// A leaking call may use its connection more than once before it drops it, but not often.
const USES_BEFORE_LOSS: u32 = 2;

pub fn evaluate(context: &Context, owner: &OwnerView, pools: Vec<PoolView>, proposals: &mut Proposals) {
    let (mut lasting, mut new) = (Vec::new(), Vec::new());
    for view in pools {
        let pool = Judged { context, owner, view };
        let open = match context.open_evidence(owner.owner, &pool.slot()) {
            Some(Seen::Drained(open)) if open.pid == pool.view.pid => pool.lasting(open),
            _ => None,
        };
        if let Some(candidate) = open {
            // While the pool has connections left, more of them can be traced.
            proposals.draining.extend((candidate.size < pool.size()).then_some(pool.view.pid));
            lasting.push(candidate);
        } else if let Some(candidate) = pool.empty().or_else(|| pool.blamed()) {
            new.push(candidate);
        } else {
            pool.note(proposals);
        }
    }
    // The other pools of a process fall silent with the drained one, since its requests get no further.
    let is_muted = |it: &Candidate| context.pods.mutes(context.settings, &it.about.labels());
    new.sort_by_key(|it| (it.about.class(), std::cmp::Reverse(it.size)));
    for candidate in new {
        let is_told = |it: &Candidate| {
            it.slot == candidate.slot
                || candidate.about.is_symptom && it.pids == candidate.pids && !is_muted(it)
        };
        if !lasting.iter().any(is_told) {
            lasting.push(candidate);
        }
    }
    proposals.candidates.append(&mut lasting);
}

struct Judged<'a> {
    context: &'a Context<'a>,
    owner: &'a OwnerView<'a>,
    view: PoolView<'a>,
}

impl Judged<'_> {
    fn slot(&self) -> Slot {
        Slot::Symptom(FindingKind::Drained, Direction::Outbound, self.view.group.destination.clone())
    }

    fn about(&self) -> About {
        About::of_group(self.view.group, FindingKind::Drained)
    }

    fn size(&self) -> u32 {
        Held::count(self.view.sockets.iter().copied())
    }

    fn those(&self, wanted: impl Fn(&Member) -> bool) -> Vec<&Held<'_>> {
        let members = self.view.pool.members.iter().zip(&self.view.sockets);
        members.filter(|(member, _)| wanted(member)).map(|(_, held)| *held).collect()
    }

    /// Those that were passed over and have been silent for so long, and for longer than any that came back.
    fn lost(&self, silent: Windows) -> Vec<&Held<'_>> {
        let silent = silent.max(self.view.pool.longest_return);
        self.those(|member| member.is_passed_over && member.idle >= silent)
    }

    /// Whether it is a pool at work, which sends one request after another over a connection.
    fn is_reusing(&self) -> bool {
        let in_use = self.those(|member| member.idle < SILENT);
        in_use.iter().any(|held| {
            held.usage.is_reused == Some(true) && held.socket.silent_ms < self.context.clock.millis(SILENT)
        })
    }

    /// At how many different times these fell silent.
    fn moments(&self, sockets: &[&Held]) -> u32 {
        let silences: Ages =
            sockets.iter().map(|held| (self.context.clock.windows_in(held.socket.idle_ms), 1)).collect();
        silences.moments(&(0.0..f32::INFINITY), APART)
    }

    /// A pool that was in use has fallen silent, no server owes its process an answer, and its clients newly wait.
    fn empty(&self) -> Option<Candidate> {
        let pool @ Pool { silence, waiting, elsewhere, .. } = self.view.pool;
        if !(SILENT.max(UNUSUAL * pool.longest_pause)..LATEST).contains(silence)
            || pool.uses < IN_USE
            // In a process that has only just started, the first clients are no rise.
            || waiting.known() < silence + LASTING
            || !pool.has_new_waiter
            || self.view.sockets.iter().any(|held| held.awaits_server())
            // A sampled socket that is not stale may stand for others that are in use.
            || self.view.sockets.iter().any(|held| held.socket.weight > 1 && !self.context.is_stale(held.socket))
        {
            return None;
        }
        let all = self.those(|_| true);
        let is_leak = self.those(|member| member.is_passed_over).len() * 3 >= all.len()
            && self.moments(&all) >= MOMENTS.min(self.size());
        // A leak makes clients queue before the last connection is gone, so the usual level goes back to the first loss.
        let first_loss =
            pool.members.iter().filter(|it| it.is_passed_over).map(|it| it.idle).fold(USUAL, f32::max);
        let usual = |series: &Series| median(series, *silence..first_loss);
        let (usually_elsewhere, now_elsewhere) = (usual(elsewhere)?, elsewhere.mean(0.0, *silence));
        // Requests elsewhere that no client waits for put the level below zero. It is no rise when those end.
        let mut usually_waiting = usual(waiting)?.max(-usually_elsewhere.min(now_elsewhere));
        if !is_leak {
            // This pool was at work until it stopped, so those who were waiting by then wait for something else.
            usually_waiting = usually_waiting.max(waiting.mean(*silence, silence + SILENT));
        }
        // Few censuses can find a short wait by chance.
        let by_chance = (2.0 * self.context.clock.step() / silence).sqrt();
        let rise = (MORE_WAITING + by_chance)
            .max(CHANCE * usually_waiting.max(0.0).sqrt())
            .max(STILL_WAITING * pool.in_flight);
        // With more requests in flight to another server, it is that one which the clients wait for.
        let is_empty = waiting.mean(0.0, *silence) >= usually_waiting + rise
            && now_elsewhere < usually_elsewhere + MORE_WAITING.max(usually_elsewhere / 2.0);
        is_empty.then(|| self.candidate(&all, is_leak))
    }

    /// Before the outage: one line was the last to use most of the lost connections, and that line does not give
    /// connections back. A second, quieter pool to the same address would look the same but for that.
    ///
    /// A pool that replaces what it loses may have no limit at all. That is a pile, and no outage is near.
    fn blamed(&self) -> Option<Candidate> {
        let lost = self.lost(SILENT);
        let unreplaced =
            self.those(|it| it.is_passed_over && (SILENT..self.view.pool.since_growth).contains(&it.idle));
        if !self.context.traces.has_stacks || self.moments(&lost) < MOMENTS || self.moments(&unreplaced) < 2 {
            return None;
        }
        let candidate = self.candidate(&lost, true);
        let origin = candidate.provenance.as_ref()?.origins.as_ref().ok()?.first()?;
        let is_that_line = |user: &Capture| {
            let calls = if let Capture::Stack(id) = user { self.context.traces.calls(*id) } else { None };
            calls
                .and_then(|calls| calls.iter().find(|call| call.is_own))
                .is_some_and(|call| call.frame == origin.frame)
        };
        let returns: u32 = self
            .view
            .pool
            .returns
            .iter()
            .filter(|(user, _)| is_that_line(user))
            .map(|(_, count)| count)
            .sum();
        let is_guilty = origin.role == Role::LastUsed && returns <= USES_BEFORE_LOSS * origin.sockets;
        (is_guilty && origin.sockets * 2 > candidate.size).then_some(candidate)
    }

    /// A leak lasts while most of its lost connections stay silent, and a symptom while the clients wait too.
    fn lasting(&self, open: &Drained) -> Option<Candidate> {
        let (pool, step) = (self.view.pool, self.context.clock.step());
        if pool.silence >= SILENT {
            let is_over = !open.is_leak && pool.waiting.peak(0.0, LASTING) <= 0.0;
            return (!is_over).then(|| self.candidate(&self.those(|_| true), open.is_leak));
        }
        let was_lost = |member: &Member| {
            member.idle >= step && open.lost.iter().any(|(inode, _)| *inode == member.inode)
        };
        let lost = self.those(|member| was_lost(member) || member.is_passed_over && member.idle >= SILENT);
        (open.is_leak && self.those(was_lost).len() * 2 > open.lost.len())
            .then(|| self.candidate(&lost, true))
    }

    /// Tells of a pool whose server has hung, or that is losing connections. The first sign of the latter arms
    /// `--stacks`, since only the connections that are lost after that can be traced.
    fn note(&self, proposals: &mut Proposals) {
        let (pid, size) = (self.view.pid, self.size());
        let mut note = |count, reason| proposals.notes.push(Note::new(self.about(), [pid], count, reason));
        if let Some(unanswered) = self.hung() {
            return note(unanswered, Reason::WaitsFor(self.view.group.destination.clone()));
        }
        let is_many = |sockets: &[&Held]| sockets.len() * MANY >= size as usize;
        if !is_many(&self.those(|member| member.is_passed_over && member.idle >= LOST_AFTER))
            || !self.is_reusing()
        {
            return;
        }
        let lost = self.lost(LOST_AFTER);
        if is_many(&lost) && self.moments(&lost) >= (size / 2).clamp(2, MOMENTS) {
            note(Held::count(lost), Reason::Draining(size));
            proposals.draining.push(pid);
        } else {
            proposals.growing.push(pid);
        }
    }

    /// How many requests are unanswered, if the server used to answer and has not since about the time that most
    /// of them were sent. Requests that have waited for much longer are long polls.
    fn hung(&self) -> Option<u32> {
        let since_answer = self.view.pool.since_answer.filter(|since| *since >= SILENT)?;
        let unanswered = self.view.sockets.iter().copied().filter(|held| held.awaits_server());
        let waits = unanswered.clone().map(|held| self.context.clock.windows_in(held.socket.idle_ms));
        let is_hung =
            waits.clone().filter(|wait| (LOST_AFTER..since_answer + LASTING).contains(wait)).count() * 2
                > waits.count();
        is_hung.then(|| Held::count(unanswered))
    }

    fn candidate(&self, lost: &[&Held], is_leak: bool) -> Candidate {
        let (clock, pid) = (self.context.clock, self.view.pid);
        let is_empty = lost.len() == self.view.sockets.len();
        let waiting = self.owner.populations.iter().flat_map(|it| &it.sockets);
        let waiting = waiting.filter(|held| is_empty && held.socket.pid == pid && held.has_waiting_request());
        let mut silences: Vec<_> = lost.iter().map(|held| (held.usage.inode, held.socket.idle())).collect();
        silences.sort_by_key(|(_, silent)| std::cmp::Reverse(*silent));
        // The plot shows the connections that were lost up to each moment.
        let points = (0..)
            .zip(&silences)
            .map(|(count, (_, silent))| Point { seconds_ago: silent.as_secs_f32(), count });
        let history =
            points.chain([Point { seconds_ago: 0.0, count: Held::count(lost.iter().copied()) }]).collect();
        let seen = Drained {
            pid,
            size: self.size(),
            lost: silences,
            is_leak,
            waiting: Held::count(waiting.clone()),
            longest_wait: waiting.map(|held| held.socket.idle()).max().unwrap_or(Duration::ZERO),
            silence: clock.duration(self.view.pool.silence),
        };
        let about = About { is_symptom: !is_leak, ..self.about() };
        let sockets = Sockets::of(Direction::Outbound, lost.iter().map(|held| held.socket));
        let provenance = self.context.provenance_of_few(lost);
        Candidate { provenance, ..Candidate::new(self.slot(), about, seen).holding(sockets, history) }
    }
}

/// The median of a series' means over the quarters of a window between two ages, as far as it reaches.
fn median(series: &Series, ages: Range<Windows>) -> Option<f32> {
    let starts = std::iter::successors(Some(ages.start), |start| Some(start + SILENT));
    let starts = starts.take_while(|start| start + SILENT <= ages.end.min(series.known()));
    let mut means: Vec<_> = starts.map(|start| series.mean(start, start + SILENT)).collect();
    means.sort_by(f32::total_cmp);
    means.get(means.len().checked_sub(1)? / 2).copied()
}
