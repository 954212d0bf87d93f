//! `--record`, `--state` and `--report` never cost the user a file.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
};

use anyhow::Result;
use rustix::process::Signal;
use xtask::lab::Lab;

use crate::scene::{Ran, run};

/// A lab, and a folder of the user's in which each command runs.
struct Desk {
    lab: Lab,
    folder: PathBuf,
}

impl Desk {
    fn new() -> Result<Self> {
        let lab = Lab::new()?;
        let folder = lab.folder().join("desk");
        fs::create_dir(&folder)?;
        Ok(Self { lab, folder })
    }

    fn run(&self, arguments: &str) -> Result<Ran> {
        run(self.lab.kleak(&arguments.split(' ').collect::<Vec<_>>())?.current_dir(&self.folder))
    }

    fn path(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    /// The mode and content of each file, by name. A link has no content.
    fn files(&self) -> Result<BTreeMap<String, (u32, Vec<u8>)>> {
        let file = |entry: std::io::Result<fs::DirEntry>| {
            let entry = entry?;
            let bytes = if entry.file_type()?.is_file() { fs::read(entry.path())? } else { Vec::new() };
            let mode = entry.metadata()?.permissions().mode() & 0o777;
            Ok((entry.file_name().to_string_lossy().into_owned(), (mode, bytes)))
        };
        fs::read_dir(&self.folder)?.map(file).collect()
    }

    /// Each command must fail with that status and complaint, and change no file.
    fn assert_harmless(&self, failures: &[(&str, i32, &str)]) -> Result<()> {
        let before = self.files()?;
        for (arguments, status, complaint) in failures {
            self.run(arguments)?.assert(*status, complaint);
            assert!(self.files()? == before, "`kleak {arguments}` changed a file");
        }
        Ok(())
    }
}

#[test]
fn a_start_that_fails_leaves_every_file_as_it_was() -> Result<()> {
    let desk = Desk::new()?;
    for format in ["json", "table", "json"] {
        desk.run(&format!("check --record night --report report --output {format} true"))?
            .assert(0, "passed");
    }
    fs::write(desk.path("empty"), "")?;
    assert_eq!(desk.files()?.into_keys().collect::<Vec<_>>(), ["empty", "night", "night.old", "report"]);
    desk.assert_harmless(&[
        ("agent --record night --state state --kubeconfig mistyped", 1, "mistyped"),
        ("check --record night --report report mistyped", 127, "cannot run"),
        ("check --record new --report new-report mistyped", 127, "cannot run"),
        ("check --record empty mistyped", 127, "cannot run"),
        ("check --record missing/night --report report true", 125, "No such file"),
    ])
}

#[test]
fn what_is_not_kleaks_is_never_replaced_and_no_file_serves_two_flags() -> Result<()> {
    let desk = Desk::new()?;
    desk.run("check --record night true")?.assert(0, "passed");
    for name in ["values.yaml", "night.old"] {
        fs::write(desk.path(name), "mine: true\n")?;
    }
    symlink("new", desk.path("link"))?;
    desk.assert_harmless(&[
        ("agent --record values.yaml", 1, "not a recording"),
        ("agent --record night", 1, "night.old: the file exists and is not a recording"),
        ("check --report values.yaml true", 125, "not a report"),
        ("check --report night true", 125, "not a report"),
        ("check --record new --report ./link true", 2, "the same file"),
        ("agent --record link --state new", 2, "the same file"),
        ("agent --record link --state new.old", 2, "the same file"),
    ])?;

    let before = desk.files()?;
    let mut agent = desk.lab.agent(&["--state", &desk.path("values.yaml")])?;
    assert_eq!(agent.logged("no state file of kleak")?, 1);
    agent.process.end(Signal::TERM)?;
    assert!(desk.files()? == before);
    Ok(())
}

#[test]
fn a_recording_follows_a_link_is_private_and_has_one_writer() -> Result<()> {
    let desk = Desk::new()?;
    fs::write(desk.path("night"), "")?;
    fs::set_permissions(desk.path("night"), fs::Permissions::from_mode(0o644))?;
    symlink("night", desk.path("link"))?;
    desk.run("check --record link true")?.assert(0, "passed");
    let first = desk.files()?["night"].clone();

    let _agent = desk.lab.agent(&["--record", &desk.path("link")])?;
    let files = desk.files()?;
    let modes: Vec<_> = files.iter().map(|(name, (mode, _))| (name.as_str(), *mode)).collect();
    assert_eq!(modes, [("link", 0o777), ("night", 0o600), ("night.old", 0o600)]);
    assert_eq!(files["night.old"], first);
    desk.run("replay night.old")?.assert(0, "");
    desk.run("check --record night true")?.assert(125, "another kleak is recording");
    Ok(())
}

#[test]
fn a_full_disk_costs_the_agent_only_its_recording() -> Result<()> {
    let desk = Desk::new()?;
    let mut agent = desk.lab.agent(&["--interval", "100ms", "--record", "/dev/full"])?;
    assert_eq!(agent.logged("No space left on device")?, 1);
    assert!(agent.fresh_metrics()?.count("kleak_dropped_total", &[("reason", "recording")]) > 0);
    assert_eq!(agent.process.end(Signal::TERM)?.code(), Some(0));
    Ok(())
}

#[test]
fn a_report_to_standard_output_follows_what_the_log_already_holds() -> Result<()> {
    let desk = Desk::new()?;
    fs::write(desk.path("log"), "earlier\n")?;
    let mut check = desk.lab.kleak(&["check", "--report", "/dev/stdout", "echo", "ran"])?;
    run(check.stdout(fs::File::options().append(true).open(desk.path("log"))?))?.assert(0, "passed");
    assert!(fs::read_to_string(desk.path("log"))?.starts_with("earlier\nran\nkleak check: passed"));
    Ok(())
}
