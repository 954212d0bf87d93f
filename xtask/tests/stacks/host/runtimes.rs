//! Each leak, on the oldest and the newest release of its runtime, and between them.

use anyhow::Result;
use xtask::{go, python};

use crate::{
    programs,
    scene::{Case, Scene},
    sites::Expected::{self, LastUsed, Opened, Unknown},
};

fn go_leaks_are_named(release: &'static str) -> Result<()> {
    let cases = [
        ("body", LastUsed("body")),
        ("tls-body", LastUsed("body")),
        ("transport", LastUsed("transport")),
        ("rows", LastUsed("rows")),
        ("dial", Opened("dial")),
        // Its last user only pings.
        ("pinged", Opened("pinged")),
    ];
    let cases = cases.map(|(mode, expected)| Ok((mode.into(), programs::go(release, mode)?, expected)));
    let cases: Vec<Case> = cases.into_iter().collect::<Result<_>>()?;
    let mut scene = Scene::new()?;
    scene.start_postgres()?;
    scene.play(&cases)
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn the_leaking_line_comes_first_in_the_oldest_go() -> Result<()> {
    go_leaks_are_named(go::OLDEST)
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn the_leaking_line_comes_first_in_go_1_21() -> Result<()> {
    go_leaks_are_named("1.21")
}

#[test]
fn the_leaking_line_comes_first_in_the_newest_go() -> Result<()> {
    go_leaks_are_named(go::NEWEST)
}

#[test]
fn a_grpc_dial_with_no_call_is_unknown_with_a_reason() -> Result<()> {
    let ([server, client], mut scene) = (programs::grpc()?, Scene::new()?);
    scene.start_peer(&server)?;
    scene.play(&[("grpc".into(), client, Unknown)])
}

fn every_python_names(mode: &str, expected: Expected) -> Result<()> {
    let case = |release| Ok((format!("{mode}-{release}"), programs::python(release, mode)?, expected));
    let cases: Vec<Case> = python::RELEASES.into_iter().map(case).collect::<Result<_>>()?;
    Scene::new()?.play(&cases)
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn the_opener_of_a_silent_socket_is_named_in_every_python() -> Result<()> {
    every_python_names("socket", Opened("socket"))
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn the_leaking_thread_is_named_in_every_python() -> Result<()> {
    every_python_names("threads", LastUsed("threads"))
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn the_leaking_task_is_named_in_every_python() -> Result<()> {
    every_python_names("asyncio", LastUsed("asyncio"))
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn the_caller_is_named_and_not_requests_aiohttp_or_the_kubernetes_client() -> Result<()> {
    let mut cases = Vec::new();
    for release in [python::OLDEST, python::NEWEST] {
        for library in ["requests", "aiohttp", "kubernetes"] {
            let program = programs::python_with(release, library)?;
            cases.push((format!("{library}-{release}"), program, LastUsed(library)));
        }
    }
    Scene::new()?.play(&cases)
}
