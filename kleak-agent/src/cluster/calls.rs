//! Single calls to the API server, in JSON.

use anyhow::{Context, Result};
use futures_util::AsyncReadExt;
use hyper::{Method, Request, StatusCode, header::CONTENT_TYPE};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api::{Api, REQUEST_TIMEOUT, Refusal};

/// No object is larger than etcd's 1.5 MiB. All the reports of a node come to less than this too.
const LARGEST_ANSWER: u64 = 16 << 20;

pub async fn get<T: DeserializeOwned>(api: &Api, path: &str) -> Result<T> {
    let body = call(api, Request::get(path).body(Vec::new())?).await?;
    Ok(serde_json::from_slice(&body)?)
}

pub async fn create(api: &Api, path: &str, object: &Value) -> Result<()> {
    send(api, Method::POST, path, "application/json", object).await
}

/// Sets the fields of `object`, and leaves the others.
pub async fn merge(api: &Api, path: &str, object: &Value) -> Result<()> {
    send(api, Method::PATCH, path, "application/merge-patch+json", object).await
}

/// Sets one top-level field as a whole. A merge would keep the keys that `value` no longer has.
pub async fn set(api: &Api, path: &str, field: &str, value: &Value) -> Result<()> {
    let steps = serde_json::json!([{"op": "add", "path": format!("/{field}"), "value": value}]);
    send(api, Method::PATCH, path, "application/json-patch+json", &steps).await
}

pub async fn delete(api: &Api, path: &str) -> Result<()> {
    call(api, Request::delete(path).body(Vec::new())?).await.map(drop)
}

pub fn is(error: &anyhow::Error, code: StatusCode) -> bool {
    Refusal::code(error) == Some(code)
}

/// Whether we lack a right. A namespace that is being deleted also answers 403, which does not count.
pub fn is_forbidden(error: &anyhow::Error) -> bool {
    is(error, StatusCode::FORBIDDEN) && !is_namespace_gone(error)
}

pub fn is_namespace_gone(error: &anyhow::Error) -> bool {
    let details = error.downcast_ref::<Refusal>().and_then(|refusal| refusal.0.details.as_ref());
    details.is_some_and(|details| {
        details.kind == "namespaces"
            || details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
    })
}

/// Whether the same call may succeed soon: the server is down, busy or has yet to accept our token.
pub fn is_transient(error: &anyhow::Error) -> bool {
    match Refusal::code(error) {
        Some(StatusCode::TOO_MANY_REQUESTS | StatusCode::UNAUTHORIZED | StatusCode::REQUEST_TIMEOUT) => true,
        Some(code) => !code.is_client_error(),
        None => !error.is::<serde_json::Error>() && !error.is::<hyper::http::Error>(),
    }
}

async fn send(api: &Api, method: Method, path: &str, content_type: &str, body: &Value) -> Result<()> {
    let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
    call(api, request.body(body.to_string().into())?).await.map(drop)
}

async fn call(api: &Api, request: Request<Vec<u8>>) -> Result<Vec<u8>> {
    let (answer, mut body) = (api.call(request).await?, Vec::new());
    let read = futures_util::io::copy_buf(answer.take(LARGEST_ANSWER), &mut body);
    tokio::time::timeout(REQUEST_TIMEOUT, read).await.context("no whole answer in time")??;
    Ok(body)
}
