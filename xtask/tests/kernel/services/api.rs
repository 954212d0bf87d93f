//! An API server on loopback that lists two Services once it is told to, and leaves every other request waiting.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc,
};

use anyhow::Result;
use serde_json::json;
use xtask::lab::Lab;

/// The addresses of `shop/db`, on [`super::balancer::PORT`].
pub const DB: [&str; 2] = ["127.96.0.7", "fd00::7"];
/// That of the API server's Service, on the same port.
pub const KUBERNETES: &str = "127.96.0.1";

pub struct Api {
    pub kubeconfig: String,
    go: mpsc::Sender<()>,
}

impl Api {
    pub fn start(lab: &Lab) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let server = format!("http://{}", listener.local_addr()?);
        // Without an authority of its own, kube wants the system's certificates, which a test machine may lack.
        let config = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": server, "certificate-authority": "/dev/null"}}],
        });
        let kubeconfig = lab.folder().join("kubeconfig");
        std::fs::write(&kubeconfig, config.to_string())?;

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
        Ok(Self { kubeconfig: kubeconfig.display().to_string(), go })
    }

    pub fn answer(&self) -> Result<()> {
        Ok(self.go.send(())?)
    }
}
