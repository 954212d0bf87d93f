//! The names that kubectl users type for pods: `web-0`, its start, `po/web-0` or `deploy/web`, each also after a namespace.
//! A process on the host goes by its unit or its own name.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    findings::{Class, Detector},
    observation::Owner,
    report::{Finding, Target},
    text,
};

/// The words by which the plugin recognises an agent's error about an unknown name. Either may be of another release,
/// so they must not change.
pub const UNKNOWN_NAME_MARK: &str = " is known on node ";
/// Kubernetes allows 63 bytes for a namespace and 253 for a pod. The rest is room for a kind.
const LONGEST: usize = 63 + 253 + 40;
const MAX_CANDIDATES: usize = 10;
/// The characters that controllers use for the random ends of their pods' names.
const SUFFIX_ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";

/// Each kind of workload, and kubectl's short name for it.
const KINDS: [(Kind, &str, &str); 8] = [
    (Kind::Rollout, "rollout", "ro"),
    (Kind::Deployment, "deployment", "deploy"),
    (Kind::ReplicaSet, "replicaset", "rs"),
    (Kind::StatefulSet, "statefulset", "sts"),
    (Kind::DaemonSet, "daemonset", "ds"),
    (Kind::CronJob, "cronjob", "cj"),
    (Kind::Job, "job", "job"),
    (Kind::ReplicationController, "replicationcontroller", "rc"),
];

/// An owner that a name stands for, and a finding of its pod if there is one.
type Known<'a> = (&'a Owner, Option<&'a Finding>);
/// The kind and the name of what controls a pod, if that is known.
pub type Controller<'a> = Option<(&'a str, &'a str)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Kind {
    Deployment,
    /// Argo's, which owns its pods as a Deployment does.
    Rollout,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    CronJob,
    Job,
    ReplicationController,
}

/// A typed name, which stands for some pods. The default stands for all pods, and for the host's processes too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    namespace: Option<String>,
    /// Absent for a pod.
    kind: Option<Kind>,
    text: String,
    /// The first word of a name such as `jobs/nightly`, which is a kind unless there is a namespace of that name.
    possible_namespace: Option<String>,
}

/// The kind that kubectl means by a word such as `deploy` or `statefulsets.apps`. `Ok(None)` is a pod.
fn kind(word: &str) -> Result<Option<Kind>, String> {
    let lower = word.split('.').next().unwrap_or_default().to_lowercase();
    let means = |long: &str, short: &str| lower == short || lower.strip_suffix('s').unwrap_or(&lower) == long;
    match KINDS.iter().find(|(_, long, short)| means(long, short)) {
        Some((kind, ..)) => Ok(Some(*kind)),
        None if means("pod", "po") => Ok(None),
        None => Err(format!("{word} is no kind of pod or workload")),
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let typed = text::plain(typed.trim().as_bytes());
        if typed.len() > LONGEST {
            return Err(format!("no pod has a name longer than {LONGEST} bytes"));
        }
        let name = |namespace: Option<&str>, kind, text: &str| Self {
            namespace: namespace.map(Into::into),
            kind,
            text: text.into(),
            possible_namespace: None,
        };
        let parts: Vec<_> = typed.split('/').collect();
        match parts[..] {
            _ if parts.len() > 3 || parts.contains(&"") => {
                Err("name a pod, as in default/web-0, or a workload, as in deploy/web".into())
            }
            [pid] if pid.parse::<u32>().is_ok() => Err(format!("for a process, write --pid {pid}")),
            [first, text] => Ok(match kind(first) {
                Ok(kind) => Self { possible_namespace: Some(first.into()), ..name(None, kind, text) },
                Err(_) => name(Some(first), None, text),
            }),
            [namespace, word, text] => Ok(name(Some(namespace), kind(word)?, text)),
            _ => Ok(Self::bare(&typed)),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        write!(formatter, "{} {namespace}{}", self.kind(), self.text)
    }
}

impl Name {
    /// From two arguments, as in `deploy web`.
    pub fn of_kind(word: &Self, name: Self) -> Result<Self, String> {
        if [word, &name].iter().any(|it| it.namespace.is_some() || it.possible_namespace.is_some()) {
            return Err("name one pod or workload".into());
        }
        Ok(Self { kind: kind(&word.text)?, ..name })
    }

    /// As kubectl has it, such as `deployment` or `pod`.
    pub fn kind(&self) -> &'static str {
        KINDS.iter().find(|(kind, ..)| Some(*kind) == self.kind).map_or("pod", |(_, long, _)| long)
    }

    pub fn is_workload(&self) -> bool {
        self.kind.is_some()
    }

    /// Whether it can only be a systemd unit.
    pub fn is_unit(&self) -> bool {
        *self == Self::bare(&self.text) && [".service", ".scope"].iter().any(|end| self.text.ends_with(end))
    }

    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// Without its namespace and its kind. Empty if it stands for everything.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// In `namespace`, unless it names its own.
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: self.namespace.or(Some(namespace.into())), possible_namespace: None, ..self }
    }

    /// Settles whether its first word is a namespace, by whether there is one of that name.
    pub fn settle(&self, exists: impl FnOnce(&str) -> bool) -> Self {
        match self.possible_namespace.as_ref().filter(|word| exists(word)) {
            Some(word) => Self { kind: None, ..self.clone() }.within(word),
            _ => self.clone(),
        }
    }

    /// Whether what `owner` holds is in its namespace.
    pub fn spans(&self, owner: &Owner) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == owner.namespace)
    }

    /// Keeps the items of the pods that it stands for. `describe` gives an item's owner, and its controller.
    pub fn keep<T>(&self, items: &mut Vec<T>, describe: impl Fn(&T) -> (&Owner, Controller)) {
        let name = self.settle(|word| items.iter().any(|item| describe(item).0.namespace == word));
        items.retain(|item| {
            let (owner, controller) = describe(item);
            name.spans(owner)
                && (name.text.is_empty() || name.matches(&owner.pod, controller) || name.is_on_host(owner))
        });
        // An exact match wins: if there is a pod `cart`, that name does not also stand for `cart-2`.
        let is_whole =
            |item: &T| name.kind.is_none() && !name.text.is_empty() && describe(item).0.pod == name.text;
        if items.iter().any(is_whole) {
            items.retain(is_whole);
        }
    }

    /// Whether it names a host process: by its unit, with or without `.service` as for systemctl, or by its own name.
    fn is_on_host(&self, owner: &Owner) -> bool {
        let is_bare = self.kind.is_none() && self.possible_namespace.is_none();
        is_bare && owner.pod.is_empty() && (self.is_unit_of(owner) || self.text == owner.process)
    }

    fn is_unit_of(&self, owner: &Owner) -> bool {
        matches!(owner.unit.strip_prefix(&self.text), Some("" | ".service"))
    }

    /// The settled name, and the owners that it stands for. Those with open findings come first, the worst first, then
    /// the live ones, and then those that only a cleared finding remembers. It is an error if there is none.
    fn owners<'a>(
        &self,
        detector: &'a Detector,
        findings: &'a [Finding],
    ) -> Result<(Self, Vec<Known<'a>>), String> {
        let (open, cleared): (Vec<_>, Vec<_>) = findings
            .iter()
            .map(|it| (&it.owner, Some(it)))
            .partition(|(_, it)| it.is_some_and(|it| it.cleared.is_none()));
        let live: BTreeSet<&Owner> = detector.processes.iter().map(|(owner, _)| &**owner).collect();
        let live =
            live.into_iter().map(|owner| (owner, findings.iter().find(|it| is_same_pod(&it.owner, owner))));
        // After a rollout, whoever asks about a workload wants the pods that leaked, and not a fresh one.
        let (leaked, cleared): (Vec<_>, Vec<_>) = cleared
            .into_iter()
            .partition(|(_, it)| self.is_workload() && it.is_some_and(|it| it.class == Class::Leak));
        let mut owners: Vec<_> = open.into_iter().chain(leaked).chain(live).chain(cleared).collect();
        let name = self.settle(|word| owners.iter().any(|(owner, _)| owner.namespace == word));
        name.keep(&mut owners, |(owner, finding)| (owner, finding.and_then(Finding::controller)));
        if owners.is_empty() {
            let node = &detector.settings.node;
            let on_host =
                if name == Self::bare(&name.text) { ", nor a unit or a process of that name" } else { "" };
            return Err(format!(
                "no {name}{UNKNOWN_NAME_MARK}{node}{on_host}; {}",
                hint(&name.text, &detector.pods())
            ));
        }
        Ok((name, owners))
    }

    fn bare(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Refuses a name that stands for nothing here, since an empty list of findings would pass for good news.
    pub(super) fn require_known(&self, detector: &Detector) -> Result<(), String> {
        if self.text.is_empty() { Ok(()) } else { self.owners(detector, &detector.all()).map(drop) }
    }

    /// Whether it stands for this pod. If the `controller` does not settle that, the form of the pod's name does.
    fn matches(&self, pod: &str, controller: Controller) -> bool {
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let Some(wanted) = self.kind else {
            // `web-1` is a pod of its own, and is not short for `web-10`.
            let has_ordinal = self.text.rsplit_once('-').is_some_and(|(_, end)| is_number(end));
            return pod.strip_prefix(&self.text).is_some_and(|rest| !(has_ordinal && is_number(rest)));
        };
        if let Some((its_kind, its_name)) = controller {
            match (kind(its_kind).ok().flatten(), wanted) {
                (Some(known), _) if known == wanted => return its_name == self.text,
                // One of these kinds owns the other, so the pod may belong to both.
                (Some(Kind::Deployment | Kind::Rollout), Kind::ReplicaSet)
                | (Some(Kind::CronJob), Kind::Job)
                | (Some(Kind::Job), Kind::CronJob) => {}
                _ => return false,
            }
        }
        let Some(rest) = pod.strip_prefix(&self.text).and_then(|rest| rest.strip_prefix('-')) else {
            return false;
        };
        let is_random = |text: &str| !text.is_empty() && text.chars().all(|it| SUFFIX_ALPHABET.contains(it));
        let is_suffix = |text: &str| text.len() == 5 && is_random(text);
        match (wanted, rest.split_once('-')) {
            (Kind::StatefulSet, _) => is_number(rest),
            (Kind::Deployment | Kind::Rollout, halves) => {
                halves.is_some_and(|(hash, end)| is_random(hash) && is_suffix(end))
            }
            (Kind::CronJob, halves) => halves.is_some_and(|(time, end)| is_number(time) && is_suffix(end)),
            _ => is_suffix(rest),
        }
    }

    /// The one pod that it stands for. Of a workload that is the one with the worst open finding, or else a live one.
    /// On the host it stands for a unit, or else for one of the processes of that name.
    pub(super) fn resolve(&self, detector: &Detector) -> Result<Target, String> {
        let (node, findings) = (&detector.settings.node, detector.all());
        let (name, owners) = self.owners(detector, &findings)?;
        let (on_host, pods): (Vec<_>, Vec<_>) =
            owners.into_iter().partition(|(owner, _)| owner.pod.is_empty());

        // Any replica may stand for its workload, but not for a workload of that name in another namespace.
        let candidates = pods.iter().map(|(owner, _)| match name.kind {
            Some(_) => Self { namespace: Some(owner.namespace.clone()), ..name.clone() }.to_string(),
            None => format!("{}/{}", owner.namespace, owner.pod),
        });
        let candidates: BTreeSet<_> = candidates.collect();
        match pods.first() {
            None => match on_host.iter().find(|(owner, _)| name.is_unit_of(owner)) {
                Some((owner, _)) => Ok(Target::Unit(owner.unit.clone())),
                None => host_process(&on_host, detector)
                    .ok_or_else(|| format!("{} has no process left", name.text)),
            },
            Some((owner, _)) if candidates.len() == 1 => {
                Ok(Target::Pod { namespace: owner.namespace.clone(), pod: owner.pod.clone() })
            }
            Some(_) => Err(ambiguity(&format!("{name} on node {node}"), &candidates)),
        }
    }
}

/// What to say of a name that fits several pods or workloads.
pub fn ambiguity(name: &str, candidates: &BTreeSet<String>) -> String {
    let mut listed: Vec<_> = candidates.iter().take(MAX_CANDIDATES).cloned().collect();
    if candidates.len() > MAX_CANDIDATES {
        listed.push(format!("and {} more", candidates.len() - MAX_CANDIDATES));
    }
    let (count, listed) = (candidates.len(), listed.join("\n  "));
    format!(
        "{name} could be any of {count}; name one, or a workload as in NAMESPACE/deploy/NAME:\n  {listed}"
    )
}

/// The process with the worst open finding, or else the one with the most descriptors, or else the last that had a finding.
fn host_process(owners: &[Known], detector: &Detector) -> Option<Target> {
    let blamed = |is_open: bool| {
        let findings = owners.iter().filter_map(|(owner, finding)| finding.filter(|it| it.owner == **owner));
        findings.filter(|it| it.cleared.is_none() == is_open).find_map(|it| it.pids.first().copied())
    };
    let fullest =
        || Some(detector.busiest(1, |it| owners.iter().any(|(owner, _)| *owner == it)).pop()?.process.id.pid);
    blamed(true).or_else(fullest).or_else(|| blamed(false)).map(Target::Pid)
}

fn is_same_pod(a: &Owner, b: &Owner) -> bool {
    (&a.namespace, &a.pod) == (&b.namespace, &b.pod)
}

/// What to say when `pod` is none of the `known` ones.
pub(super) fn hint(pod: &str, known: &[(String, String)]) -> String {
    const MAX_SUGGESTIONS: usize = 5;
    // The pods of one workload differ only after the last dash.
    let stem = pod.rsplit_once('-').map_or(pod, |(stem, _)| stem);
    let near = known.iter().filter(|(_, name)| name.contains(stem) || pod.contains(name));
    let near: Vec<_> =
        near.take(MAX_SUGGESTIONS).map(|(namespace, name)| format!("{namespace}/{name}")).collect();
    if near.is_empty() {
        "an agent knows only its own node's pods, and deleted ones that had a finding".to_owned()
    } else {
        format!("did you mean {}?", near.join(" or "))
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use super::*;
    use crate::{
        findings::tests::corpus,
        observation::{Observation, Process},
        query::{Answer, Request},
        simulation::scene::{HELD, Scene, settings},
    };

    fn with_pods(mut detector: Detector, pods: &[&str]) -> Detector {
        for (namespace, pod) in pods.iter().filter_map(|name| name.split_once('/')) {
            let owner = Owner { namespace: namespace.into(), pod: pod.into(), ..Owner::default() };
            detector.processes.push((Arc::new(owner), Process::default()));
        }
        detector
    }

    fn node() -> Detector {
        let pods = [
            "shop/web-7d9f6c5b8d-bbbbb",
            "shop/web-7d9f6c5b8d-x2k4p",
            "shop/web-api-7d9f6c5b8d-zzzzz",
            "shop/db-10",
            "shop/cart",
            "shop/cart-2",
            "shop/backup-29001122-q7x2z",
            "bank/cart",
            "kube-system/proxy-n8j6w",
            "jobs/nightly",
        ];
        with_pods(Detector::new(settings(Duration::from_mins(10))), &pods)
    }

    fn resolve(name: &Name, detector: &Detector) -> String {
        match name.resolve(detector) {
            Ok(Target::Pod { namespace, pod }) => format!("{namespace}/{pod}"),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_pod_may_be_named_as_for_kubectl_or_by_the_start_of_its_name() {
        let cases = [
            (" shop/cart\n", "shop/cart"),
            ("shop/pod/cart", "shop/cart"),
            ("po/db-10", "shop/db-10"),
            ("web-a", "shop/web-api-7d9f6c5b8d-zzzzz"),
            ("deploy/web", "shop/web-7d9f6c5b8d-bbbbb"),
            ("shop/Deployments.v1.apps/web-api", "shop/web-api-7d9f6c5b8d-zzzzz"),
            ("rs/web-api-7d9f6c5b8d", "shop/web-api-7d9f6c5b8d-zzzzz"),
            ("rollout/web", "shop/web-7d9f6c5b8d-bbbbb"),
            ("sts/db", "shop/db-10"),
            ("ds/proxy", "kube-system/proxy-n8j6w"),
            ("cj/backup", "shop/backup-29001122-q7x2z"),
            ("job/backup-29001122", "shop/backup-29001122-q7x2z"),
            ("jobs/nightly", "jobs/nightly"),
        ];
        for (typed, pod) in cases {
            assert_eq!(resolve(&typed.parse().unwrap(), &node()), pod, "{typed}");
        }
        let name = |typed: &str| typed.parse::<Name>().unwrap();
        assert_eq!(resolve(&name("cart").within("bank"), &node()), "bank/cart");
        assert_eq!(
            resolve(&name("jobs/backup-29001122").within("shop"), &node()),
            "shop/backup-29001122-q7x2z"
        );
        assert_eq!(resolve(&Name::of_kind(&name("sts"), name("db")).unwrap(), &node()), "shop/db-10");
    }

    #[test]
    fn a_name_for_several_pods_or_for_none_is_refused_with_the_candidates() {
        let cases = [
            ("web-7", ":\n  shop/web-7d9f6c5b8d-bbbbb\n  shop/web-7d9f6c5b8d-x2k4p"),
            ("cart", ":\n  bank/cart\n  shop/cart"),
            ("db-1", "did you mean shop/db-10?"),
            (
                "bank/deploy/web",
                "did you mean shop/web-7d9f6c5b8d-bbbbb or shop/web-7d9f6c5b8d-x2k4p or shop/web-api-7d9f6c5b8d-zzzzz?",
            ),
            ("shop/svc/web", "svc is no kind of pod or workload"),
            ("shop/", "as in deploy/web"),
        ];
        for (typed, end) in cases {
            let error = typed.parse::<Name>().and_then(|name| name.resolve(&node())).unwrap_err();
            assert!(error.ends_with(end), "{typed}: {error}");
        }
    }

    /// How many findings `kleak findings NAME` lists.
    fn listed(typed: &str, detector: &Detector) -> Result<usize, String> {
        let answer = Request::Findings { all: false, name: typed.parse()? }.answer(detector)?;
        let Answer::Listed(listed) = answer else { panic!("not a list") };
        Ok(listed.findings.len())
    }

    #[test]
    fn the_findings_of_an_unknown_name_are_an_error_and_those_of_a_healthy_pod_are_none() {
        let detector =
            with_pods(Scene::new().roomy().steady(0.0..4.0, 60.0, HELD).run(4.0).detector, &["shop/db-0"]);
        assert_eq!(["web-0", "db-0", "sts/db"].map(|name| listed(name, &detector)), [Ok(1), Ok(0), Ok(0)]);
        for name in ["web-9", "bank/web-0", "deploy/nope", "sync.service"] {
            assert!(listed(name, &detector).unwrap_err().contains("is known on node"), "{name}");
        }
    }

    #[test]
    fn a_host_process_goes_by_its_unit_or_its_name() {
        let unit =
            Arc::new(Owner { unit: "sync.service".into(), process: "python3".into(), ..Owner::default() });
        let mut detector = None;
        corpus::read(corpus::case("dogstatsd-client-per-request"), |settings, _, observation| {
            let mut processes = observation.processes.clone();
            for (owner, _) in processes.values_mut() {
                *owner = unit.clone();
            }
            let on_host = Observation { at: observation.at, processes, ..Observation::default() };
            detector.get_or_insert_with(|| Detector::new(settings.clone())).evaluate(&on_host);
        });
        let detector = detector.unwrap();
        let findings = detector.findings();
        assert!(!findings.is_empty());
        for name in ["sync.service", "sync", "python3"] {
            assert_eq!(listed(name, &detector), Ok(findings.len()), "{name}");
            let meant = if name == "python3" {
                Target::Pid(findings[0].pids[0])
            } else {
                Target::Unit(unit.unit.clone())
            };
            assert_eq!(name.parse::<Name>().unwrap().resolve(&detector), Ok(meant));
        }
        for name in ["sync.timer", "pod/sync", "shop/sync.service"] {
            assert!(listed(name, &detector).is_err(), "{name}");
        }
    }

    #[test]
    fn a_workload_stands_for_its_pod_with_a_finding_and_goes_by_what_the_finding_knows() {
        let mut detector = Scene::new().roomy().steady(0.0..4.0, 60.0, HELD).run(4.0).detector;
        // Only its finding is left to put the leaking pod before the other.
        detector.processes.clear();
        let detector = with_pods(detector, &["shop/web-1"]);
        assert_eq!(resolve(&"sts/web".parse().unwrap(), &detector), "shop/web-0");

        let mut finding = detector.findings().remove(0);
        (finding.workload_kind, finding.workload) = ("DaemonSet".into(), "edge".into());
        let matches = |typed: &str| typed.parse::<Name>().unwrap().matches("web-0", finding.controller());
        assert_eq!(["ds/edge", "ds/web", "sts/web"].map(matches), [true, false, false]);
    }

    #[test]
    fn after_a_rollout_a_workload_is_explained_by_the_pods_that_leaked() {
        let mut scene = Scene::new().roomy().steady(0.0..4.0, 60.0, HELD);
        scene.connections.iter_mut().for_each(|connection| connection.stay = 4.0 - connection.born);
        scene.processes[0].span.end = 4.0;
        let mut detector = with_pods(scene.run(4.4).detector, &["shop/web-2"]);
        let mut other = detector.store.cleared[0].clone();
        other.about.owner = crate::simulation::scene::owner("web-1", "app");
        detector.store.cleared.push_back(other);
        let Ok(Answer::Explained(explained)) =
            Request::ExplainNamed("sts/web".parse().unwrap()).answer(&detector)
        else {
            panic!("no explanation")
        };
        let known = explained.explanation;
        assert_eq!(
            [&known.findings[0].finding, &known.replicas[0]].map(|it| &it.owner.pod),
            ["web-0", "web-1"]
        );
    }
}
