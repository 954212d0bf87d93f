//! Each leak, on the oldest and the newest release of its runtime, and between them.

use anyhow::Result;
use xtask::{go, python};

use crate::{
    programs,
    scene::{Case, Scene},
    sites::Expected::{self, FirstIn, LastUsed, Opened, Started, Unknown},
};

fn go_leaks_are_named(release: &'static str) -> Result<()> {
    let cases = [
        ("body", LastUsed("body")),
        ("tls-body", LastUsed("body")),
        ("transport", LastUsed("transport")),
        ("served-body", LastUsed("body")),
        ("served-rows", LastUsed("rows")),
        ("dial", Opened("dial")),
        // The last user of these sockets only pings, so the opener is named.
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
    let ([server, client], mut scene) = (programs::grpc("dial")?, Scene::new()?);
    scene.start_peer(&server)?;
    scene.play(&[("grpc".into(), client, Unknown("google.golang.org/grpc"))])
}

#[test]
fn leaked_streams_and_other_descriptors_are_named_by_the_line_that_made_them() -> Result<()> {
    let ([server, client], mut scene) = (programs::grpc("watch")?, Scene::new()?);
    scene.start_peer(&server)?;
    let cases = [
        ("grpc".into(), client, Started("stream", ", for calls of Health/Watch")),
        ("http2".into(), programs::go(go::NEWEST, "served-watch")?, Started("watch", "")),
        ("file".into(), programs::go(go::NEWEST, "served-file")?, Opened("file")),
        ("datagrams".into(), programs::python(python::DEBIAN, "datagrams")?, Opened("datagram")),
    ];
    scene.play_with(&["--goroutines"], &cases)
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
    for release in python::WITH_LIBRARIES {
        for library in ["requests", "aiohttp", "kubernetes"] {
            let program = programs::python_with(release, library)?;
            cases.push((format!("{library}-{release}"), program, LastUsed(library)));
        }
    }
    Scene::new()?.play(&cases)
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_handler_is_named_under_uwsgi_and_gunicorn_and_uvloop_gets_its_reason() -> Result<()> {
    Scene::new()?.play(&[
        ("uwsgi".into(), programs::python_under("uwsgi")?, LastUsed("threads")),
        ("gunicorn".into(), programs::python_under("gunicorn")?, LastUsed("threads")),
        ("uvloop".into(), programs::python_on_uvloop()?, Unknown("uvloop")),
    ])
}

/// Each case is a mode of the Java shop, the JVM's flags, and the right answer.
fn java_leaks_are_named(release: &str, cases: &[(&str, &[&str], Expected)]) -> Result<()> {
    let case = |(mode, flags, expected): &(&str, &[&str], Expected)| {
        Ok(((*mode).to_owned(), programs::java(release, flags, mode)?, *expected))
    };
    let cases: Vec<Case> = cases.iter().map(case).collect::<Result<_>>()?;
    let mut scene = Scene::new()?;
    scene.start_postgres()?;
    scene.play(&cases)
}

/// The quick compiler alone, which spares the two cores.
const QUICK: &[&str] = &["-XX:TieredStopAtLevel=1"];
/// The optimising compiler takes the shop's methods after a few calls, and inlines the guilty one into its caller.
const HOT: &[&str] = &[
    "-XX:-TieredCompilation",
    "-XX:CompileThreshold=10",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=compileonly,shop.*::*",
    "-XX:CompileCommand=inline,shop.*::*",
];
const VIRTUAL: &[&str] = &["-XX:TieredStopAtLevel=1", "-Dvirtual=true"];

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_handler_is_named_in_java_17_and_a_worker_of_netty_as_such() -> Result<()> {
    let cases = [
        ("hikari", QUICK, LastUsed("hikari")),
        ("okhttp", QUICK, LastUsed("okhttp")),
        ("httpclient", HOT, LastUsed("httpclient")),
        ("netty", QUICK, Unknown("io.netty")),
    ];
    java_leaks_are_named("17", &cases)
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_handler_is_named_in_java_21() -> Result<()> {
    java_leaks_are_named(
        "21",
        &[
            ("hikari", VIRTUAL, LastUsed("hikari")),
            ("okhttp", HOT, LastUsed("okhttp")),
            ("file", QUICK, Opened("input-stream")),
        ],
    )
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_handler_is_named_in_java_25() -> Result<()> {
    java_leaks_are_named(
        "25",
        &[
            ("okhttp", VIRTUAL, LastUsed("okhttp")),
            ("hikari", HOT, LastUsed("hikari")),
            ("selector", QUICK, Opened("selector")),
        ],
    )
}

/// Each case is a mode of the Node shop, the flags of V8, and the right answer.
fn node_leaks_are_named(release: &str, cases: &[(&str, &[&str], Expected)]) -> Result<()> {
    let case = |(index, (mode, flags, expected)): (usize, &(&str, &[&str], Expected))| {
        Ok((format!("{mode}-{index}"), programs::node(release, flags, mode)?, *expected))
    };
    let cases: Vec<Case> = cases.iter().enumerate().map(case).collect::<Result<_>>()?;
    let mut scene = Scene::new()?;
    scene.start_postgres()?;
    scene.start_peer(&programs::node(release, &[], "serve")?)?;
    scene.play(&cases)
}

/// Keeps V8 in its interpreter, the only tier in which kleak can name the line.
const INTERPRETED: &[&str] = &["--no-sparkplug", "--no-maglev", "--no-opt"];
/// The guilty function is optimised after a few calls.
const OPTIMISED: &[&str] = &["--always-sparkplug", "--interrupt-budget=100", "--no-turbo-inlining"];

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_handler_is_named_in_node_20() -> Result<()> {
    node_leaks_are_named(
        "20",
        &[
            ("http", INTERPRETED, LastUsed("node-http")),
            ("fetch", INTERPRETED, LastUsed("node-fetch")),
            ("pg", INTERPRETED, LastUsed("node-pg")),
            ("file", INTERPRETED, Opened("node-file")),
            ("ws", &[], FirstIn("node-ws")),
            ("http", OPTIMISED, FirstIn("node-http")),
        ],
    )
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_handler_is_named_in_node_22() -> Result<()> {
    node_leaks_are_named(
        "22",
        &[
            ("ws", INTERPRETED, LastUsed("node-ws")),
            ("fetch", &[], FirstIn("node-fetch")),
            ("pg", INTERPRETED, LastUsed("node-pg")),
            ("watch", &[], Unknown("@kubernetes/client-node")),
        ],
    )
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_handler_is_named_in_node_24() -> Result<()> {
    node_leaks_are_named(
        "24",
        &[
            ("http", &[], FirstIn("node-http")),
            ("fetch", INTERPRETED, LastUsed("node-fetch")),
            ("pg", &[], FirstIn("node-pg")),
            ("ws", &[], FirstIn("node-ws")),
            ("file", INTERPRETED, Opened("node-file")),
        ],
    )
}
