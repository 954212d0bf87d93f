//! A scripted server on loopback.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::json;

use crate::cluster::Settings;

pub struct Request {
    pub line: String,
    pub content_type: String,
    pub body: String,
}

pub struct Server {
    pub address: SocketAddr,
    request_lines: Arc<Mutex<Vec<String>>>,
    pub kubeconfig: tempfile::NamedTempFile,
}

impl Server {
    /// `script` gives the status and body for a request line. `None` leaves the request unanswered.
    pub fn start(script: fn(&str) -> Option<(u16, String)>) -> Self {
        Self::answering(move |request| script(&request.line))
    }

    pub fn answering(script: impl Fn(&Request) -> Option<(u16, String)> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let request_lines = Arc::new(Mutex::new(Vec::new()));
        let log = request_lines.clone();
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let request = read_request(&stream);
                let answer = script(&request);
                log.lock().unwrap().push(request.line);
                match answer {
                    Some((status, body)) => {
                        drop(write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}"));
                    }
                    None => unanswered.push(stream),
                }
            }
        });
        let kubeconfig = tempfile::NamedTempFile::new().unwrap();
        let config = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("http://{address}"), "insecure-skip-tls-verify": true}}],
        });
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { address, request_lines, kubeconfig }
    }

    pub fn settings(&self) -> Settings {
        let kubeconfig = Some(self.kubeconfig.path().into());
        Settings {
            kubeconfig,
            apiservers: Vec::new(),
            service_names: true,
            pods: true,
            events: true,
            reports: true,
            node: "worker-1".into(),
            release: "kleak_kleak".into(),
        }
    }

    /// How many request lines have had this part.
    pub fn calls(&self, part: &str) -> usize {
        self.request_lines.lock().unwrap().iter().filter(|line| line.contains(part)).count()
    }
}

fn read_request(stream: &TcpStream) -> Request {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).unwrap();
    let content_type =
        head.iter().find_map(|line| line.strip_prefix("content-type: ")).unwrap_or_default().into();
    Request { line: head.into_iter().next().unwrap_or_default(), content_type, body }
}

pub async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), wait).await.unwrap();
}
