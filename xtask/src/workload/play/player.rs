//! The inside of a [`super::Player`].

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    io::{self, ErrorKind, Read, Write},
    mem::MaybeUninit,
    net::{Shutdown, SocketAddr},
    os::fd::OwnedFd,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::event::epoll;
use socket2::{Domain, Socket, Type};

use super::plan::{Act, Call, Listener, Manner, Plan, Player, Reception, now};
use crate::workload::connect::deafen;

enum Job {
    Dial(Call),
    /// Goes on with the acts of a connection.
    Resume(u64, VecDeque<Act>),
}

struct Stage {
    poll: OwnedFd,
    /// By a number that is never reused, and is also the token for `poll`.
    sockets: HashMap<u64, Socket>,
    listeners: HashMap<u64, Vec<Act>>,
    jobs: BTreeMap<(Duration, u64), Job>,
    last_number: u64,
}

/// Plays the plan on standard input. It ends once there is nothing left to do or to hold, unless `stay`.
pub fn run(stay: bool) -> Result<()> {
    let mut lines = io::stdin().lines();
    let plan: Plan = serde_json::from_str(&lines.next().context("no plan")??)?;
    let mut stage = Stage {
        poll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
        sockets: HashMap::new(),
        listeners: HashMap::new(),
        jobs: BTreeMap::new(),
        last_number: 0,
    };
    for listener in plan.listeners {
        stage.listen(listener)?;
    }
    println!("ready");
    let start: Duration = serde_json::from_str(&lines.next().context("no start")??)?;
    for call in plan.calls {
        stage.schedule(start + Duration::from_secs_f64(call.at), Job::Dial(call));
    }
    while stay || !stage.jobs.is_empty() || !stage.sockets.is_empty() {
        stage.turn()?;
    }
    Ok(())
}

impl Stage {
    fn number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn schedule(&mut self, at: Duration, job: Job) {
        let order = self.number();
        self.jobs.insert((at, order), job);
    }

    fn hold(&mut self, socket: Socket) -> u64 {
        let id = self.number();
        self.sockets.insert(id, socket);
        id
    }

    fn watch(&self, id: u64) -> Result<()> {
        self.sockets[&id].set_nonblocking(true)?;
        Ok(epoll::add(&self.poll, &self.sockets[&id], epoll::EventData::new_u64(id), epoll::EventFlags::IN)?)
    }

    fn listen(&mut self, Listener { address, reception }: Listener) -> Result<()> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.bind(&address.into())?;
        socket.listen(if let Reception::Queue(backlog) = reception { backlog } else { 4096 })?;
        let id = self.hold(socket);
        match reception {
            Reception::Accept(acts) => {
                self.listeners.insert(id, acts);
                self.watch(id)?;
            }
            Reception::Deaf => deafen(&self.sockets[&id])?,
            Reception::Queue(_) => {}
        }
        Ok(())
    }

    /// Waits for the next job or for something to read, and sees to it.
    fn turn(&mut self) -> Result<()> {
        let wait = self
            .jobs
            .first_key_value()
            .map(|((at, _), _)| at.saturating_sub(now()).try_into())
            .transpose()?;
        let mut events = [MaybeUninit::uninit(); 256];
        let (ready, _) = match epoll::wait(&self.poll, &mut events, wait.as_ref()) {
            Err(rustix::io::Errno::INTR) => return Ok(()),
            result => result?,
        };
        for event in ready {
            self.attend(event.data.u64())?;
        }
        while let Some(job) = self.jobs.first_entry().filter(|job| job.key().0 <= now()) {
            match job.remove_entry() {
                ((at, _), Job::Dial(call)) => self.dial(at, call)?,
                ((at, _), Job::Resume(id, acts)) => self.act(at, id, acts)?,
            }
        }
        Ok(())
    }

    fn attend(&mut self, id: u64) -> Result<()> {
        let Some(mut socket) = self.sockets.get(&id) else { return Ok(()) };
        if let Some(acts) = self.listeners.get(&id).cloned() {
            while let Ok((accepted, _)) = self.sockets[&id].accept() {
                let accepted = self.hold(accepted);
                self.act(now(), accepted, acts.clone().into())?;
            }
        } else if !matches!(socket.read(&mut [0; 4096]), Ok(1..)) {
            self.sockets.remove(&id);
        }
        Ok(())
    }

    fn dial(&mut self, at: Duration, call: Call) -> Result<()> {
        if call.manner == Manner::ByChild {
            return delegate(call);
        }
        let socket = Socket::new(Domain::for_address(call.to), Type::STREAM, None)?;
        if let Some(from) = call.from {
            socket.bind(&SocketAddr::new(from, 0).into())?;
        }
        socket.set_nonblocking(call.manner == Manner::Hopeful)?;
        let connected = socket.connect(&call.to.into());
        // A server that resets at once can be faster than the return from `connect`.
        if call.manner == Manner::Answered
            && !connected.as_ref().is_err_and(|error| error.kind() == ErrorKind::ConnectionReset)
        {
            connected.with_context(|| format!("cannot connect to {}", call.to))?;
        }
        let id = self.hold(socket);
        self.act(at, id, call.acts.into())
    }

    /// Failed reads and writes are what many plans are about, and no error.
    fn act(&mut self, at: Duration, id: u64, mut acts: VecDeque<Act>) -> Result<()> {
        while let (Some(act), Some(mut socket)) = (acts.pop_front(), self.sockets.get(&id)) {
            let later = |seconds| at + Duration::from_secs_f64(seconds);
            match act {
                Act::Wait(seconds) => {
                    self.schedule(later(seconds), Job::Resume(id, acts));
                    break;
                }
                Act::Attend => self.watch(id)?,
                Act::AwaitEnd => drop(io::copy(&mut socket, &mut io::sink())),
                Act::AwaitData => drop(socket.peek(&mut [MaybeUninit::uninit()])),
                Act::Read(bytes) => drop(socket.read_exact(&mut vec![0; bytes])),
                Act::Write(bytes) => drop(socket.send(&vec![0; bytes])),
                Act::Ping(seconds) => {
                    drop(socket.send(&[0]));
                    self.schedule(later(seconds), Job::Resume(id, [act].into()));
                }
                Act::WriteOn => {
                    while socket.send(&[0; 100]).is_ok() {
                        std::thread::sleep(Duration::from_millis(1));
                    }
                }
                Act::Fill => while socket.send_with_flags(&vec![0; 1 << 16], libc::MSG_DONTWAIT).is_ok() {},
                Act::Shutdown => socket.shutdown(Shutdown::Write)?,
                Act::Deafen => deafen(socket)?,
                Act::StartLoop { works } => start_loop(id, works)?,
                Act::Bequeath => {
                    let descriptor = OwnedFd::from(socket.try_clone()?);
                    Command::new("sleep").arg("600").stdin(descriptor).spawn()?;
                    self.sockets.remove(&id);
                }
                Act::Close | Act::Abort => {
                    socket.set_linger(matches!(act, Act::Abort).then_some(Duration::ZERO))?;
                    self.sockets.remove(&id);
                }
            }
        }
        Ok(())
    }
}

fn start_loop(number: u64, works: bool) -> Result<()> {
    let (poll, second) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, Duration::from_secs(1).try_into()?);
    let mut log = works.then(|| std::fs::File::create("/dev/null")).transpose()?;
    std::thread::Builder::new().name(format!("loop-{number}")).spawn(move || {
        loop {
            let _ = epoll::wait(&poll, &mut [MaybeUninit::uninit(); 1], Some(&second));
            let _ = log.as_mut().map(|log| log.write_all(&[b'.'; 100]));
        }
    })?;
    Ok(())
}

/// Makes a call in a new process of this one's name, and waits for its end.
fn delegate(call: Call) -> Result<()> {
    let name = rustix::thread::name()?;
    let mut command = Command::new("/proc/self/exe");
    command.args(["workload", name.to_str()?, "play", "--exit"]);
    let plan = Plan { calls: vec![Call { at: 0.0, manner: Manner::Answered, ..call }], ..Plan::default() };
    let mut child = Player::prepare(&mut command, &plan)?;
    child.begin(now())?;
    anyhow::ensure!(child.0.0.wait()?.success(), "a child failed");
    Ok(())
}
