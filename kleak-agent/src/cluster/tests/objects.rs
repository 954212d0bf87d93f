//! A server that keeps objects, and answers as Kubernetes does.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use serde_json::{Value, json};

use super::server::{Request, Server};

pub const NODE: &str = "/api/v1/nodes/worker-1";

#[derive(Default)]
pub struct State {
    /// By path.
    pub objects: BTreeMap<String, Value>,
    /// A request whose line has this part gets this status, or for 0 no answer.
    pub fault: Option<(&'static str, u16)>,
}

pub struct Objects {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

impl Objects {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let objects =
            Self { server: Server::answering(move |request| shared.lock().unwrap().answer(request)), state };
        objects
            .state()
            .objects
            .insert(NODE.into(), json!({"metadata": {"name": "worker-1", "uid": "node-uid"}}));
        objects
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Makes `shop/NAME` a pod of the Deployment `front`.
    pub fn set_pod(&self, name: &str, annotation: Option<&str>) {
        let pod = json!({
            "metadata": {
                "name": name, "uid": format!("uid-{name}"), "labels": {"pod-template-hash": "7d9c5b6f4d"},
                "annotations": annotation.map_or(json!({}), |text| json!({"kleak.dev/ignore": text})),
                "ownerReferences": [{"kind": "ReplicaSet", "name": "front-7d9c5b6f4d", "controller": true}],
            },
            "spec": {"containers": [{"name": "proxy", "image": "envoy:1"}, {"name": "app", "image": "front:2"}]},
        });
        self.state().objects.insert(format!("/api/v1/namespaces/shop/pods/{name}"), pod);
    }

    /// Such as `events`.
    pub fn all(&self, resource: &str) -> Vec<Value> {
        self.state().all(resource).cloned().collect()
    }

    #[track_caller]
    pub fn only(&self, resource: &str) -> Value {
        let mut all = self.all(resource);
        assert_eq!(all.len(), 1, "{all:#?}");
        all.remove(0)
    }

    /// How many request lines have had this part.
    pub fn calls(&self, part: &str) -> usize {
        self.server.calls(part)
    }
}

impl State {
    fn all(&self, resource: &str) -> impl Iterator<Item = &Value> {
        let part = format!("/{resource}/");
        self.objects.iter().filter(move |(path, _)| path.contains(&part)).map(|(_, object)| object)
    }

    fn answer(&mut self, Request { line, content_type, body }: &Request) -> Option<(u16, String)> {
        let failure = |code: u16| {
            Some((code, json!({"kind": "Status", "status": "Failure", "code": code}).to_string()))
        };
        if let Some((_, code)) = self.fault.filter(|(part, _)| line.contains(part)) {
            return Some(code).filter(|code| *code != 0).and_then(failure);
        }
        let [method, target, _] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        if let Some(selector) = query.strip_prefix("labelSelector=") {
            let (label, value) = selector.split('&').next()?.split_once("%3D")?;
            let items: Vec<_> =
                self.all("leakreports").filter(|it| it["metadata"]["labels"][label] == value).collect();
            return Some((200, json!({"items": items}).to_string()));
        }
        let body: Value = serde_json::from_str(body).unwrap_or_default();
        if method == "POST" {
            let path = format!("{path}/{}", body["metadata"]["name"].as_str()?);
            if self.objects.contains_key(&path) {
                return failure(409);
            }
            return Some((201, self.objects.entry(path).or_insert(body).to_string()));
        }
        let Some(object) = self.objects.get_mut(path) else { return failure(404) };
        match (method, content_type.as_str()) {
            ("GET", _) => {}
            ("DELETE", _) => return Some((200, self.objects.remove(path)?.to_string())),
            ("PATCH", "application/merge-patch+json") => {
                object.as_object_mut()?.extend(body.as_object()?.clone());
            }
            ("PATCH", "application/json-patch+json") => {
                object[&body[0]["path"].as_str()?[1..]] = body[0]["value"].clone();
            }
            _ => return failure(415),
        }
        Some((200, object.to_string()))
    }
}
