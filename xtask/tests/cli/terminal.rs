//! A real terminal: a tmux server of its own, which ends with the lab.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;
use xtask::{
    lab::Lab,
    shell::{PATIENCE, Run, eventually},
};

use crate::scene::in_order;

pub struct Terminal<'a> {
    lab: &'a Lab,
    socket: PathBuf,
}

impl<'a> Terminal<'a> {
    /// Runs the shell `script`, in which `$KLEAK` is the binary, and then shows `status=N`.
    pub fn open(lab: &'a Lab, columns: u16, rows: u16, script: &str) -> Result<Self> {
        let terminal = Self { lab, socket: lab.folder().join(format!("tmux-{}", fastrand::u32(..))) };
        let script = format!("trap : INT; {script}; echo status=$?; exec cat");
        let (columns, rows) = (columns.to_string(), rows.to_string());
        terminal.tmux(&["new-session", "-d", "-x", &columns, "-y", &rows, "sh", "-c", &script])?;
        Ok(terminal)
    }

    pub fn tmux(&self, arguments: &[&str]) -> Result<String> {
        let mut tmux = self.lab.tool("tmux")?;
        tmux.env("KLEAK", self.lab.binary())
            .env_remove("NO_COLOR")
            .env_remove("TMUX")
            .current_dir(self.lab.folder());
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.socket).args(arguments).read()
    }

    pub fn press(&self, keys: &[&str]) -> Result<()> {
        self.tmux(&[&["send-keys"], keys].concat()).map(drop)
    }

    /// Waits until the screen has `parts` in this order, and returns it, with lines that wrapped joined again.
    pub fn shows(&self, parts: &[&str]) -> Result<String> {
        eventually(PATIENCE, || {
            let screen = self.tmux(&["capture-pane", "-p", "-J"])?;
            in_order(&screen, parts).map(|()| screen)
        })
    }

    /// Waits until the screen has `parts` in this order and lacks `gone`. A half-drawn frame can have both.
    pub fn shows_without(&self, parts: &[&str], gone: &str) -> Result<()> {
        eventually(PATIENCE, || {
            let screen = self.shows(parts)?;
            ensure!(!screen.contains(gone), "{gone:?} is still in:\n{screen}");
            Ok(())
        })
    }

    pub fn has_red(&self) -> Result<bool> {
        let screen = self.tmux(&["capture-pane", "-p", "-e"])?;
        Ok(screen.contains("31m") || screen.contains("38;5;1m"))
    }

    /// Waits for the main screen and a visible cursor.
    pub fn await_restored(&self) -> Result<()> {
        eventually(PATIENCE, || {
            let modes = self.tmux(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"])?;
            ensure!(modes == "0 1\n", "alternate screen and cursor: {modes}");
            Ok(())
        })
    }

    /// The pid that the script wrote to the file `pid`.
    pub fn pid(&self) -> Result<Pid> {
        eventually(PATIENCE, || {
            let pid = std::fs::read_to_string(self.lab.folder().join("pid"))?.trim().parse()?;
            Pid::from_raw(pid).context("pid 0")
        })
    }
}
