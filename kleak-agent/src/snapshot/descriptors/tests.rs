//! The sorter, on canned entries.

use std::time::Duration;

use bytemuck::Zeroable;
use kleak_common::descriptor::{DescriptorEntry, NameEntry};
use kleak_core::observation::{
    DescriptorType::{self, Deleted, File, Pipe, Udp, Unix},
    Holding, ProcessId,
};

use super::{Sorter, names};

const IN_USE_FOR_MS: u64 = 1000;

/// The kernel's keys are odd.
fn key(number: u32) -> u32 {
    number * 2 + 1
}

fn entry(kind: DescriptorType, target: u32) -> DescriptorEntry {
    DescriptorEntry { of_type: kind as u16, target: key(target), ..DescriptorEntry::zeroed() }
}

fn file(kind: DescriptorType, target: u32, folder: u32) -> DescriptorEntry {
    DescriptorEntry { folder: key(folder), ..entry(kind, target) }
}

fn end(id: u32, other_end: u32, flags: u16) -> DescriptorEntry {
    DescriptorEntry {
        id: key(id),
        other_end: key(other_end),
        flags: DescriptorEntry::PAIRED | flags,
        ..entry(Pipe, id)
    }
}

fn name(key: u32, form: u32, path: &[u8]) -> NameEntry {
    let mut entry = NameEntry { key, form, number: path.len().try_into().unwrap(), ..NameEntry::zeroed() };
    entry.bytes[..path.len()].copy_from_slice(path);
    entry
}

fn visit(
    sorter: &mut Sorter,
    pid: u32,
    names: &[NameEntry],
    entries: impl IntoIterator<Item = DescriptorEntry>,
) {
    let (id, mut count) = (ProcessId { pid, start: 0 }, 0);
    sorter.begin_process(id);
    for name in names {
        sorter.add_name(name);
    }
    for entry in entries {
        sorter.add(pid, &DescriptorEntry { fd: count, ..entry });
        count += 1;
    }
    assert_eq!(sorter.end_process(id, count).0.iter().sum::<u32>(), count);
}

fn sorter() -> Sorter {
    Sorter::new(Duration::from_millis(IN_USE_FOR_MS))
}

fn sorted(names: &[NameEntry], entries: impl IntoIterator<Item = DescriptorEntry>) -> Holding {
    let mut sorter = sorter();
    visit(&mut sorter, 1, names, entries);
    sorter.end_census().pop().unwrap()
}

fn targets(holding: &Holding) -> Vec<(&str, u32, bool)> {
    holding.targets.iter().map(|it| (&*it.name, it.count, it.is_surplus)).collect()
}

#[test]
fn a_repeated_file_is_surplus_and_distinct_ones_go_by_their_folder() {
    let names =
        [name(key(1), NameEntry::PATH, b"/data/a.conf"), name(key(2), NameEntry::FOLDER, b"/data/7.log")];
    let holding = sorted(&names, (0..40).flat_map(|number| [file(File, 1, 2), file(File, 100 + number, 2)]));
    assert_eq!((holding.surplus, holding.unused), (37, 37));
    assert_eq!(targets(&holding), [("/data/a.conf", 40, true), ("/data/", 40, false)]);
}

#[test]
fn a_leak_is_seen_after_more_distinct_files_than_the_table_holds() {
    let entries = (0..100_000).map(|number| file(File, 100 + number, 2)).chain([file(File, 1, 3); 50]);
    let holding = sorted(&[name(key(1), NameEntry::PATH, b"/etc/hosts")], entries);
    assert_eq!((holding.surplus, targets(&holding)[0]), (47, ("/etc/hosts", 50, true)));
}

#[test]
fn deleted_files_are_all_surplus_and_scattered_ones_go_by_the_folder_above() {
    let (mut sorter, id) = (sorter(), ProcessId { pid: 1, start: 0 });
    sorter.begin_process(id);
    // Neither a path that was too long to read nor the live files that follow lend them their folder.
    for number in 0..60 {
        let (kind, path) = match number {
            0..29 => (Deleted, format!("/tmp/up/{number}/body (deleted)")),
            29 => (Deleted, String::new()),
            _ => (File, format!("/data/{number}/segment")),
        };
        sorter.add_name(&name(NameEntry::SAMPLE, NameEntry::FOLDER, path.as_bytes()));
        sorter.add(1, &file(kind, number, 100 + number));
    }
    sorter.end_process(id, 60);
    let holding = sorter.end_census().into_iter().find(|it| it.kind == Deleted).unwrap();
    assert_eq!((holding.surplus, targets(&holding)), (30, vec![("/tmp/up/", 30, true)]));
}

#[test]
fn a_pipe_is_surplus_unless_another_process_has_its_other_end() {
    let live = (0..20).map(|number| end(number, 1000 + number, 0));
    let own = (100..105).flat_map(|number| [end(number, 1000 + number, 0), end(1000 + number, number, 0)]);
    let ended = (200..207).map(|number| end(number, 1000 + number, DescriptorEntry::ENDED));
    let holding = sorted(&[], live.chain(own).chain(ended));
    assert_eq!(
        (holding.surplus, targets(&holding)),
        (17, vec![(names::OWN_PAIR, 10, true), (names::ENDED, 7, true)])
    );
}

#[test]
fn a_unix_client_is_surplus_and_names_its_server_which_is_not() {
    let (mut sorter, names) = (sorter(), [name(key(1), NameEntry::PATH, b"/run/db.sock\0")]);
    visit(
        &mut sorter,
        1,
        &names,
        (0..20).map(|number| DescriptorEntry { other_end: key(100 + number), ..entry(Unix, 1) }),
    );
    let accepted = |number: u32| DescriptorEntry {
        id: key(100 + number),
        flags: DescriptorEntry::SERVES,
        ..entry(Unix, 1)
    };
    visit(&mut sorter, 2, &names, (0..20).map(accepted));
    let [client, server] = &sorter.end_census()[..] else { panic!("each process has one holding") };
    assert_eq!(
        (client.surplus, client.targets[0].peer, targets(client)),
        (17, Some(2), vec![("/run/db.sock", 20, true)])
    );
    assert_eq!((server.surplus, targets(server)), (0, vec![("/run/db.sock", 20, false)]));
}

/// The unused ones at each census of 100 ms, of `count` sockets that have sent so many packets by then.
fn unused(count: u32, packets: impl Fn(u32) -> u32) -> Vec<u32> {
    let mut sorter = sorter();
    let census = |number: u32| {
        sorter.begin_census(u64::from(number) * 100);
        let socket = |id| DescriptorEntry {
            id,
            progress: packets(number),
            flags: DescriptorEntry::SHOWS_USE,
            ..entry(Udp, 1)
        };
        visit(&mut sorter, 1, &[], (0..count).map(socket));
        sorter.end_census()[0].unused
    };
    (0..100).map(census).collect()
}

#[test]
fn a_socket_is_in_use_for_as_long_as_it_keeps_its_pace() {
    let stops = unused(23, |census| census.min(30));
    assert_eq!([stops[0], stops[1], stops[39], stops[40]], [20, 0, 0, 20]);
    assert!(unused(23, |census| census / 25)[25..].iter().all(|unused| *unused == 0));
    assert!(unused(10_000, |census| census)[1..].iter().all(|unused| *unused < 16));
}

#[test]
fn names_are_plain_text() {
    let text = |form, path: &[u8]| names::decode(&name(1, form, path));
    assert_eq!(text(NameEntry::PATH, b"/a\n\x1b[2J\xff"), "/a\\n\\u{1b}[2J\u{fffd}");
    assert_eq!(text(NameEntry::PATH, b"\0bus\0\0"), "@bus");
    assert_eq!(text(NameEntry::PATH, b"net:[4026531840]"), "net:[...]");
    assert_eq!(text(NameEntry::FOLDER, b""), "a path of over 1024 bytes");
}
