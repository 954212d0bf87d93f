//! What one run knows of the cluster. Each thing is fetched when it is first needed.

use std::cell::OnceCell;

use anyhow::{Result, anyhow, bail};
use kleak_core::query::Name;

use crate::{
    agents::{self, Agent},
    args::Args,
    kubectl::{Kubectl, is_forbidden},
    outcome::misuse,
};

pub const NAME_A_POD: &str = "name a pod, as in NAMESPACE/POD, or a workload, as in deploy/NAME";

pub struct Cluster<'a> {
    pub args: &'a Args,
    pub kubectl: Kubectl,
    agents: OnceCell<Result<Vec<Agent>>>,
}

impl<'a> Cluster<'a> {
    pub fn new(args: &'a Args) -> Self {
        Self { args, kubectl: Kubectl(args.connection()), agents: OnceCell::new() }
    }

    /// Every agent, or the one on `node`. Without any it is an error that says why.
    pub fn agents(&self, node: Option<&str>) -> Result<Vec<&Agent>> {
        if self.args.reports {
            bail!("--reports asks no agent");
        }
        let all = self
            .agents
            .get_or_init(|| agents::find(&self.kubectl))
            .as_ref()
            .map_err(|it| anyhow!("{it:#}"))?;
        let chosen: Vec<_> = all.iter().filter(|it| node.is_none_or(|node| it.node == node)).collect();
        match node {
            _ if !chosen.is_empty() => Ok(chosen),
            Some(node) => bail!("no kleak agent runs on node {node}"),
            None => bail!("no kleak agent runs in this cluster"),
        }
    }

    /// Every agent, or the one of `--node`.
    pub fn chosen_agents(&self) -> Result<Vec<&Agent>> {
        self.agents(self.args.node.as_deref())
    }

    /// Whether an error of [`Self::agents`] means that the user may not ask agents, or chose `--reports`.
    pub fn is_limited_to_reports(&self, obstacle: &anyhow::Error) -> bool {
        self.args.reports || is_forbidden(obstacle)
    }

    /// As [`Self::agents`], for a question that no report can answer.
    pub fn required_agents(&self, node: Option<&str>) -> Result<Vec<&Agent>> {
        self.agents(node).map_err(|it| {
            if self.is_limited_to_reports(&it) { it.context("only an agent can answer this") } else { it }
        })
    }

    pub fn only_agent(&self, node: Option<&str>) -> Result<&Agent> {
        match self.required_agents(node)?[..] {
            [agent] => Ok(agent),
            _ => Err(misuse("name a pod, or choose a node with --node")),
        }
    }

    /// Runs `kleak` on the node of `--node`, or on the only one.
    pub fn on_one_node(&self, arguments: &[&str]) -> Result<()> {
        self.only_agent(self.args.node.as_deref())?.show(arguments)
    }

    /// The namespace that kubectl would take, or `None` for all.
    pub fn default_namespace(&self) -> Option<String> {
        let of_context = || {
            let found = self.kubectl.read(&["config", "view", "--minify", "--output=jsonpath={..namespace}"]);
            found.ok().filter(|it| !it.is_empty()).unwrap_or("default".into())
        };
        (!self.args.all_namespaces).then(|| self.args.namespace().map_or_else(of_context, Into::into))
    }

    /// The name on the command line, in its namespace.
    pub fn name(&self) -> Result<Option<Name>> {
        let parse = |typed: &str| {
            let typed = typed.trim().to_lowercase();
            let is_allowed = |it: char| it.is_ascii_alphanumeric() || "./_-".contains(it);
            let name = typed.chars().all(is_allowed).then(|| typed.parse::<Name>());
            name.unwrap_or(Err(NAME_A_POD.into())).map_err(misuse)
        };
        let name = match &self.args.words[..] {
            [] => return Ok(None),
            // Only a unit's name may have capitals.
            [typed] => match typed.parse().ok().filter(Name::is_unit) {
                Some(unit) => return Ok(Some(unit)),
                None => parse(typed)?,
            },
            [kind, typed] => Name::of_kind(&parse(kind)?, parse(typed)?).map_err(misuse)?,
            [_, _, third, ..] => return Err(misuse(format!("unexpected argument {third}"))),
        };
        // In `jobs/x` or `deploy/x`, the first word is a kind, unless a namespace has that name.
        let is_namespace = |word: &str| {
            let exists = |arguments: &[&str]| self.kubectl.read(arguments).is_ok();
            let has_flag = self.args.namespace().is_some() || self.args.all_namespaces;
            (!has_flag && word != "pod" && !word.contains('.'))
                && (exists(&["get", "namespace", "--", word])
                    || exists(&["get", "pod", "-n", word, "--", name.text()]))
        };
        let name = name.settle(is_namespace);
        Ok(Some(match name.namespace().map(Into::into).or_else(|| self.default_namespace()) {
            Some(namespace) => name.within(&namespace),
            None => name,
        }))
    }
}
