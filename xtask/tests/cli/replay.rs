//! `--record` and `kleak replay`.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use serde_json::{Value, json};
use xtask::{
    lab::{Lab, kleak_as_nobody},
    shell::{PATIENCE, eventually, root},
};

use crate::scene::{HEALTHY, LEAKING, Ran, Scene, in_order, run};

/// A Go client that leaves one response body in ten unclosed.
fn recording() -> Result<Vec<u8>> {
    Ok(fs::read(root().join("field/recordings/go-body-not-closed.kleak"))?)
}

/// Replays these bytes as a user with no privileges.
fn replay(bytes: &[u8], flags: &[&str]) -> Result<Ran> {
    let folder = tempfile::tempdir()?;
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755))?;
    fs::write(folder.path().join("run.kleak"), bytes)?;
    let mut command = kleak_as_nobody(Command::new("sh"), &[])?;
    run(command.args(["replay", "run.kleak"]).args(flags).current_dir(&folder))
}

fn replayed(bytes: &[u8], flags: &[&str]) -> Result<Value> {
    Ok(serde_json::from_str(&replay(bytes, &[flags, &["--output", "json"]].concat())?.quiet_success())?)
}

#[test]
fn a_replay_prints_what_the_agent_did_with_its_notes_and_its_muting() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("run.kleak");
    let mut scene = Scene::new(&["--record", &path.to_string_lossy(), "--ignore", "kind=dead_fd"])?;
    // Once the finding has cleared and the pool is known not to grow, the answer stays as it is.
    scene.leaking_pod.stop()?;
    let live = eventually(PATIENCE, || {
        let live = scene.lab.json(&["findings", "--all"])?;
        let is_settled =
            live["notes"][0]["reason"].as_str().is_some_and(|reason| reason.contains("does not grow"));
        ensure!(is_settled && live["findings"][0]["cleared"].is_object(), "{live}");
        Ok(live)
    })?;
    let note = &live["notes"][0];
    assert_eq!(
        (&note["pod"], &note["summary"]),
        (&json!("pool-0"), &json!("200 unused connections to 127.0.0.1:5432"))
    );
    assert_eq!(scene.lab.json(&["explain", HEALTHY])?["notes"], live["notes"]);
    assert_eq!(scene.agent.metrics()?.count("kleak_finding", &[]), 0);
    scene.agent.process.end(Signal::TERM)?;

    assert_eq!(fs::metadata(&path)?.permissions().mode() & 0o777, 0o600);
    let bytes = fs::read(&path)?;
    assert_eq!(replayed(&bytes, &[])?, live);
    in_order(
        &replay(&bytes, &[])?.quiet_success(),
        &[LEAKING, "muted, cleared", "Notes", HEALTHY, "does not grow"],
    )?;
    in_order(&replay(&bytes, &["--explain", LEAKING])?.quiet_success(), &["no longer running", "120 ┤"])
}

#[test]
fn a_replay_can_mute_and_explain_and_counts_ages_from_the_recordings_end() -> Result<()> {
    let bytes = recording()?;
    let finding = &replayed(&bytes, &[])?["findings"][0];
    assert_eq!((&finding["kind"], &finding["muted"]), (&json!("abandoned"), &Value::Null));
    assert_eq!(replayed(&bytes, &["--ignore", "kind=abandoned"])?["findings"][0]["muted"], true);

    let pod = ["namespace", "pod"].map(|key| finding[key].as_str().unwrap_or_default()).join("/");
    let text = replay(&bytes, &["--explain", &pod])?.quiet_success();
    let age = text.split_once("reported ").and_then(|(_, rest)| rest.split_once(" ago")).map(|(age, _)| age);
    assert!(humantime::parse_duration(age.unwrap_or_default())?.as_secs() < 90, "{text}");
    replay(&bytes, &["--explain", "shop/nothing"])?.assert(1, "no pod shop/nothing");
    Ok(())
}

#[test]
fn a_replay_makes_a_page_of_all_its_findings_or_of_one_pod_and_claims_no_kernel() -> Result<()> {
    let bytes = recording()?;
    let finding = &replayed(&bytes, &[])?["findings"][0];
    let pod = finding["pod"].as_str().unwrap_or_default();
    for flags in [&["-o", "html"][..], &["-o", "html", "--explain", pod]] {
        let story = ["<h1>", "1 leak", "kernel not recorded", "LEAK abandoned", "<svg", "Next step"];
        in_order(&replay(&bytes, flags)?.quiet_success(), &story)?;
    }
    let elsewhere = replay(&bytes, &["-o", "html", "-n", "elsewhere"])?.quiet_success();
    assert!(elsewhere.contains("no findings") && !elsewhere.contains(pod), "{elsewhere}");
    Ok(())
}

#[test]
fn a_recording_that_is_cut_short_replays_up_to_the_cut_and_says_so() -> Result<()> {
    let bytes = recording()?;
    for (length, has_finding) in [(bytes.len() - 1, true), (bytes.len() / 20, false)] {
        let ran = replay(&bytes[..length], &[])?;
        ran.assert(0, "cut short");
        assert_eq!(ran.out.lines().any(|line| line.starts_with("leak")), has_finding, "{}", ran.out);
    }
    Ok(())
}

#[test]
fn anything_that_is_not_a_recording_exits_1_and_says_so() -> Result<()> {
    let mut damaged = recording()?;
    damaged[5000] ^= 1;
    // A first line of 18 bytes and a head of 12 come before the settings. The head begins with their length.
    let settings_end = 30 + usize::from(damaged[18]);
    let cases = [
        (&b""[..], "not a kleak recording"),
        (b"{}", "not a kleak recording"),
        (&damaged, "damaged after"),
        (&damaged[..settings_end + 5], "before its first census"),
        (b"kleak recording 7\n", "use a newer kleak"),
    ];
    for (bytes, cause) in cases {
        let ran = replay(bytes, &[])?;
        ran.assert(1, cause);
        assert!(ran.out.is_empty() && ran.err.contains("run.kleak"), "{ran:?}");
    }
    let lab = Lab::new()?;
    for (path, cause) in
        [("/dev/zero", "not a kleak recording"), ("/", "Is a directory"), ("missing", "No such file")]
    {
        run(&mut lab.kleak(&["replay", path])?)?.assert(1, cause);
    }
    Ok(())
}

#[test]
fn check_records_too_and_a_file_that_cannot_be_written_stops_it_before_its_command_starts() -> Result<()> {
    let lab = Lab::new()?;
    let check =
        |file| run(lab.kleak(&["check", "--record", file, "--", "echo", "ran"])?.current_dir(lab.folder()));
    check("run.kleak")?.assert(0, "kleak check:");
    assert_eq!(
        replayed(&fs::read(lab.folder().join("run.kleak"))?, &[])?,
        json!({"findings": [], "notes": []})
    );
    for (file, cause) in [("missing/run.kleak", "No such file"), ("/dev/full", "No space left")] {
        let ran = check(file)?;
        ran.assert(125, cause);
        assert_eq!(ran.out, "");
    }
    run(&mut lab.kleak(&["agent", "--record", "missing/run.kleak"])?)?.assert(1, "cannot record to missing/");
    Ok(())
}
