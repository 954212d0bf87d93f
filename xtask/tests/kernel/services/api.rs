//! An API server on loopback that lists two Services once it is told to, and leaves every other request waiting.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc,
};

use anyhow::Result;
use serde_json::json;
use xtask::lab::{Lab, kubeconfig};

/// The addresses of `shop/db`, on [`super::balancer::PORT`].
pub const DB: [&str; 2] = ["127.96.0.7", "fd00::7"];
/// The address of the API server's Service, on the same port.
pub const KUBERNETES: &str = "127.96.0.1";

pub struct Api {
    pub kubeconfig: String,
    go: mpsc::Sender<()>,
}

impl Api {
    pub fn start(lab: &Lab) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let kubeconfig = kubeconfig(lab, listener.local_addr()?)?;

        let service = |namespace: &str, name: &str, addresses: &[&str]| {
            let spec = json!({"clusterIPs": addresses, "ports": [{"port": super::balancer::PORT}]});
            json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec})
        };
        let items = [service("default", "kubernetes", &[KUBERNETES]), service("shop", "db", &DB)];
        let list = json!({"metadata": {"resourceVersion": "1"}, "items": items});
        let (go, told) = mpsc::channel();
        std::thread::spawn(move || {
            let mut waiting = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: String = lines.take_while(|line| !line.is_empty()).collect();
                if head.contains("/api/v1/services") && !head.contains("watch=true") && told.recv().is_ok() {
                    let _ = write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{list}");
                } else {
                    waiting.push(stream);
                }
            }
        });
        Ok(Self { kubeconfig, go })
    }

    /// Lets it answer one request for the list of Services.
    pub fn answer(&self) -> Result<()> {
        Ok(self.go.send(())?)
    }
}
