//! The streams of real HTTP/2 and gRPC connections.

use kleak_core::observation::goroutines::StreamConnection;
use xtask::{
    go::{NEWEST, OLDEST},
    shell::eventually,
};

use super::*;

/// The program serves itself. Its client holds 30 streams open, and has cancelled 12 whose handlers go on.
fn assert_counted(build: Build) {
    let mut program = Program::start(Command::new(build.path().unwrap()).args(["30", "12"])).unwrap();
    let line = program.ready().unwrap();
    let (server, client) = line.split_once(' ').unwrap();
    let connection =
        |fd: &str, is_served| StreamConnection { fd: Some(fd.parse().unwrap()), is_served, streams: 30 };
    let (mut reader, process) = (reader(), id(&program));
    // The cancellations may still be on their way.
    let counted = eventually(Duration::from_secs(20), || {
        let mut streams = read(&mut reader, process).unwrap().unwrap().streams;
        streams.connections.sort_by_key(|it| it.is_served);
        anyhow::ensure!(
            (streams.served, streams.opened) == (30, 30)
                && streams.connections == [connection(client, false), connection(server, true)],
            "{build:?} has the descriptors {line}: {streams:?}"
        );
        Ok(())
    });
    counted.unwrap();
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn the_open_streams_of_http2_over_tls_are_counted_on_both_sides() {
    assert_counted(Build::new("streams/web", OLDEST));
    assert_counted(Build::new("streams/web", NEWEST));
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn the_open_streams_of_grpc_are_counted_on_both_sides() {
    assert_counted(Build::new("streams/grpc", OLDEST));
}
