//! Recordings: what is written is read, a cut is forgiven, and damage is not.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use fastrand::Rng;
use proptest::{prelude::*, test_runner::RngSeed};

use super::{
    Encoder, Reader,
    container::{Packer, Unpacker},
    record,
};
use crate::{
    code::{Call, Frame, Reason, Unsupported},
    findings::{Detector, Settings},
    observation::{
        AcceptQueue, Capture, DescriptorTarget, DescriptorType, Destination, Direction, Endpoint, Event,
        Events, Group, GroupKey, Holding, Observation, Owner, Payload, Process, ProcessId, Socket,
        SocketState, Speaker, Trace, TypeCounts,
        goroutines::{self, Census, Cohort, Pass, Reading, Site},
        stacks::{Births, Closed, Member, Stack, Tally, Tracing},
        threads::{PidsLimit, ProcessThreads, ThreadGroup},
    },
};

/// Written from [`observations`] by the release of that version. It must open in every later one.
const VERSION_5: &[u8] = include_bytes!("version-5.kleak");
const CENSUSES: u32 = 6;

fn settings() -> Settings {
    Settings {
        window: Duration::from_secs(8),
        interval: Duration::from_millis(400),
        stale_after: Duration::from_secs(4),
        watch_timeout: Duration::from_mins(70),
        ignore: vec!["pod=db-*,kind={churn,stalled}".parse().unwrap()],
        node: "worker-1".into(),
        kernel: None,
        one_look: false,
    }
}

fn endpoint(text: &str) -> Endpoint {
    text.parse::<SocketAddr>().unwrap().into()
}

/// Every field has a value of its own, so that two cannot be swapped unnoticed.
fn socket(inode: u32, census: u32) -> Socket {
    let value =
        |field: u32| inode.wrapping_mul(2_654_435_761).rotate_left(field).wrapping_add(census * (inode % 3));
    Socket {
        inode,
        pid: 7,
        fd: value(1),
        state: SocketState::ALL[(inode + census) as usize % 5],
        local: endpoint("[fd00::1:2]:40000"),
        peer: endpoint("10.0.0.1:443"),
        age_ms: value(2).into(),
        age_is_exact: inode.is_multiple_of(2),
        idle_ms: value(3).into(),
        unread: value(4),
        unacknowledged: value(5),
        unanswered_ms: value(6),
        fin_consumed: inode.is_multiple_of(3),
        silent_ms: value(7).into(),
        last_word: [None, Some(Speaker::Us), Some(Speaker::Peer)][(inode + census) as usize % 3],
        sent: Payload { bytes: value(8), segments: value(9) },
        received: Payload { bytes: value(10), segments: value(11) },
        network: value(12),
        weight: 1 + inode % 4,
    }
}

fn tracing() -> Tracing {
    let thread = Some(Arc::from("pool-#"));
    let trace = |(inode, last_user)| Trace {
        inode,
        pid: 7,
        opener: Capture::Stack(90),
        last_user,
        thread: thread.clone(),
        is_recurring: inode == 101,
    };
    let call =
        |is_own| Call { frame: Frame { function: "main.run".into(), file: "a.go".into(), line: 2 }, is_own };
    let members = [Member::Goroutine, Member::Descriptor(DescriptorType::Epoll)];
    let births = |member| Births { member, stack: Capture::Stack(90), count: 6 };
    Tracing {
        has_stacks: true,
        sockets: (100..)
            .zip([Capture::None, Capture::Skipped, Capture::Failed, Capture::Stack(91)])
            .map(trace)
            .collect(),
        stacks: vec![Stack { id: 90, pid: 7, calls: [call(false), call(true)].into() }],
        closed: vec![Closed {
            pid: 7,
            port: 80,
            opener: Capture::Stack(92),
            thread: thread.clone(),
            count: 3,
            sent: 4,
            received: 5,
        }],
        armed: vec![(7, None), (8, Some(Reason::Binary.because("packed")))],
        tallies: vec![
            Tally { pid: 7, of_goroutines: false, births: Ok(members.map(births).into()) },
            Tally {
                pid: 8,
                of_goroutines: true,
                births: Err(Reason::Architecture.because("no breakpoints")),
            },
        ],
    }
}

fn observation(census: u32) -> Observation {
    let owner = Arc::new(Owner {
        namespace: "shop".into(),
        pod: "web-0".into(),
        container: "app".into(),
        unit: "db.service".into(),
        process: "é\\n".into(),
    });
    let (id, at) = (ProcessId { pid: 7, start: 9 }, Duration::from_millis(400) * (census + 100));
    let destinations = [
        Destination::ApiServer,
        Destination::Kubelet,
        Destination::Service("shop/db".into(), 5432),
        Destination::Address(endpoint("[fd00::9]:80")),
        Destination::Other,
        Destination::Unknown,
        Destination::Port(8080),
    ];
    let group = |(index, destination): (u32, Destination)| {
        let is_inbound = matches!(destination, Destination::Port(_));
        let direction = if is_inbound { Direction::Inbound } else { Direction::Outbound };
        Group {
            key: GroupKey { owner: owner.clone(), direction, destination },
            sockets: (census..census + index).map(|number| socket(index * 100 + number, census)).collect(),
            events: vec![(id, Events(std::array::from_fn(|event| event as u64 * u64::from(census))))],
            listener: is_inbound
                .then_some((7, AcceptQueue { length: 3, backlog: 128, full: true, waiting_ms: 40 })),
        }
    };
    let frame = |function: &str, line| Frame { function: function.into(), file: "a.go".into(), line };
    let cohort = |seconds, count| Cohort { age: Duration::from_secs(seconds), count };
    let parked = goroutines::Group {
        site: Site {
            created_by: frame("main.main", 1),
            wait_reason: "select".into(),
            blocked_in: frame("main.run", 2),
        },
        creator_pc: 0,
        count: 30,
        stack: vec![frame("main.run", 2)],
        ages: vec![cohort(1, 10), cohort(9, 15)],
        resumed: 4,
        departed: vec![cohort(5, 2)],
    };
    let results = [
        Ok(Census { total: 31, groups: vec![parked], streams: streams() }),
        Err(Unsupported { reason: Reason::GoVersion, detail: "go1.4".into() }),
    ];
    let readings = results.map(|census| Reading { process: id, owner: owner.clone(), census }).into();
    let types = TypeCounts([0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 4, 5, 6]);
    let process = Process {
        id,
        descriptors: 50,
        descriptor_limit: u64::MAX,
        types,
        threads: 11,
        network: 12,
        ports: [13, 14],
        is_ending: false,
        is_orphan: true,
    };
    let target = DescriptorTarget { name: "/run/é\\n".into(), count: 15, is_surplus: true, peer: Some(7) };
    let holding = |kind| Holding { pid: 7, kind, surplus: 17, unused: census, targets: vec![target.clone()] };
    Observation {
        at,
        wall: at + Duration::from_hours(500_000),
        groups: (0..).zip(destinations).map(group).collect(),
        unfollowed: vec![census, 900],
        processes: [(7, (owner.clone(), process))].into_iter().collect(),
        holdings: DescriptorType::ALL.map(holding).into(),
        threads: threads(),
        tracing: tracing(),
        goroutines: census.is_multiple_of(2).then_some(Pass { at, readings, is_only_look: false }),
    }
}

fn streams() -> goroutines::Streams {
    let connection = |fd, is_served, streams| goroutines::StreamConnection { fd, is_served, streams };
    let connections = vec![connection(Some(5), true, 20), connection(None, false, 3)];
    goroutines::Streams { served: 21, opened: 4, connections }
}

fn threads() -> Vec<ProcessThreads> {
    let groups = vec![ThreadGroup { name: "pool-#".into(), count: 9, idle: 6, is_one_pool: true }];
    vec![ProcessThreads { pid: 7, groups, limit: Some(PidsLimit { current: 12, max: 100 }) }]
}

/// Less what an earlier version has no place for.
fn in_version(version: u8, census: u32) -> Observation {
    let mut observation = observation(census);
    if version == 5 {
        observation.threads.clear();
        observation.tracing.tallies.clear();
        observation.processes.values_mut().for_each(|(_, process)| process.is_orphan = false);
        let readings = observation.goroutines.iter_mut().flat_map(|pass| &mut pass.readings);
        readings.flat_map(|it| &mut it.census).for_each(|it| it.streams = goroutines::Streams::default());
        for group in &mut observation.groups {
            for socket in &mut group.sockets {
                socket.last_word = (socket.idle_ms < socket.silent_ms).then_some(Speaker::Peer);
            }
            for (_, events) in &mut group.events {
                events[Event::BytesAtClose] = events[Event::Closed] * Event::MAX_BYTES_AT_CLOSE;
            }
        }
    }
    observation
}

fn observations() -> impl Iterator<Item = Arc<Observation>> {
    (0..CENSUSES).map(|census| Arc::new(observation(census)))
}

fn written() -> Vec<u8> {
    let (mut encoder, mut bytes) = Encoder::new(&settings(), usize::MAX).unwrap();
    bytes.extend(observations().flat_map(|observation| encoder.census(observation, 0).unwrap()));
    bytes
}

/// Reads to the end, and asserts that all that is read is as it was written.
fn read(bytes: &[u8]) -> Result<Reader<&[u8]>> {
    let (mut reader, restored) = Reader::open(bytes)?;
    assert_eq!(format!("{restored:?}"), format!("{:?}", settings()));
    let version = bytes["kleak recording ".len()] - b'0';
    let mut originals = (0..CENSUSES).map(|census| in_version(version, census));
    while let Some(observation) = reader.next_observation()? {
        assert_eq!(*observation, originals.next().unwrap());
    }
    Ok(reader)
}

fn complaint(bytes: &[u8]) -> String {
    format!("{:#}", read(bytes).err().expect("it was accepted"))
}

#[test]
fn every_field_is_read_as_it_was_written_by_this_release_and_in_each_version() {
    for bytes in [&written(), VERSION_5] {
        let reader = read(bytes).unwrap();
        assert_eq!((reader.censuses, reader.was_cut()), (CENSUSES.into(), false));
    }
}

/// `kleak check` of release 0.1.0 wrote this, of a program that gets an answer on each of three connections and holds them.
#[test]
fn what_the_released_binary_wrote_opens_whole() {
    let (mut reader, settings) = Reader::open(&include_bytes!("release-0.1.0.kleak")[..]).unwrap();
    assert!(settings.node == "worker-1" && settings.ignore.iter().any(|it| it.to_string() == "pod==db-*"));
    let mut answered = 0;
    while let Some(observation) = reader.next_observation().unwrap() {
        let sockets = observation.groups.iter().flat_map(|group| &group.sockets);
        answered = answered
            .max(sockets.filter(|it| it.peer.port == 5432 && it.last_word == Some(Speaker::Peer)).count());
    }
    assert_eq!((answered, reader.censuses, reader.was_cut()), (3, 9, false));
}

#[test]
fn a_recording_that_is_cut_anywhere_is_read_up_to_the_cut() {
    let bytes = written();
    let counts: Vec<_> =
        (0..=bytes.len()).filter_map(|end| Some(read(&bytes[..end]).ok()?.censuses)).collect();
    let settings_end = bytes.len() + 1 - counts.len();
    assert!(settings_end < 170 && counts.is_sorted(), "{settings_end} {counts:?}");
    assert!((0..=CENSUSES).all(|census| counts.contains(&census.into())));
    assert!(read(&bytes[..bytes.len() - 1]).unwrap().was_cut());
    assert!(complaint(&bytes[..settings_end - 1]).contains("cut short"));
}

#[test]
fn other_files_and_newer_recordings_are_refused_by_name() {
    for other in [&b""[..], b"{\"findings\": []}\n", b"kleak recording x\n", &[0; 10_000]] {
        assert!(complaint(other).contains("not a kleak recording"));
    }
    assert!(complaint(b"kleak recording 7\nanything").contains("version 7"));
    assert!(complaint(b"kleak recording 4\nanything").contains("version 4"));
}

/// A recording of [`written`]'s settings and first census, with `change` made to each of those two records.
fn rewritten(change: impl Fn(usize, &mut Vec<u8>)) -> Vec<u8> {
    let original = written();
    let mut records = Unpacker::new(&original[..]).unwrap();
    let (mut packer, mut bytes) = (Packer::new().unwrap(), Packer::first_line().into_bytes());
    for index in 0..2 {
        let mut record = records.next_record().unwrap().unwrap();
        change(index, &mut record);
        bytes.extend(packer.pack(&record).unwrap());
    }
    bytes
}

/// Puts a section at the start of the record of that `index`, where it hides any other of its name.
fn with_section(index: usize, name: &str, value: &impl serde::Serialize) -> Vec<u8> {
    rewritten(|at, bytes| {
        if at == index {
            let rest = std::mem::take(bytes);
            record::append(bytes, name, value).unwrap();
            bytes.extend(rest);
        }
    })
}

#[test]
fn an_unknown_section_is_skipped_and_a_missing_one_is_absent() {
    for index in 0..2 {
        assert_eq!(read(&with_section(index, "of a later release", &[1, 2, 3])).unwrap().censuses, 1);
    }
    let bytes = rewritten(|_, record| {
        if let Some(at) = record.windows(7).position(|name| name == b"tracing") {
            record[at] = b'T';
        }
    });
    let (mut reader, _) = Reader::open(&bytes[..]).unwrap();
    // The tallies have a section of their own.
    let tracing = Tracing { tallies: tracing().tallies, ..Tracing::default() };
    let wanted = Observation { tracing, ..observation(0) };
    assert_eq!(reader.next_observation().unwrap(), Some(&wanted));
}

#[test]
fn a_selector_that_an_earlier_release_accepted_and_that_matches_nothing_is_left_out() {
    let stored = ("0.1.0", "node", [Duration::from_secs(8); 4], vec!["kind==churn,class==leak", "pod==db-*"]);
    let (_, settings) = Reader::open(&with_section(0, "settings", &stored)[..]).unwrap();
    assert_eq!(settings.ignore.iter().map(ToString::to_string).collect::<Vec<_>>(), ["pod==db-*"]);
}

#[test]
fn a_recording_that_claims_too_much_is_refused_by_the_limit_that_it_passes() {
    let selectors = ("", "", [Duration::from_secs(8); 4], vec!["pod=a"; 1_025]);
    // Owner, inbound, destination, sockets, events and listener; and then the 23 columns.
    let sockets = (vec![(0_u8, false, 0_u8, 1_u64 << 40, 0_u8, 0_u8)], [0_u8; 23]);
    let claims = [
        (with_section(0, "settings", &selectors), "1025 selectors, and the limit is 1024"),
        (with_section(1, "owners", &vec![[""; 5]; 65_537]), "65537 owners, and the limit is 65536"),
        (with_section(1, "owners", &30_000_000_u32), "pass the limit of 48 MiB"),
        (with_section(1, "connections", &sockets), "sockets, and the limit is 524288"),
    ];
    for (bytes, limit) in claims {
        assert!(complaint(&bytes).contains(limit), "{}", complaint(&bytes));
    }

    // A few kilobytes that unpack to more than a record may have.
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    io::copy(&mut io::Read::take(io::repeat(0), 64 << 20), &mut encoder).unwrap();
    let body = encoder.finish().unwrap();
    let length = u32::try_from(body.len()).unwrap().to_le_bytes();
    let checksums = [crc32fast::hash(&length), crc32fast::hash(&body)].map(u32::to_le_bytes);
    let bomb = [Packer::first_line().as_bytes(), &length, checksums.as_flattened(), &body].concat();
    assert!(complaint(&bomb).contains("passes the limit of 48 MiB"), "{}", complaint(&bomb));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_changed_byte_is_refused_and_nothing_wrong_is_read_before_it(at: prop::sample::Index, change in 1..=u8::MAX) {
        let mut bytes = VERSION_5.to_vec();
        *at.get_mut(&mut bytes) ^= change;
        prop_assert!(read(&bytes).is_err());
    }

    #[test]
    fn bytes_that_are_lost_or_added_in_the_middle_are_refused(at: prop::sample::Index, lost in 0..40_usize, added: Vec<u8>) {
        let mut bytes = VERSION_5.to_vec();
        // In the last record, a loss is a cut.
        let at = at.index(bytes.len() / 2);
        bytes.splice(at..at + lost, added);
        prop_assert!(bytes == VERSION_5 || read(&bytes).is_err());
    }

    /// Checksums stop accidents. A forged file gets past them, and must still not bring a replay down.
    #[test]
    fn forged_records_are_refused_or_judged_without_a_panic(seed: u64) {
        // The first line below names this release's version. Under it, every census of an older one would be refused.
        let original = written();
        let (mut rng, mut records) = (Rng::with_seed(seed), Unpacker::new(&original[..]).unwrap());
        let (mut packer, mut bytes) = (Packer::new().unwrap(), Packer::first_line().into_bytes());
        while let Some(mut record) = records.next_record().unwrap() {
            let at = rng.usize(..record.len());
            match rng.u8(..8) {
                0 => record[at] = rng.u8(..),
                1 => drop(record.splice(at..at, vec![0xff; rng.usize(..9)])),
                _ => {}
            }
            bytes.extend(packer.pack(&record).unwrap());
        }
        if let Ok((mut reader, settings)) = Reader::open(&bytes[..]) {
            let mut detector = Detector::new(settings);
            while let Ok(Some(observation)) = reader.next_observation() {
                detector.evaluate(observation);
            }
            let said = serde_json::to_value(detector.groups()).unwrap();
            let names = said.as_array().unwrap().iter().flat_map(|group| [&group["process"], &group["pod"], &group["destination"]]);
            prop_assert!(!names.flat_map(|name| name.as_str().unwrap().chars()).any(char::is_control));
        }
    }
}

#[test]
fn a_recording_ends_whole_at_its_bound() {
    let (mut encoder, mut bytes) = Encoder::new(&settings(), written().len() - 1).unwrap();
    let error =
        observations().try_for_each(|it| encoder.census(it, 0).map(|more| bytes.extend(more))).unwrap_err();
    assert!(error.to_string().contains("its bound"));
    let reader = read(&bytes).unwrap();
    assert_eq!((reader.censuses, reader.was_cut()), ((CENSUSES - 1).into(), false));
}
