//! Releases, linkers and architectures.

use std::{
    fs::{self, File},
    process::Command,
};

use kleak_core::{code::Reason, observation::goroutines::Group};
use xtask::{
    go::{self, Build, Link, NEWEST, OLDEST},
    lab::Program,
    shell::{Run, eventually},
};

use super::*;
use crate::symbols::go::{Binary, GoroutineList};

const SENDERS: u32 = 300;

/// Count, wait reason, blamed function and creator.
type Expected = (u32, &'static str, &'static str, &'static str);

const EVERY_BUILD: [Expected; 6] = [
    (SENDERS, "chan send", "main.mailbox.post", "main.main"),
    (7, "sync.Cond.Wait", "main.(*queue[...]).take", "kit/wait.(*Group).Start"),
    (6, "select", "main.resync", "kit/wait.(*Group).Start"),
    (5, "IO wait", "main.readPolled", "main.main"),
    (4, "syscall", "main.readBlocking", "main.main"),
    (3, "select (no cases)", "main.descend", "main.main"),
];

fn summary(group: &Group) -> (u32, &str, &str, &str) {
    let site = &group.site;
    (group.count, &site.wait_reason, &site.blocked_in.function, &site.created_by.function)
}

fn line_of(code: &str) -> u32 {
    let source = fs::read_to_string(xtask::shell::root().join("xtask/go/src/parked/main.go")).unwrap();
    source.lines().zip(1..).find(|(line, _)| line.contains(code)).unwrap().1
}

/// The count is the runtime's, and each goroutine is where the source puts it.
///
/// `extras` are the blamed function and wait reason of the groups that only this build has.
fn assert_read_exactly(build: Build, extras: &[(&str, &str)]) {
    let (program, count) = parked(build, SENDERS);
    let (mut reader, process) = (reader(), id(&program));
    // On a busy machine, some have yet to reach their place. So has `main`, which prints the count before it reads.
    let census = eventually(Duration::from_secs(20), || {
        let census = read(&mut reader, process).unwrap().unwrap();
        let found: Vec<_> = census.groups.iter().map(summary).collect();
        anyhow::ensure!(EVERY_BUILD.iter().all(|group| found.contains(group)), "{build:?}: {found:?}");
        for (function, wait_reason) in extras.iter().chain(&[("main.main", "syscall")]) {
            anyhow::ensure!(has(&census, function, wait_reason), "{build:?}: no {function} in {found:?}");
        }
        Ok(census)
    })
    .unwrap();
    assert_eq!(census.total, count, "{build:?}");
    let senders = &census.groups[0];
    assert!(senders.site.blocked_in.file.ends_with("parked/main.go"));
    assert_eq!(senders.site.blocked_in.line, line_of("m.letters <- letter"));
    assert_eq!(senders.site.created_by.line, line_of("go deliver("));
    let stack: Vec<_> = senders.stack.iter().map(|frame| (&*frame.function, frame.line)).collect();
    assert_eq!(stack[1..], [("main.deliver", line_of("m.post(letter)"))], "{build:?}");
}

fn has(census: &Census, function: &str, wait_reason: &str) -> bool {
    let mut groups = census.groups.iter().map(summary);
    groups.any(|(_, reason, blamed, _)| (blamed, reason) == (function, wait_reason))
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn stripped_programs_of_four_releases_are_read_exactly() {
    for release in [OLDEST, "1.21", "1.26"] {
        assert_read_exactly(Build::new("parked", release), &[]);
    }
    assert_read_exactly(Build::new("parked", NEWEST), &[("main.nap", "sleep")]);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn position_independent_and_unstripped_programs_are_read_exactly() {
    for release in [OLDEST, NEWEST] {
        assert_read_exactly(Build { link: Link::Pie, ..Build::new("parked", release) }, &[]);
        assert_read_exactly(Build { stripped: false, ..Build::new("parked", release) }, &[]);
    }
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn externally_linked_programs_are_read_exactly_also_inside_c() {
    for release in [OLDEST, NEWEST] {
        for link in [Link::Cgo, Link::CgoPie, Link::CgoPieLld] {
            let build = Build { link, ..Build::new("parked", release) };
            assert_read_exactly(build, &[("main.waitInC", "syscall")]);
        }
    }
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn arm64_executables_agree_with_their_symbol_table() {
    for release in [OLDEST, NEWEST] {
        let native = Build::new("parked", release);
        let path = Build { link: Link::Cross("arm64"), stripped: false, ..native }.path().unwrap();
        let symbols = go::tool(OLDEST, "go").unwrap().args(["tool", "nm"]).arg(&path).read().unwrap();
        let address = |name: &str| {
            let line = symbols.lines().find(|line| line.ends_with(name)).unwrap();
            u64::from_str_radix(line.split_whitespace().next().unwrap(), 16).unwrap()
        };
        let parse = |path| Binary::parse(&File::open(path).unwrap()).unwrap().unwrap();
        let (arm64, native) = (parse(path), parse(native.path().unwrap()));
        let list =
            GoroutineList { pointer: address(" runtime.allgptr"), length: address(" runtime.allglen") };
        assert_eq!(arm64.list, list);
        assert_eq!(arm64.layout, native.layout);
        assert_eq!(arm64.wait_reasons[..27], native.wait_reasons[..27]);
    }
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn other_architectures_and_releases_are_unsupported_with_their_reason() {
    let x86_32 = Build { link: Link::Cross("386"), ..Build::new("parked", OLDEST) }.path().unwrap();
    assert_eq!(Binary::parse(&File::open(x86_32).unwrap()).unwrap_err().reason, Reason::Architecture);

    let mut bytes = fs::read(Build::new("parked", NEWEST).path().unwrap()).unwrap();
    let build_info = bytes.windows(14).rposition(|window| window == b"\xff Go buildinf:").unwrap();
    bytes[build_info + 33..][..6].copy_from_slice(b"go1.99");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    assert_eq!(
        Binary::parse(file.as_file()).unwrap_err().to_string(),
        "unsupported (go_version): built with Go 1.99; kleak reads Go 1.18 to 1.27"
    );
}

#[test]
fn programs_in_other_languages_are_passed_over() {
    let cat = Program::start(&mut Command::new("cat")).unwrap();
    assert_eq!(read(&mut reader(), id(&cat)), None);
    // This one holds the very bytes that mark a Go program.
    assert!(Binary::parse(&File::open("/proc/self/exe").unwrap()).unwrap().is_none());
}
