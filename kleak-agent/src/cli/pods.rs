//! The arguments that choose pods, as kubectl has them.

use anyhow::{Result, anyhow};
use kleak_core::{query::Name, text};

use super::options::Usage;

#[derive(clap::Args)]
pub struct Namespace {
    /// Only the pods of this namespace
    #[arg(long, short, value_parser = namespace)]
    namespace: Option<String>,
    /// Every namespace, which is the default; as for kubectl, it wins over --namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
}

impl Namespace {
    /// The pods of the namespace that these arguments name: none, a name, or a kind and a name.
    pub fn choose(&self, words: &[Name]) -> Result<Name> {
        let name = match words {
            [kind, name] => Name::of_kind(kind, name.clone()).map_err(|cause| anyhow!(Usage(cause)))?,
            _ => words.first().cloned().unwrap_or_default(),
        };
        Ok(match self.chosen() {
            Some(namespace) => name.within(namespace),
            None => name,
        })
    }

    pub fn chosen(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|_| !self.all_namespaces)
    }
}

fn namespace(typed: &str) -> Result<String, &'static str> {
    Some(text::plain(typed.trim().as_bytes())).filter(|it| !it.is_empty()).ok_or("it is empty")
}
