//! What a player is to do, and the handle that gives it its plan.

use std::{
    io::{BufRead, BufReader, Write},
    net::{IpAddr, SocketAddr},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::running::Running;

/// One thing done to a connection. After the last, its descriptor is simply held.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Act {
    /// Does the rest this many seconds later.
    Wait(f64),
    /// Reads whatever comes, and closes when the peer has.
    Attend,
    /// Reads until the peer's EOF or reset.
    AwaitEnd,
    /// Waits for data, and leaves it unread.
    AwaitData,
    /// Reads this many bytes, and no further.
    Read(usize),
    /// Sends this many bytes.
    Write(usize),
    /// Sends a byte now and then, this many seconds apart, while the connection is held.
    Ping(f64),
    /// Writes until a write fails.
    WriteOn,
    /// Writes until the peer's window and our queue are full.
    Fill,
    /// Sends FIN.
    Shutdown,
    /// Drops every packet from now on, as if this host were gone.
    Deafen,
    /// Leaves the descriptor to a new child process, `sleep`.
    Bequeath,
    /// Starts a thread, `loop-N`, that waits in a selector of its own and wakes once a second. It never ends.
    StartLoop {
        /// Whether it writes a line each time.
        works: bool,
    },
    /// Closes it.
    Close,
    /// Closes it with a reset.
    Abort,
}

/// One outbound connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// When it is made.
    pub at: f64,
    /// Where it leads.
    pub to: SocketAddr,
    /// Its source address, if that matters.
    pub from: Option<IpAddr>,
    /// How it is made.
    pub manner: Manner,
    /// What is then done with it.
    pub acts: Vec<Act>,
}

/// How a [`Call`] is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Manner {
    /// It must succeed.
    Answered,
    /// It is begun, and may hang or be refused.
    Hopeful,
    /// By a new process of the same name, which exits after it.
    ByChild,
}

/// A listening socket.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listener {
    /// Where it listens.
    pub address: SocketAddr,
    /// What becomes of a connection.
    pub reception: Reception,
}

/// What a [`Listener`] does with connections.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reception {
    /// Accepts each, and does this with it.
    Accept(Vec<Act>),
    /// Leaves them in a queue of this length.
    Queue(i32),
    /// Never answers a SYN.
    Deaf,
}

/// All that one process does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// Open from before the start.
    pub listeners: Vec<Listener>,
    /// In any order.
    pub calls: Vec<Call>,
}

/// A process that has its [`Plan`] and is listening. Killed when dropped.
pub struct Player(pub Running);

impl Player {
    /// Starts `command`, which ends up as `xtask workload NAME play`.
    pub fn prepare(command: &mut Command, plan: &Plan) -> Result<Self> {
        let mut player = Self(Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?);
        player.tell(plan)?;
        let mut answer = String::new();
        BufReader::new(player.0.0.stdout.take().context("no pipe")?).read_line(&mut answer)?;
        ensure!(answer == "ready\n", "the player ended before it was ready");
        Ok(player)
    }

    /// Has it play from `start`, a value of [`now`].
    pub fn begin(&mut self, start: Duration) -> Result<()> {
        self.tell(&start)
    }

    fn tell(&mut self, message: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        Ok(self.0.0.stdin.as_mut().context("no pipe")?.write_all(line.as_bytes())?)
    }
}

/// The time on a clock that all processes share.
pub fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}
