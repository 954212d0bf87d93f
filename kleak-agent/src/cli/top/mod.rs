//! `kleak top`: the node's groups, live.

mod draw;
mod state;

use std::{
    io::{self, IsTerminal},
    mem::ManuallyDrop,
    process::ExitCode,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use kleak_core::{
    query::{Explained, Name, Overview, Request},
    report::Target,
    view::{self, Screen, groups::Scope},
};
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use ratatui::{DefaultTerminal, crossterm::event};
use signal_hook::iterator::Signals;

use self::state::{State, Step};
use super::{
    answerer::{self, Answerer},
    pods::Namespace,
};

/// The view refreshes at the agent's interval, within these bounds. The upper one is how soon a lost agent is noticed.
const FASTEST_REFRESH: Duration = Duration::from_secs(1);
const SLOWEST_REFRESH: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    answerer: answerer::Args,
}

/// Each source has its own thread, so that neither a stuck agent nor a lost terminal keeps us from leaving.
enum Message {
    Input(io::Result<event::Event>),
    Signal(i32),
    Overview(Result<Overview>),
    Explained(Target, Result<Box<Explained>>),
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let name = args.namespace.choose(&[])?;
    let prints_once =
        !io::stdout().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    let (overview, answerer): (Overview, _) =
        args.answerer.ask(&Request::Overview(name.clone()), prints_once)?;
    let pause = overview.interval.clamp(FASTEST_REFRESH, SLOWEST_REFRESH);
    let mut state = State::new(overview);
    if prints_once {
        view::show(|width| {
            let groups = view::groups::groups(&state.rows(), Scope::Node, width).lines(width);
            [vec![draw::title(&state)], groups, draw::processes(&state, usize::MAX, width)].concat()
        })?;
        return Ok(ExitCode::SUCCESS);
    }

    let (sender, messages) = mpsc::channel();
    let (follow, targets) = mpsc::channel();
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let mut session = Session::open()?;
    let (for_signals, for_input) = (sender.clone(), sender.clone());
    thread::spawn(move || {
        signals.forever().try_for_each(|signal| for_signals.send(Message::Signal(signal)).ok())
    });
    thread::spawn(move || while for_input.send(Message::Input(event::read())).is_ok() {});
    thread::spawn(move || refresh(answerer, &name, pause, &targets, &sender));

    let colour = Screen::stdout().colour;
    loop {
        session
            .0
            .draw(|frame| draw::draw(frame, &mut state, colour))
            .context("cannot draw on the terminal")?;
        // All that has queued up, such as a held key, costs one frame.
        for message in std::iter::once(messages.recv()?).chain(messages.try_iter()) {
            match message {
                Message::Input(event) => match event
                    .context("cannot read the terminal")?
                    .as_key_press_event()
                    .map(|key| state.press(key))
                {
                    Some(Step::Quit) => return Ok(ExitCode::SUCCESS),
                    Some(Step::Follow(target)) => follow.send(target)?,
                    Some(Step::Stay) | None => {}
                },
                Message::Signal(signal) => return Ok(u8::try_from(128 + signal)?.into()),
                Message::Overview(overview) => state.update(overview),
                Message::Explained(target, explained) => state.update_page(&target, explained.map(|it| *it)),
            }
        }
    }
}

/// Asks again and again for the overview, or for the explanation that was last chosen.
fn refresh(
    mut answerer: Answerer,
    name: &Name,
    pause: Duration,
    targets: &Receiver<Option<Target>>,
    sender: &Sender<Message>,
) -> Option<()> {
    let mut target = None;
    loop {
        match targets.recv_timeout(pause) {
            Ok(chosen) => target = chosen,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return None,
        }
        let message = match &target {
            Some(target) => {
                Message::Explained(target.clone(), answerer.ask_again(&Request::Explain(target.clone())))
            }
            None => Message::Overview(answerer.ask_again(&Request::Overview(name.clone()))),
        };
        sender.send(message).ok()?;
    }
}

/// The terminal in raw mode, on its alternate screen, until this is dropped.
///
/// ratatui's `Terminal` is never dropped. After a hangup its drop tries to print an error, and panics when that fails.
struct Session(ManuallyDrop<DefaultTerminal>);

impl Session {
    fn open() -> Result<Self> {
        let terminal = ratatui::try_init().inspect_err(|_| drop(ratatui::try_restore()));
        Ok(Self(ManuallyDrop::new(terminal.context("cannot take over the terminal")?)))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.0.show_cursor();
        let _ = ratatui::try_restore();
    }
}
