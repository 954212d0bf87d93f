//! Processes that end, or become another program, while they are traced.

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use xtask::{
    go, python,
    shell::{PATIENCE, eventually},
};

use crate::{
    programs,
    scene::{Scene, await_traced},
    sites::{Expected, Site, origins},
};

#[test]
fn a_process_that_exits_while_traced_is_let_go_and_the_next_is_named() -> Result<()> {
    let (go, python) = (programs::go(go::NEWEST, "body")?, programs::python(python::DEBIAN, "threads")?);
    let mut scene = Scene::new()?;
    let mut agent = scene.agent(&[])?;
    scene.start("body", &go)?;
    scene.start("threads", &python)?;
    await_traced(&agent, 2)?;
    agent.fresh_metrics()?;
    scene.clients.clear();
    await_traced(&agent, 0)?;

    scene.start("next", &go)?;
    let next = scene.leak_of("next")?;
    Expected::LastUsed("body").check_finding(&next).with_context(|| next.to_string())?;
    for finding in scene.leaks(&["findings", "--all"])? {
        let site = if finding["pod"] == "threads" { "threads" } else { "body" };
        Expected::NothingOutside(site).check_finding(&finding).with_context(|| finding.to_string())?;
    }
    assert!(agent.process.end(Signal::TERM)?.success(), "{}", agent.log()?);
    Ok(())
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_process_that_execs_while_traced_gets_no_wrong_name() -> Result<()> {
    let (go_body, go_dial) = (programs::go(go::NEWEST, "body")?, programs::go(go::OLDEST, "dial")?);
    let threads = programs::python(python::DEBIAN, "threads")?;
    let socket = programs::python(python::OLDEST, "socket")?;
    // Each hands its sockets to a program in which the old addresses mean something else.
    let changes = [
        ("go-to-go", [&go_body, &go_dial], ["body", "dial"]),
        ("python-to-python", [&threads, &socket], ["threads", "socket"]),
        ("python-to-go", [&threads, &go_dial], ["threads", "dial"]),
    ];
    let mut scene = Scene::new()?;
    let mut agent = scene.agent(&[])?;
    changes.iter().try_for_each(|(pod, [first, _], _)| scene.start(pod, first))?;
    await_traced(&agent, 3)?;
    agent.fresh_metrics()?;
    for (pod, [_, second], _) in changes {
        let client = scene.clients.get_mut(pod).context("no such client")?;
        client.tell(&second.join("\t"))?;
        client.ready()?;
    }

    // A wrong name must not appear even for a while, so look at every turn until all have a finding.
    eventually(PATIENCE, || {
        let leaks = scene.leaks(&["findings", "--all"])?;
        for (pod, _, names) in changes {
            let sites = [Site::named(names[0])?, Site::named(names[1])?];
            for finding in leaks.iter().filter(|finding| finding["pod"] == pod) {
                let is_right = |origin| sites.iter().any(|site| site.is(origin));
                assert!(origins(&finding["evidence"]).iter().all(is_right), "{finding}");
            }
        }
        let has_finding = |pod| leaks.iter().any(|finding| finding["pod"] == pod);
        ensure!(changes.iter().all(|(pod, ..)| has_finding(*pod)), "some have no finding: {leaks:?}");
        Ok(())
    })?;
    scene.clients.clear();
    await_traced(&agent, 0)?;
    assert!(agent.process.end(Signal::TERM)?.success(), "{}", agent.log()?);
    Ok(())
}
