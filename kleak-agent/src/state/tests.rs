//! The file and its failures. The core's corpus restarts the detector in the middle of real recordings.

use std::{collections::BTreeMap, fs, os::unix::fs::symlink, path::Path, sync::mpsc, time::Duration};

use kleak_core::{
    findings::{Detector, Settings},
    observation::{Destination, Endpoint, Owner},
    state::{self, Header, History, Saved},
};

use super::{
    Sources,
    file::{StateFile, load},
};

const WINDOW: Duration = Duration::from_mins(10);
/// With one open finding.
const SAMPLE: &[u8] = include_bytes!("../../../kleak-core/src/state/version-1/go-body-not-closed.state");

fn header() -> Header {
    Header { boot_id: "a boot".into(), window: WINDOW }
}

/// One of everything. `MessagePack` also reads a structure from a list, which gets around the private fields.
fn sources() -> Sources {
    let process = (7, 9);
    let census = ([(1, 2, true, 5432)], BTreeMap::from([(process, [(3, 4, 5, 6, 7)])]));
    let server = Endpoint { ip: [10, 96, 0, 1].into(), port: 443 };
    let names = BTreeMap::from([((Owner::default(), server), Destination::ApiServer)]);
    let (run, marks) = ((process, (1, 2), 3, 4), ([Some((1, 2, 3, 4, true, 5)), None], 1));
    let goroutines = BTreeMap::from([(process, (run, marks))]);
    rmp_serde::from_slice(&rmp_serde::to_vec(&(census, names, goroutines)).unwrap()).unwrap()
}

fn unpacked(mut bytes: &[u8]) -> anyhow::Result<Saved<Sources>> {
    let (version, found) = state::unpack_header(&mut bytes)?;
    assert_eq!(found, header());
    state::unpack_rest(version, &mut bytes)
}

/// The detector of the run after the one that saved these bytes.
fn resumed(bytes: &[u8], settings: &Settings) -> Detector {
    let Saved { findings, history } = unpacked(bytes).unwrap();
    let History { mut detector, sources: found } = history.unwrap();
    assert_eq!(rmp_serde::to_vec(&found).unwrap(), rmp_serde::to_vec(&sources()).unwrap());
    detector.resume(settings.clone());
    detector.store = findings;
    detector
}

/// The name and content of each file in `folder`.
fn files(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap())).collect()
}

fn save(file: &mut StateFile) -> bool {
    file.save(&History { detector: &resumed(SAMPLE, &Settings::default()), sources: sources() }).unwrap()
}

#[test]
fn a_file_that_is_cut_in_its_history_keeps_its_findings_and_an_earlier_cut_is_named() {
    let outcomes = (0..SAMPLE.len()).step_by(7).map(|length| match unpacked(&SAMPLE[..length]) {
        Ok(saved) => format!("{} {}", saved.findings.open().count(), saved.history.is_some()),
        Err(error) => error.to_string(),
    });
    let mut outcomes: Vec<_> = outcomes.collect();
    outcomes.dedup();
    let cuts = ["it is cut short at its start", "it is cut short within its findings", "1 false"];
    assert_eq!(outcomes[1..], cuts);
}

#[test]
fn a_changed_byte_never_gives_a_changed_state() {
    let findings = |saved: &Saved<Sources>| format!("{:?}", saved.findings);
    let history = |saved: &Saved<Sources>| saved.history.as_ref().map(|it| format!("{:?}", it.detector));
    let (whole, mut random) = (unpacked(SAMPLE).unwrap(), fastrand::Rng::with_seed(1));
    let mut refused = 0;
    for _ in 0..300 {
        let mut bytes = SAMPLE.to_vec();
        bytes[random.usize(..SAMPLE.len())] ^= random.u8(1..);
        // A few bits of a frame mean nothing, and a wrong length can look like a cut.
        let Ok(saved) = unpacked(&bytes).inspect_err(|_| refused += 1) else { continue };
        assert_eq!(findings(&saved), findings(&whole));
        assert!(saved.history.is_none() || history(&saved) == history(&whole));
    }
    assert!(refused > 250, "{refused}");
}

#[test]
fn a_damaged_or_newer_file_is_refused_by_name_and_kept() {
    let mut damaged = SAMPLE.to_vec();
    *damaged.last_mut().unwrap() ^= 1;
    let others: [(&[u8], _); 2] = [(&damaged, "damaged"), (b"kleak state 3\nanything", "version 3")];
    for (bytes, complaint) in others {
        assert!(unpacked(bytes).err().unwrap().to_string().contains(complaint));
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state");
        fs::write(&path, bytes).unwrap();
        assert!(load(&path, &header()).unwrap().is_none());
        let [(name, kept)] = &files(folder.path())[..] else { panic!("there is not one file") };
        assert!(name.starts_with("state.refused-") && kept == bytes, "{name}");
    }
}

#[test]
fn a_file_of_the_users_stays_as_it_is_at_the_path_or_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let (path, beside) = (folder.path().join("values"), folder.path().join("values.new"));
    fs::write(&beside, "mine").unwrap();
    let (mut file, _) = StateFile::open(&path, WINDOW).unwrap();
    assert!(save(&mut file) && file.wait(Duration::from_mins(1)) && file.lost == 0);

    fs::write(&path, "mine").unwrap();
    assert!(save(&mut file) && file.wait(Duration::from_mins(1)) && file.lost == 1);
    assert!(StateFile::open(&path, WINDOW).err().unwrap().to_string().contains("no state file of kleak"));
    let contents: Vec<_> = files(folder.path()).into_iter().map(|(_, bytes)| bytes).collect();
    assert_eq!(contents, [b"mine", b"mine"]);
}

#[test]
fn state_is_void_after_a_reboot_or_a_change_of_window() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, SAMPLE).unwrap();
    let headers = [
        header(),
        Header { boot_id: "another".into(), ..header() },
        Header { window: WINDOW * 2, ..header() },
    ];
    assert_eq!(headers.map(|now| load(file.path(), &now).unwrap().is_some()), [true, false, false]);
}

#[test]
fn what_is_saved_is_resumed_from_also_in_a_new_folder_or_through_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("new/state"), folder.path().join("link"));
    symlink(&path, &link).unwrap();
    for (run, path) in [&link, &path, &link].into_iter().enumerate() {
        let (mut file, saved) = StateFile::open(path, WINDOW).unwrap();
        assert_eq!(saved.map(|it| it.findings.open().count()), (run > 0).then_some(1));
        assert!(save(&mut file) && file.wait(Duration::from_mins(1)) && file.lost == 0);
    }
    assert!(link.is_symlink() && files(&folder.path().join("new")).len() == 1);
}

#[test]
fn what_is_no_regular_file_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RUSR).unwrap();
    for path in [folder.path(), &pipe] {
        assert_eq!(StateFile::open(path, WINDOW).err().unwrap().to_string(), "it is no regular file");
    }
}

#[test]
fn a_disk_that_hangs_holds_up_no_save_and_gets_no_backlog() {
    let ((release, gate), (written, writes)) = (mpsc::channel::<()>(), mpsc::channel());
    let hanging = move |_: &[u8]| {
        gate.recv().unwrap_or_default();
        Ok(written.send(())?)
    };
    let mut file = StateFile::writing_with(header(), hanging).unwrap();
    assert_eq!([(); 3].map(|()| save(&mut file)), [true, false, false]);
    drop(release);
    assert!(file.wait(Duration::from_mins(1)));
    assert_eq!((writes.try_iter().count(), file.lost), (1, 2));
}
