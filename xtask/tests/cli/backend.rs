//! The HTTP server that the test suites call.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Barrier,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use anyhow::Result;
use socket2::SockRef;
use xtask::lab::Network;

pub const ADDRESS: &str = "127.0.0.1:8080";

/// Answers `ok`, and keeps each connection for as long as its client does.
pub struct Backend {
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Shared {
    requests: AtomicUsize,
    together: Barrier,
}

impl Backend {
    /// Requests for `/together` are answered once `together` of them wait, so that each needs a connection of its own.
    pub fn start(network: &Network, together: usize) -> Result<Self> {
        let listener = network.enter(|| Ok(TcpListener::bind(ADDRESS)?))?;
        let shared = Arc::new(Shared { requests: AtomicUsize::new(0), together: Barrier::new(together) });
        let backend = Self { listener: listener.try_clone()?, shared: Arc::clone(&shared) };
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let shared = Arc::clone(&shared);
                thread::spawn(move || shared.serve(&stream));
            }
        });
        Ok(backend)
    }

    pub fn requests(&self) -> usize {
        self.shared.requests.load(Ordering::Relaxed)
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        // This fails the `accept` that its thread waits in.
        let _ = SockRef::from(&self.listener).shutdown(Shutdown::Both);
    }
}

impl Shared {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        for line in BufReader::new(stream).lines() {
            let line = line?;
            if line.starts_with("GET /together ") {
                self.together.wait();
            } else if line.is_empty() {
                self.requests.fetch_add(1, Ordering::Relaxed);
                stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")?;
            }
        }
        Ok(())
    }
}
