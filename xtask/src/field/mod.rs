//! `cargo xtask field`: plays real software in the lab, and records what kleak sees of it.

mod add;
mod case;
pub mod cluster;
mod placeholders;
mod play;
pub mod runtimes;
pub mod software;

use std::{
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    thread,
};

use anyhow::{Context, Result, ensure};
pub use case::{Case, Expected, Play, Process, Wait, cases, folder};
use placeholders::Installed;

use crate::{build, python};

/// The command line of `cargo xtask field`.
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Field {
    #[command(subcommand)]
    command: Option<Subcommand>,
    /// The cases to record [default: those that lack a recording]
    names: Vec<String>,
    /// Record every case again
    #[arg(long, conflicts_with = "names")]
    all: bool,
    /// How many cases play side by side
    #[arg(long, default_value = "6", value_name = "COUNT")]
    jobs: NonZeroUsize,
    /// Put the recordings in this folder, with the output of each process, and leave the corpus as it is
    #[arg(long, value_name = "DIR")]
    dry_run: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Add a case from a recording that was made elsewhere
    Add(add::Add),
}

impl Field {
    /// Does what the command line says.
    pub fn run(self) -> Result<()> {
        if let Some(Subcommand::Add(add)) = self.command {
            return add.run();
        }
        let mut chosen = self.choose()?;
        if chosen.is_empty() {
            println!("Every case has its recording. Name some, or give --all, to record them again.");
            return Ok(());
        }
        let kleak = build::become_root(build::under_test()?)?;
        if let Some(elsewhere) = &self.dry_run {
            fs::create_dir_all(elsewhere)?;
            for case in &mut chosen {
                case.elsewhere = Some(elsewhere.canonicalize()?);
            }
        }
        let (in_lab, on_cluster): (Vec<_>, Vec<_>) = chosen.into_iter().partition(|case| case.play.is_some());
        let discarded = record(&in_lab, &kleak, self.jobs)?;
        if !on_cluster.is_empty() {
            cluster::record(&on_cluster, &kleak)?;
        }
        ensure!(discarded.is_empty(), "these runs were discarded: {}", discarded.join(" "));
        Ok(())
    }

    fn choose(&self) -> Result<Vec<Case>> {
        let cases = cases()?;
        let playable = |case: &Case| case.play.is_some() || case.cluster.is_some();
        if self.names.is_empty() {
            let wanted = |case: &Case| playable(case) && (self.all || !case.recording().exists());
            return Ok(cases.into_iter().filter(wanted).collect());
        }
        let named = |name: &String| {
            let case = cases.iter().find(|case| case.name == *name);
            let case = case.with_context(|| format!("there is no field/cases/{name}.toml"))?;
            ensure!(playable(case), "{name} was recorded elsewhere, and cannot be played");
            Ok(case.clone())
        };
        self.names.iter().map(named).collect()
    }
}

/// Records cases side by side, and returns the names of those whose run had to be discarded.
fn record(cases: &[Case], kleak: &Path, jobs: NonZeroUsize) -> Result<Vec<String>> {
    // An install or a build would take the processor from the cases that are playing, so they all come first.
    let installed = Installed::default();
    for case in cases {
        play::install(case, &installed).with_context(|| format!("in the case {}", case.name))?;
    }
    let waiting = Mutex::new(cases.iter());
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || {
        let mut discarded = Vec::new();
        while let Some(case) = next() {
            match play::record(case, kleak, &installed) {
                Ok(bytes) => println!("{}: recorded, {} KiB", case.name, bytes.div_ceil(1024)),
                Err(error) => {
                    eprintln!("{}: discarded: {error:#}", case.name);
                    discarded.push(case.name.clone());
                }
            }
        }
        discarded
    };
    Ok(thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.get()).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    }))
}

/// Checks the case files, and runs the linters of the drivers.
pub fn lint() -> Result<()> {
    cases()?;
    python::lint(&folder().join("programs/python"))?;
    runtimes::lint()
}
