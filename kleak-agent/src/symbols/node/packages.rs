//! Tells which of a Node program's dependencies has brought a package in.
//!
//! A library that defers its work leaves only its helper on the stack: a watch of `@kubernetes/client-node` 0.12 dials
//! from `request`. The program's author never chose that helper, so the `package.json` files are asked who did.

use std::{collections::BTreeMap, io::Read, path::Path};

use kleak_core::{
    code::{Frame, node::package},
    text::plain,
};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use crate::symbols::root::Root;

/// What one search may read. A large program has some 2,000 manifests of 3 KiB each.
const BUDGET_BYTES: u64 = 16 << 20;
/// What each name in a manifest takes of that budget, since it costs memory and an attempt to open a file.
const NAME_COST: u64 = 1 << 10;
const MAX_MANIFEST_BYTES: u64 = 256 << 10;
/// The limit of npm.
const MAX_NAME_BYTES: usize = 214;
/// The most packages that are looked up for one process. Any further package is reported under its own name.
const MAX_SEARCHES: usize = 16;

#[derive(Debug)]
pub struct Packages {
    root: Root,
    /// By the program's folder and the package that was asked about.
    found: FxHashMap<String, Option<Frame>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    dependencies: BTreeMap<String, String>,
    optional_dependencies: BTreeMap<String, String>,
    dev_dependencies: BTreeMap<String, String>,
}

impl Packages {
    pub fn new(root: Root) -> Self {
        Self { root, found: FxHashMap::default() }
    }

    /// A frame that stands for the one dependency of the program which needs the package of `frame`.
    /// `None` if the program lists that package itself, or if several of its dependencies need it.
    pub fn importer(&mut self, frame: &Frame) -> Option<Frame> {
        let (program, _) = frame.file.split_once("/node_modules/")?;
        let helper = package(frame)?;
        let key = format!("{program}/{helper}");
        if !self.found.contains_key(&key) && self.found.len() < MAX_SEARCHES {
            let importer = self.search(program, helper).map(|name| Frame {
                function: "dependencies".into(),
                file: format!("{program}/node_modules/{}/package.json", plain(name.as_bytes())).into(),
                line: 0,
            });
            self.found.insert(key.clone(), importer);
        }
        self.found.get(&key)?.clone()
    }

    fn search(&self, program: &str, helper: &str) -> Option<String> {
        let (mut budget, mut seen, mut importers) = (BUDGET_BYTES, FxHashSet::default(), Vec::new());
        for listed in self.needs(program, true, &mut budget)? {
            let mut pending = vec![listed.clone()];
            while let Some(name) = pending.pop() {
                if name == helper {
                    importers.push(listed);
                    // `seen` may hold only packages that do not lead to the helper, and some on this path do.
                    seen.clear();
                    break;
                }
                if seen.insert(name.clone()) {
                    pending.extend(self.needs(
                        &format!("{program}/node_modules/{name}"),
                        false,
                        &mut budget,
                    )?);
                }
            }
        }
        let [importer] = importers.try_into().ok()?;
        (importer != helper).then_some(importer)
    }

    /// The dependencies of the package in a folder: none if it is not installed, and `None` once the budget is spent.
    /// Those for development are installed only for the program.
    fn needs(&self, folder: &str, is_program: bool, budget: &mut u64) -> Option<Vec<String>> {
        let text = self.read(&format!("{folder}/package.json")).unwrap_or_default();
        let manifest: Manifest = serde_json::from_slice(&text).unwrap_or_default();
        let development = manifest.dev_dependencies.into_keys().filter(|_| is_program);
        let names = manifest.dependencies.into_keys().chain(manifest.optional_dependencies.into_keys());
        let names: Vec<_> = names.chain(development).filter(|name| name.len() <= MAX_NAME_BYTES).collect();
        *budget = budget.checked_sub(text.len() as u64 + names.len() as u64 * NAME_COST)?;
        Some(names)
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        let file = self.root.open(Path::new(path)).ok()?;
        let mut text = Vec::new();
        file.take(MAX_MANIFEST_BYTES).read_to_end(&mut text).ok()?;
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use serde_json::json;

    use super::*;

    fn write(folder: &Path, needs: &[&str]) {
        let needs: BTreeMap<_, _> = needs.iter().map(|name| (name, "1")).collect();
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("package.json"), json!({"dependencies": needs}).to_string()).unwrap();
    }

    fn importer(root: &Path, helper: &str) -> Option<String> {
        let file = format!("/app/node_modules/{helper}/index.js").into();
        let frame =
            Packages::new(Root(root.into())).importer(&Frame { function: "dial".into(), file, line: 0 })?;
        package(&frame).map(String::from)
    }

    #[test]
    fn a_helper_leads_to_the_one_dependency_that_needs_it() {
        let root = tempfile::tempdir().unwrap();
        write(&root.path().join("app"), &["@k8s/client", "mail", "ws"]);
        for (name, needs) in [
            ("@k8s/client", &["request", "ws", "tar"][..]),
            ("request", &["agent"]),
            ("agent", &["request"]),
            ("mail", &["zip"]),
            ("zip", &["tar"]),
        ] {
            write(&root.path().join("app/node_modules").join(name), needs);
        }
        let found = ["request", "agent", "ws", "mail", "tar", "unlisted"].map(|it| importer(root.path(), it));
        let client = Some("@k8s/client".to_owned());
        assert_eq!(found, [client.clone(), client, None, None, None, None]);
    }

    #[test]
    fn a_search_gives_up_on_more_names_than_a_program_has() {
        let root = tempfile::tempdir().unwrap();
        write(&root.path().join("app"), &["client"]);
        let names: Vec<_> = (0..BUDGET_BYTES / NAME_COST).map(|it| it.to_string()).collect();
        for (count, expected) in [(100, Some("client")), (names.len(), None)] {
            let needs: Vec<_> = names[..count].iter().map(String::as_str).chain(["request"]).collect();
            write(&root.path().join("app/node_modules/client"), &needs);
            assert_eq!(importer(root.path(), "request").as_deref(), expected);
        }
    }

    #[test]
    fn a_link_does_not_lead_out_of_the_root_of_the_process() {
        let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        write(outside.path(), &["client"]);
        write(&outside.path().join("node_modules/client"), &["request"]);
        symlink(outside.path(), root.path().join("app")).unwrap();
        assert_eq!(importer(root.path(), "request"), None);
    }
}
