//! Names the library behind a stack that has none of the program's own code.

use crate::code::{Call, Frame, go, java, node, python};

/// The outermost library on the stack, since it has called the others.
pub fn of(calls: &[Call]) -> Option<&str> {
    calls.iter().rev().find_map(|call| of_frame(&call.frame))
}

/// A recording keeps no runtime beside a stack, so the file tells it.
fn of_frame(frame: &Frame) -> Option<&str> {
    match frame.file.rsplit('.').next() {
        Some("go") => go::dependency(&frame.function),
        Some("java" | "kt" | "scala") => java::library(&frame.function),
        Some("js" | "cjs" | "mjs" | "ts" | "json") => node::package(frame),
        _ => python::package(frame),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outermost_library_is_named_and_no_standard_library() {
        let library = |frames: &[(&str, &str)]| {
            let call = |(function, file): &(&str, &str)| Call {
                frame: Frame { function: (*function).into(), file: (*file).into(), line: 1 },
                is_own: false,
            };
            of(&frames.iter().map(call).collect::<Vec<_>>()).map(str::to_owned)
        };
        let thread = ("java.lang.Thread.run", "java/lang/Thread.java");
        let okhttp = [
            ("okio.Okio$1.write", "okio/Okio.java"),
            ("okhttp3.RealCall.run", "okhttp3/RealCall.kt"),
            thread,
        ];
        assert_eq!(library(&okhttp).unwrap(), "okhttp3");
        assert_eq!(
            library(&[("run", "/venv/lib/python3.12/site-packages/kafka/sender.py")]).unwrap(),
            "kafka"
        );
        let client = ("watch", "/app/node_modules/@kubernetes/client-node/dist/watch.js");
        assert_eq!(
            library(&[("fetch", "/app/node_modules/node-fetch/index.js"), client]).unwrap(),
            "@kubernetes/client-node"
        );
        assert_eq!(library(&[("github.com/lib/pq.(*conn).send", "conn.go")]).unwrap(), "github.com/lib/pq");
        assert_eq!(
            library(&[thread, ("net.(*conn).Write", "net/net.go"), ("run", "/lib/python3/threading.py")]),
            None
        );
    }
}
