//! Serves `/metrics`, `/healthz` and `/readyz`, with bounds on what a client can hold.

use std::{collections::VecDeque, convert::Infallible, sync::Arc, time::Duration};

use http_body_util::Full;
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Body, Buf, Bytes},
    header,
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{net::TcpListener, task::JoinHandle, time::timeout};

use super::Metrics;

/// The oldest connection gives way to one more, so idle clients cannot lock out a probe or a scrape.
const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 * 1024;
/// The kernel doubles this, and charges it to the agent's memory limit for each client that does not read.
const SEND_BUFFER_BYTES: usize = 64 * 1024;
const HEADER_WAIT: Duration = Duration::from_secs(5);
/// Prometheus gives a scrape 10 s by default. A connection carries one request.
const CONNECTION_LIFE: Duration = Duration::from_secs(15);

pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>) -> Infallible {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors or memory: some will come back.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // This cannot fail on an open socket.
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(&stream, SEND_BUFFER_BYTES);
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        let metrics = metrics.clone();
        connections.push_back(tokio::spawn(async move {
            let service =
                service_fn(|request| std::future::ready(Ok::<_, Infallible>(respond(&request, &metrics))));
            let connection = http1::Builder::new()
                .keep_alive(false)
                .half_close(true)
                .max_buf_size(MAX_REQUEST_BYTES)
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_WAIT)
                .serve_connection(TokioIo::new(stream), service);
            // A client's mistakes are its own, and logging them would let it flood the log.
            let _ = timeout(CONNECTION_LIFE, connection).await;
        }));
        // Lets the new connection be read before a flood of others can push it out.
        tokio::task::yield_now().await;
    }
}

fn respond<B>(
    request: &Request<B>,
    metrics: &Metrics,
) -> Response<impl Body<Data: Send, Error = Infallible> + use<B>> {
    let words = |words: &str| [format!("{words}\n").into(), Bytes::new()];
    let verdict = |problem: Option<String>| match problem {
        None => (StatusCode::OK, words("ok")),
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, words(&problem)),
    };
    let (status, [shared, own]) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => match metrics.text() {
            Ok(text) => (StatusCode::OK, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, words(&error.to_string())),
        },
        (&Method::GET | &Method::HEAD, "/healthz") => verdict(metrics.unhealthy()),
        (&Method::GET | &Method::HEAD, "/readyz") => verdict(metrics.unready()),
        (&Method::GET | &Method::HEAD, _) => {
            (StatusCode::NOT_FOUND, words("try /metrics, /healthz or /readyz"))
        }
        _ => (StatusCode::METHOD_NOT_ALLOWED, words("only GET and HEAD are served")),
    };
    let mut response = Response::new(Full::new(shared.chain(own)));
    *response.status_mut() = status;
    let text = header::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, text);
    response
}
