//! No file of a crate may import, directly or through others, a file that imports it.
//!
//! A file imports another if it names a path into it, in a `use` or anywhere else. `mod` lines and test code do not
//! count. To break a circle between a `mod.rs` and its children, move what they share into a file of its own.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A module's path from the root of its crate.
type Module = Vec<String>;

/// Each module that has a file, with the modules that it imports.
type Graph = BTreeMap<Module, BTreeSet<Module>>;

#[test]
fn no_crate_has_a_circle_of_imports() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let manifest: toml::Table = fs::read_to_string(workspace.join("Cargo.toml")).unwrap().parse().unwrap();
    let mut found = Vec::new();
    for member in manifest["workspace"]["members"].as_array().unwrap() {
        let name = member.as_str().unwrap();
        let circles = circles(&workspace.join(name).join("src"));
        found.extend(circles.iter().map(|circle| format!("{name}: {circle}")));
    }
    assert!(found.is_empty(), "these modules import each other:\n{}", found.join("\n"));
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("a")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod c; mod d;"),
        ("a/mod.rs", "mod b; #[cfg(test)] mod tests; fn f() { println!(\"{}\", b::X); }"),
        ("a/b.rs", "use super::super::{c::{self, Y}, d};"),
        ("c.rs", "fn f() { crate::a::f() }"),
        ("d.rs", "// crate::c\n#[cfg(test)] mod tests { use crate::c; }"),
    ] {
        fs::write(source.path().join(file), text).unwrap();
    }
    assert_eq!(circles(source.path()), ["a -> a::b -> c -> a"]);
}

/// The shortest circle through each module that is on one, without repeats.
fn circles(source: &Path) -> Vec<String> {
    let mut files = BTreeMap::new();
    read_module(source, Vec::new(), &mut files);
    let mut graph = Graph::new();
    for (module, tokens) in &files {
        let mut paths = Vec::new();
        collect_paths(tokens, &[], &mut paths);
        let imported = paths.iter().filter_map(|path| resolve(module, path, &files));
        graph.insert(module.clone(), imported.filter(|other| other != module).collect());
    }
    let mut seen = BTreeSet::new();
    let mut circles: Vec<_> = graph.keys().filter_map(|module| shortest_circle(&graph, module)).collect();
    circles.retain(|circle| seen.insert(circle.iter().copied().collect::<BTreeSet<_>>()));
    let name = |module: &&Module| if module.is_empty() { "crate".into() } else { module.join("::") };
    circles.iter().map(|circle| circle.iter().map(name).collect::<Vec<_>>().join(" -> ")).collect()
}

/// Adds the tokens of a module's file, and of the files that it declares with `mod NAME;`.
fn read_module(source: &Path, module: Module, files: &mut BTreeMap<Module, Vec<TokenTree>>) {
    let base = source.join(module.iter().collect::<PathBuf>());
    let candidates =
        [base.with_extension("rs"), base.join("mod.rs"), base.join("lib.rs"), base.join("main.rs")];
    let file = candidates.iter().find(|file| file.exists()).expect("every module has a file");
    let text = fs::read_to_string(file).expect("the file is text");
    let tokens = without_tests(text.parse().expect("the file is Rust"));
    for words in tokens.windows(3) {
        if let [TokenTree::Ident(keyword), TokenTree::Ident(name), end] = words
            && keyword == "mod"
            && is_mark(end, ';')
        {
            read_module(source, [&module[..], &[name.to_string()]].concat(), files);
        }
    }
    files.insert(module, tokens);
}

/// Leaves out each item under `#[cfg(test)]`. An item ends with a semicolon or a block.
fn without_tests(stream: TokenStream) -> Vec<TokenTree> {
    let mut in_test = false;
    let keep = |token: &TokenTree| {
        let delimiter = if let TokenTree::Group(group) = token { group.delimiter() } else { Delimiter::None };
        in_test |= delimiter == Delimiter::Bracket && token.to_string().replace(' ', "") == "[cfg(test)]";
        let keep = !in_test;
        in_test &= delimiter != Delimiter::Brace && !is_mark(token, ';');
        keep
    };
    stream.into_iter().filter(keep).collect()
}

/// Adds every path of two or more names. Inside the braces of a `use`, each path continues `prefix`.
fn collect_paths(tokens: &[TokenTree], prefix: &[String], paths: &mut Vec<Vec<String>>) {
    let mut path = prefix.to_vec();
    for (index, token) in tokens.iter().enumerate() {
        let continues = matches!(&tokens[index + 1..], [a, b, ..] if is_mark(a, ':') && is_mark(b, ':'));
        match token {
            TokenTree::Ident(name) if continues => {
                path.push(name.to_string());
                continue;
            }
            TokenTree::Punct(mark) if mark.as_char() == ':' => continue,
            TokenTree::Group(group) => collect_paths(&without_tests(group.stream()), &path, paths),
            TokenTree::Ident(_) | TokenTree::Punct(_) if !path.is_empty() && !is_mark(token, ',') => {
                paths.push([&path[..], &[token.to_string()]].concat());
            }
            _ => {}
        }
        path = prefix.to_vec();
    }
}

/// The module whose file a path leads into, as written in `from`. A path into another crate gives `from` itself.
fn resolve(from: &Module, path: &[String], files: &BTreeMap<Module, Vec<TokenTree>>) -> Option<Module> {
    let mut module = from.clone();
    for name in path {
        match name.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()?),
            "self" => {}
            _ => {
                module.push(name.clone());
                if !files.contains_key(&module) {
                    module.pop();
                    break;
                }
            }
        }
    }
    Some(module)
}

/// A breadth-first search from `start` back to it.
fn shortest_circle<'a>(graph: &'a Graph, start: &'a Module) -> Option<Vec<&'a Module>> {
    let mut reached = BTreeSet::new();
    let mut trails = std::collections::VecDeque::from([vec![start]]);
    while let Some(trail) = trails.pop_front() {
        for next in graph[*trail.last()?].iter().filter(|next| reached.insert(*next)) {
            let longer = [&trail[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            trails.push_back(longer);
        }
    }
    None
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}
