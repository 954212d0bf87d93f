//! A server of Services on loopback. Its pages, compression and refusals have the shape of kube-apiserver 1.34's.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::cluster::api::Api;

/// The server compresses no smaller answer.
const LEAST_COMPRESSED: usize = 128 << 10;

/// What stands for a body without an end.
const FLOOD_MIB: usize = 300;

#[derive(Default)]
pub struct State {
    pub services: Vec<Value>,
    /// As before Kubernetes 1.31.
    pub lacks_selector: bool,
    /// The API allows that of any server.
    pub ignores_limit: bool,
    /// The answers to the next requests. Later ones are `Answer::Usual`.
    pub script: VecDeque<Answer>,
    pub requests: Vec<Request>,
}

pub enum Answer {
    /// A list, or a watch that ends without an event.
    Usual,
    /// By Priority and Fairness, for so many seconds.
    Throttled(u32),
    /// A failure with this code.
    Status(u16),
    /// A watch with these events.
    Events(Vec<Value>),
    /// This status and beginning, and then one letter for ever.
    Flood(u16, &'static str),
}

#[derive(Default)]
pub struct Request {
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub accepts_gzip: bool,
    /// The bytes of the answer's body that the client's socket took.
    pub sent: usize,
}

pub struct Server {
    pub api: Api,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub async fn start(state: State) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let kubeconfig = tempfile::NamedTempFile::new().unwrap();
        // Without an authority of its own, kube wants the system's certificates, which a test machine may lack.
        let config = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": server, "certificate-authority": "/dev/null"}}],
        });
        std::fs::write(&kubeconfig, config.to_string()).unwrap();

        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut request = Request::read(&stream);
                let mut state = shared.lock().unwrap();
                // A client hangs up on a flood.
                let _ = state.answer(&mut request, &stream);
                state.requests.push(request);
            }
        });
        Self { api: Api::discover(Some(kubeconfig.path())).await.unwrap().1.unwrap(), state }
    }

    /// Waits for the end of the answer that is under way. A client hangs up in a task that must be left to run.
    pub async fn state(&self) -> MutexGuard<'_, State> {
        loop {
            if let Ok(state) = self.state.try_lock() {
                return state;
            }
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    }
}

/// The address of the Service with this number.
pub fn address(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(10, 96, 0, 0).to_bits() + number)
}

/// `shop/sNUMBER`, on port 80.
pub fn service(number: u32) -> Value {
    json!({
        "metadata": {
            "name": format!("s{number}"), "namespace": "shop", "resourceVersion": "11",
            "annotations": {"note": "x".repeat(200)},
        },
        "spec": {
            "ports": [{"protocol": "TCP", "port": 80, "targetPort": 8080}],
            "clusterIP": address(number), "clusterIPs": [address(number)], "type": "ClusterIP",
        },
        "status": {"loadBalancer": {}},
    })
}

pub fn failure(code: u16) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "message": "no", "code": code})
}

impl Request {
    fn read(stream: &TcpStream) -> Self {
        let lines = BufReader::new(stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let target = head[0].split(' ').nth(1).unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let decode = |value: &str| value.replace("%21", "!").replace("%3D", "=");
        let query = query.split('&').filter_map(|pair| pair.split_once('='));
        Self {
            path: path.into(),
            query: query.map(|(name, value)| (name.into(), decode(value))).collect(),
            accepts_gzip: head
                .iter()
                .any(|line| line.starts_with("accept-encoding:") && line.contains("gzip")),
            sent: 0,
        }
    }

    /// Empty if it is absent.
    pub fn get(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }
}

impl State {
    fn answer(&mut self, request: &mut Request, mut stream: &TcpStream) -> io::Result<()> {
        let mut headers = String::from("connection: close\r\n");
        let answer = self.script.pop_front().unwrap_or(Answer::Usual);
        let (code, body) = match &answer {
            Answer::Usual if self.lacks_selector && request.get("fieldSelector").contains("spec.") => {
                (400, failure(400).to_string())
            }
            Answer::Usual if request.get("watch") == "true" => (200, String::new()),
            Answer::Usual => (200, self.page(request).to_string()),
            Answer::Throttled(seconds) => {
                headers = format!("{headers}content-type: text/plain\r\nretry-after: {seconds}\r\n");
                (429, "Too many requests, please try again later.\n".into())
            }
            Answer::Status(code) => (*code, failure(*code).to_string()),
            Answer::Events(events) => (200, events.iter().map(|event| event.to_string() + "\n").collect()),
            Answer::Flood(code, beginning) => (*code, (*beginning).into()),
        };
        let mut body = body.into_bytes();
        if request.accepts_gzip && body.len() >= LEAST_COMPRESSED {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&body)?;
            body = encoder.finish()?;
            headers += "content-encoding: gzip\r\n";
        }
        write!(stream, "HTTP/1.1 {code} X\r\n{headers}\r\n")?;
        let letters = vec![b'x'; 1 << 20];
        let flood = if matches!(answer, Answer::Flood(..)) { FLOOD_MIB } else { 0 };
        for part in std::iter::once(&body).chain(std::iter::repeat_n(&letters, flood)) {
            stream.write_all(part)?;
            request.sent += part.len();
        }
        Ok(())
    }

    fn page(&self, request: &Request) -> Value {
        let is_paged = !self.ignores_limit && request.get("resourceVersion") != "0";
        let limit = request.get("limit").parse().ok().filter(|_| is_paged).unwrap_or(self.services.len());
        let start = request.get("continue").parse().unwrap_or(0);
        let mut metadata = json!({"resourceVersion": "10"});
        if start + limit < self.services.len() {
            metadata["continue"] = (start + limit).to_string().into();
        }
        let items: Vec<_> = self.services.iter().skip(start).take(limit).collect();
        json!({"kind": "ServiceList", "apiVersion": "v1", "metadata": metadata, "items": items})
    }
}
