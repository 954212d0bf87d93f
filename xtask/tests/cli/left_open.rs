//! What `kleak check` makes of the connections that a process still has when it ends. The counts are exact.

use std::{fs, net::SocketAddr, process::Command, thread::sleep, time::Duration};

use anyhow::Result;
use serde_json::{Value, json};
use xtask::{
    build,
    lab::{Lab, Network, kleak_as_nobody},
    workload::{Action, Puppet},
};

use crate::scene::run;

/// An unused connection counts as stranded if a new one follows it by over 100 ms. This is well over that, and spans
/// several censuses.
const LATER: Duration = Duration::from_secs(1);
const DATABASE: &str = "127.0.0.1:5432";
const CHECK: [&str; 5] = ["check", "--output", "json", "--report", "report.json"];

/// A puppet called `suite` under `kleak check`, and a peer outside that listens on [`DATABASE`].
struct Checked {
    suite: Puppet,
    peer: Puppet,
    to: SocketAddr,
    lab: Lab,
}

impl Checked {
    fn new(flags: &[&str]) -> Result<Self> {
        Self::under(|lab| {
            let mut command = lab.kleak(&CHECK)?;
            command.args(flags);
            Ok(command)
        })
    }

    /// `check` gives the `kleak check` command, up to its `--`.
    fn under(check: impl FnOnce(&Lab) -> Result<Command>) -> Result<Self> {
        let (lab, network) = (Lab::new()?, Network::new()?);
        let mut peer = lab.outside(&network)?.puppet("peer")?;
        let mut command = check(&lab)?;
        command
            .arg("--")
            .arg(build::xtask()?)
            .args(["workload", "suite", "puppet"])
            .current_dir(lab.folder());
        command.stderr(fs::File::create(lab.folder().join("verdict"))?);
        let suite = network.enter(|| Puppet::start(&mut command))?;
        Ok(Self { suite, to: peer.listen(DATABASE)?, peer, lab })
    }

    fn connect(&mut self, set: &str, count: usize) -> Result<()> {
        self.suite.connect(&mut self.peer, self.to, set, count)
    }

    /// Opens `count` connections, and one more when those have long been unused.
    fn strand(&mut self, count: usize) -> Result<()> {
        self.connect("old", count)?;
        sleep(LATER);
        self.connect("new", 1)
    }

    fn end(self) -> Result<Ended> {
        Ok(Ended { status: self.suite.exit()?.code(), lab: self.lab })
    }
}

struct Ended {
    status: Option<i32>,
    lab: Lab,
}

impl Ended {
    fn left_open(&self, report: &str) -> Result<Vec<Value>> {
        let mut report: Value = serde_json::from_slice(&fs::read(self.lab.folder().join(report))?)?;
        Ok(serde_json::from_value(report["left_open"].take())?)
    }

    /// `entries` has the destination, `sockets` and `is_leak` of each entry in `left_open`, by destination.
    #[track_caller]
    fn assert(&self, status: i32, entries: &[(&str, u64, bool)]) -> Result<()> {
        let mut found = self.left_open("report.json")?;
        found.sort_by_key(|entry| entry["destination"].to_string());
        let found: Value =
            found.iter().map(|it| json!([it["destination"], it["sockets"], it["is_leak"]])).collect();
        let verdict = fs::read_to_string(self.lab.folder().join("verdict"))?;
        assert_eq!((self.status, found), (Some(status), json!(entries)), "{verdict}");
        Ok(())
    }
}

#[test]
fn five_hundred_sockets_leaked_in_six_seconds_fail_the_run() -> Result<()> {
    let mut checked = Checked::new(&[])?;
    for _ in 0..100 {
        checked.connect("all", 5)?;
        sleep(Duration::from_millis(60));
    }
    let pid = fs::read_to_string(format!("/proc/{0}/task/{0}/children", checked.suite.pid()))?;
    let ended = checked.end()?;
    ended.assert(3, &[(DATABASE, 500, true)])?;
    let entry = &ended.left_open("report.json")?[0];
    let group = json!({
        "namespace": "", "pod": "", "container": "", "process": "suite", "direction": "outbound",
        "pids": [pid.trim().parse::<u32>()?],
    });
    assert!(group.as_object().unwrap().iter().all(|(key, value)| entry[key] == *value), "{entry}");
    Ok(())
}

#[test]
fn twenty_connections_left_unused_fail_with_the_newest_among_them_and_nineteen_do_not() -> Result<()> {
    for (unused, status) in [(18, 0), (19, 3)] {
        let mut checked = Checked::new(&[])?;
        checked.strand(unused)?;
        checked.end()?.assert(status, &[(DATABASE, unused as u64 + 1, status == 3)])?;
    }
    Ok(())
}

#[test]
fn a_few_unused_connections_do_not_make_a_later_pool_a_leak() -> Result<()> {
    let mut checked = Checked::new(&[])?;
    checked.connect("old", 3)?;
    sleep(LATER);
    checked.connect("pool", 18)?;
    sleep(LATER);
    checked.end()?.assert(0, &[(DATABASE, 21, false)])
}

#[test]
fn a_pool_that_is_used_again_after_it_grew_passes() -> Result<()> {
    let mut checked = Checked::new(&[])?;
    checked.strand(30)?;
    checked.suite.each("old", &[Action::Write(300)])?;
    // Only a census sees use, so one has to pass before the end.
    sleep(LATER);
    checked.end()?.assert(0, &[(DATABASE, 31, false)])
}

#[test]
fn stranded_connections_count_by_place_and_max_open_by_process() -> Result<()> {
    for (flags, status) in [(&[][..], 0), (&["--max-open", "32"], 0), (&["--max-open", "31"], 3)] {
        let mut checked = Checked::new(flags)?;
        checked.strand(15)?;
        checked.to = checked.peer.listen("127.0.0.2:6379")?;
        checked.strand(15)?;
        checked.end()?.assert(status, &[(DATABASE, 16, false), ("127.0.0.2:6379", 16, false)])?;
    }
    Ok(())
}

#[test]
fn connections_that_the_peer_has_closed_or_reset_are_still_left_open() -> Result<()> {
    let mut checked = Checked::new(&["--max-open", "4"])?;
    checked.connect("closed", 3)?;
    checked.connect("reset", 2)?;
    checked.peer.each("reset", &[Action::LingerZero])?;
    for set in ["closed", "reset"] {
        checked.peer.close(set)?;
        checked.suite.each(set, &[Action::AwaitInput])?;
    }
    checked.end()?.assert(3, &[(DATABASE, 5, false)])
}

#[test]
fn ten_connections_that_have_ended_or_lie_unread_fail_across_servers_and_nine_do_not() -> Result<()> {
    for (unread, status) in [(4, 0), (5, 3)] {
        let mut checked = Checked::new(&[])?;
        checked.connect("ended", 5)?;
        checked.peer.close("ended")?;
        checked.to = checked.peer.listen("127.0.0.2:6379")?;
        checked.connect("unread", unread)?;
        checked.peer.each("unread", &[Action::Write(2000)])?;
        sleep(LATER);
        let is_leak = status == 3;
        checked
            .end()?
            .assert(status, &[(DATABASE, 5, is_leak), ("127.0.0.2:6379", unread as u64, is_leak)])?;
    }
    Ok(())
}

#[test]
fn in_a_container_whose_cgroup_is_read_only_it_judges_the_command_and_kills_nothing() -> Result<()> {
    let mut pod = None;
    let mut checked = Checked::under(|lab| {
        // As in a container: a cgroup of its own, mounted read-only, and a process there that is no part of the suite.
        let script = r#"echo 0 >"$0/cgroup.procs" && exec unshare --cgroup --mount sh -ec '
            mount -t tmpfs none /sys/fs/cgroup
            mount -t cgroup2 none /sys/fs/cgroup
            mount -o remount,bind,ro /sys/fs/cgroup
            sleep 60 >/dev/null &
            "$@" || status=$?
            kill $!
            exit $status' sh "$@""#;
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .arg(pod.insert(lab.pod("ci/runner")?).cgroup())
            .arg(lab.binary())
            .args(CHECK);
        Ok(command)
    })?;
    checked.strand(25)?;
    checked.end()?.assert(3, &[(DATABASE, 26, true)])
}

#[test]
fn a_user_with_two_capabilities_can_check_in_a_cgroup_that_is_delegated_to_them() -> Result<()> {
    let lab = Lab::new()?;
    let pod = lab.pod("ci/runner")?;
    for file in ["", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"] {
        std::os::unix::fs::chown(pod.cgroup().join(file), Some(65534), None)?;
    }
    let mut command = kleak_as_nobody(pod.command("sh")?, &["+bpf", "+perfmon"])?;
    let ran = run(command.args(["check", "--", "cat", "/proc/self/cgroup"]))?;
    ran.assert(0, "kleak check: passed");
    assert!(ran.out.contains("/kleak-check-"), "{ran:#?}");
    Ok(())
}

#[test]
fn an_inbound_connection_is_left_open_only_if_its_client_had_long_closed() -> Result<()> {
    let mut checked = Checked::new(&["--max-open", "0"])?;
    let to = checked.suite.listen("127.0.0.1:8080")?;
    checked.peer.connect(&mut checked.suite, to, "live", 5)?;
    checked.peer.connect(&mut checked.suite, to, "closed", 3)?;
    checked.peer.close("closed")?;
    sleep(Duration::from_secs(3));
    checked.end()?.assert(3, &[(":8080", 3, false)])
}

#[test]
fn ignoring_one_destination_leaves_the_rules_in_force_for_another() -> Result<()> {
    let ignore = format!("destination={DATABASE}");
    for (max_open, others, status) in [("2", 1, 0), ("1", 1, 3), ("100", 20, 3)] {
        let mut checked = Checked::new(&["--ignore", &ignore, "--max-open", max_open])?;
        checked.strand(30)?;
        checked.to = checked.peer.listen("127.0.0.2:6379")?;
        checked.strand(others)?;
        assert_eq!(checked.end()?.status, Some(status), "--max-open {max_open}");
    }
    Ok(())
}

#[test]
fn a_check_inside_a_check_ends_and_both_report() -> Result<()> {
    let mut checked = Checked::under(|lab| {
        let mut command = lab.kleak(&CHECK)?;
        // Without the lab's scope, the inner one makes its cgroup inside the outer one's.
        command.args(["--", "env", "--unset=KLEAK_CGROUP"]).arg(lab.binary());
        command.args(["check", "--output", "json", "--report", "inner.json"]);
        Ok(command)
    })?;
    checked.strand(25)?;
    let ended = checked.end()?;
    ended.assert(3, &[(DATABASE, 26, true)])?;
    // Each check begins to trace the suite at a census of its own, so their origins may differ and are not compared.
    let verdicts = |report| {
        let keys = ["pids", "destination", "sockets", "stranded", "is_leak", "kind"];
        anyhow::Ok(
            ended.left_open(report)?.iter().map(|it| keys.map(|key| it[key].clone())).collect::<Vec<_>>(),
        )
    };
    assert_eq!(verdicts("inner.json")?, verdicts("report.json")?);
    Ok(())
}
