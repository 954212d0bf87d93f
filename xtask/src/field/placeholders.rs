//! Fills in the `{placeholders}` of command lines and configuration files.
//!
//! | Placeholder | Stands for |
//! |---|---|
//! | `{window}`, `{length}` | The window in seconds, and the length of the play in windows |
//! | `{s:1.5}`, `{ms:1.5}` | 1.5 windows in seconds, or in whole milliseconds |
//! | `{folder}`, `{programs}` | The scratch folder, and `field/programs` |
//! | `{copy}` | The number of this copy, from 1; also in `pod` |
//! | `{config:FILE}` | A copy of `field/config/FILE` with its placeholders filled in |
//! | `{python}`, `{nginx}`, `{redis}` and the like | A program from `software.rs` |
//! | `{go:NAME}`, `{c:NAME}` | A driver, built from `xtask/go/src/field/NAME` or `field/programs/c/NAME.c` |
//! | `{node}`, `{node_modules}`, `{java}`, `{classpath}` | A runtime and its libraries, from `runtimes.rs` |

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};

use super::{
    case::{Case, Play, folder},
    runtimes, software,
};

/// The paths of the programs that have been installed or built so far, by placeholder.
#[derive(Default)]
pub struct Installed(Mutex<BTreeMap<String, String>>);

impl Installed {
    fn get(&self, name: &str) -> Result<String> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = known.get(name) {
            return Ok(value.clone());
        }
        let value = match software::variable(name)? {
            Some(value) => value,
            None => runtimes::variable(name)?.with_context(|| format!("{{{name}}} stands for nothing"))?,
        };
        known.insert(name.to_owned(), value.clone());
        Ok(value)
    }
}

/// What the placeholders stand for in one process of one run.
pub struct Placeholders<'a> {
    pub case: &'a Case,
    pub play: &'a Play,
    pub installed: &'a Installed,
    /// The run's scratch folder.
    pub folder: &'a Path,
    pub copy: u32,
}

impl Placeholders<'_> {
    /// The words of a command line. A variable of the case may stand for several or none, and a path is always one.
    pub fn words(&self, line: &str) -> Result<Vec<String>> {
        let line = self.fill_variables(line)?;
        let words = shlex::split(&line).with_context(|| format!("a quote is not closed in: {line}"))?;
        words.iter().map(|word| self.fill(word)).collect()
    }

    /// `text` with every placeholder filled in.
    pub fn fill(&self, text: &str) -> Result<String> {
        replace(&self.fill_variables(text)?, |name| self.value(name).map(Some))
    }

    fn fill_variables(&self, text: &str) -> Result<String> {
        replace(text, |name| Ok(self.case.variables.get(name).cloned()))
    }

    fn value(&self, name: &str) -> Result<String> {
        Ok(match name.split_once(':').unwrap_or((name, "")) {
            ("window", "") => self.play.window().to_string(),
            ("length", "") => self.play.length.to_string(),
            ("copy", "") => self.copy.to_string(),
            ("folder", "") => self.folder.display().to_string(),
            ("programs", "") => folder().join("programs").display().to_string(),
            ("s", windows) => (windows.parse::<f64>()? * self.play.window()).to_string(),
            ("ms", windows) => format!("{:.0}", windows.parse::<f64>()? * self.play.window() * 1000.0),
            ("config", file) => {
                let template = fs::read_to_string(folder().join("config").join(file))
                    .with_context(|| format!("cannot read field/config/{file}"))?;
                let filled = self.folder.join(format!("{}-{}", self.copy, file.replace('/', "-")));
                fs::write(&filled, self.fill(&template)?)?;
                filled.display().to_string()
            }
            _ => self.installed.get(name)?,
        })
    }
}

/// Replaces each `{name}` for which `value` gives something. Other braces, such as those of nginx's blocks, stay.
fn replace(text: &str, value: impl Fn(&str) -> Result<Option<String>>) -> Result<String> {
    let is_name = |name: &str| {
        name.starts_with(|letter: char| letter.is_ascii_lowercase())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-:./@=".contains(letter))
    };
    let mut pieces = text.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if let Some((name, rest)) = piece.split_once('}').filter(|(name, _)| is_name(name))
            && let Some(value) = value(name)?
        {
            filled.extend([&value, rest]);
        } else {
            filled.extend(["{", piece]);
        }
    }
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use super::replace;

    #[test]
    fn only_names_in_braces_are_replaced() {
        let value = |name: &str| Ok((name != "later").then(|| name.to_uppercase()));
        let filled = replace(r#"http { root {folder}/{later}; {"a":{ms:0.5}} } {} {open"#, value);
        assert_eq!(filled.expect("no value fails"), r#"http { root FOLDER/{later}; {"a":MS:0.5} } {} {open"#);
    }
}
