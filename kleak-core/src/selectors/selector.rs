//! The selectors of `--ignore`, and of the annotation `kleak.dev/ignore`.

use std::{borrow::Cow, fmt, str::FromStr};

use globset::{GlobBuilder, GlobMatcher};

use super::unmatchable;
use crate::{
    findings::kind::{Class, FindingKind},
    observation::{Destination, Direction, Owner},
};

/// A glob becomes a regular expression, whose compiler refuses deep nesting.
const MAX_BRACES: usize = 32;

/// Gives the name of a finding's workload. Few selectors ask for it, and it may have to be guessed.
type Workload<'a, 'b> = &'b dyn Fn() -> &'a str;

/// What selectors can ask about a finding.
pub struct Labels<'a> {
    pub owner: &'a Owner,
    pub kind: FindingKind,
    pub class: Class,
    /// Absent for a finding about a whole process.
    pub group: Option<(Direction, &'a Destination)>,
}

/// Matches the findings for which every `FIELD=GLOB` of a comma-separated list holds.
#[derive(Clone, Debug)]
pub struct Selector(Vec<Term>);

#[derive(Clone, Debug)]
struct Term {
    field: &'static Field,
    text: String,
    glob: GlobMatcher,
}

#[derive(Debug)]
struct Field {
    name: &'static str,
    read: for<'a> fn(&Labels<'a>, Workload<'a, '_>) -> Cow<'a, str>,
}

static FIELDS: [Field; 10] = [
    Field { name: "namespace", read: |it, _| it.owner.namespace.as_str().into() },
    Field { name: "workload", read: |_, workload| workload().into() },
    Field { name: "pod", read: |it, _| it.owner.pod.as_str().into() },
    Field { name: "container", read: |it, _| it.owner.container.as_str().into() },
    Field { name: "unit", read: |it, _| it.owner.unit.as_str().into() },
    Field { name: "process", read: |it, _| it.owner.process.as_str().into() },
    Field {
        name: "direction",
        read: |it, _| it.group.map_or("", |(direction, _)| direction.as_str()).into(),
    },
    Field {
        name: "destination",
        read: |it, _| it.group.map(|(_, to)| to.to_string()).unwrap_or_default().into(),
    },
    Field { name: "kind", read: |it, _| it.kind.as_str().into() },
    Field { name: "class", read: |it, _| it.class.as_str().into() },
];

impl<'a> Labels<'a> {
    /// With the class that the kind usually has in that direction.
    pub fn new(owner: &'a Owner, kind: FindingKind, group: Option<(Direction, &'a Destination)>) -> Self {
        Self { owner, kind, class: kind.class(group.map(|(direction, _)| direction)), group }
    }
}

impl Selector {
    pub fn matches<'a>(&self, labels: &Labels<'a>, workload: Workload<'a, '_>) -> bool {
        // Whoever mutes a pod or a destination to live with its leak must still hear of the outage that it leads to.
        let is_meant = labels.kind != FindingKind::Exhausted
            || self.0.iter().any(|term| ["kind", "class"].contains(&term.field.name));
        is_meant && self.0.iter().all(|term| term.matches(&(term.field.read)(labels, workload)))
    }

    /// Whether some finding has such a kind, class and direction together.
    fn is_consistent(&self) -> bool {
        let (owner, to) = (Owner::default(), Destination::Unknown);
        let groups = [None, Some((Direction::Outbound, &to)), Some((Direction::Inbound, &to))];
        let terms = self.0.iter().filter(|term| ["kind", "class", "direction"].contains(&term.field.name));
        let selector = Self(terms.cloned().collect());
        let mut findings = FindingKind::ALL.iter().flat_map(|&kind| groups.map(|group| (kind, group)));
        findings.any(|(kind, group)| {
            let labels = Labels::new(&owner, kind, group);
            let symptom =
                (kind == FindingKind::Drained).then_some(Labels { class: Class::Symptom, ..labels });
            symptom.into_iter().chain([labels]).any(|labels| selector.matches(&labels, &|| ""))
        })
    }
}

/// In a form that parses to the same selector.
impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<_> = self.0.iter().map(|term| format!("{}=={}", term.field.name, term.text)).collect();
        formatter.write_str(&terms.join(","))
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Before the terms are read, since the second would pass for a part of the first one's value.
        if let Some(next) = split(text).find_map(second_field) {
            return Err(format!("a comma is missing before `{next}`; write FIELD=GLOB,FIELD=GLOB"));
        }
        let mut terms: Vec<Term> = Vec::new();
        for part in split(text).map(str::trim).filter(|part| !part.is_empty()) {
            let term = Term::parse(part)?;
            let name = term.field.name;
            if terms.iter().any(|earlier| earlier.field.name == name) {
                return Err(format!(
                    "`{name}` is given twice; for either of two values write {name}={{a,b}}"
                ));
            }
            terms.push(term);
        }
        if terms.is_empty() {
            return Err("the selector is empty; write FIELD=GLOB, as in namespace=kube-system".into());
        }
        let selector = Self(terms);
        if !selector.is_consistent() {
            return Err("it can match nothing: no finding has that kind, class and direction together".into());
        }
        Ok(selector)
    }
}

/// The name of a field that follows a space, and is followed by a further `=`, within what should be one term.
fn second_field(term: &str) -> Option<&str> {
    let before_signs = term.rsplit_once('=')?.0.split('=').skip(1);
    let mut words = before_signs.filter_map(|text| Some(text.trim_end().rsplit_once(char::is_whitespace)?.1));
    words.find(|word| FIELDS.iter().any(|field| field.name.eq_ignore_ascii_case(word)))
}

/// Splits at the commas outside `{a,b}`.
fn split(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_u32;
    text.split(move |character| {
        match character {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0
    })
}

impl Term {
    fn parse(part: &str) -> Result<Self, String> {
        let (name, value) = part.split_once('=').ok_or_else(|| format!("`{part}` is not FIELD=GLOB"))?;
        let name = name.trim();
        let field = FIELDS.iter().find(|field| field.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = FIELDS.iter().map(|field| field.name).collect();
            format!("unknown field `{name}`; the fields are {}", names.join(", "))
        })?;
        // `==` and quotes are how label selectors and PromQL spell the same thing.
        let value = value.strip_prefix('=').unwrap_or(value).trim().trim_matches(['"', '\'']);
        if value.matches('{').count() > MAX_BRACES {
            return Err(format!("the {} has more than {MAX_BRACES} braces", field.name));
        }
        let mut text = value.split(',').map(str::trim).collect::<Vec<_>>().join(",");

        let choices = match field.name {
            "kind" => FindingKind::ALL.iter().map(|kind| kind.as_str()).collect(),
            "direction" => vec!["outbound", "inbound"],
            "class" => vec!["leak", "symptom"],
            _ => Vec::new(),
        };
        if !choices.is_empty() {
            text = text.to_lowercase().replace('-', "_");
        }
        // The brackets of an IPv6 address are no character class.
        let pattern = match text.strip_prefix('[').filter(|_| field.name == "destination") {
            Some(rest) => format!("\\[{}", rest.replacen(']', "\\]", 1)),
            None => text.clone(),
        };
        let glob = GlobBuilder::new(&pattern).backslash_escape(true).build();
        let glob =
            glob.map_err(|error| format!("`{value}` is not a glob: {}", error.kind()))?.compile_matcher();
        if let Some(cause) = unmatchable::cause(field.name, &pattern, &glob) {
            return Err(format!("`{}={text}` can match nothing: {cause}", field.name));
        }
        let term = Self { field, text, glob };
        if !choices.is_empty() && !choices.iter().any(|choice| term.matches(choice)) {
            return Err(format!("no {} is called `{value}`; there are {}", field.name, choices.join(", ")));
        }
        Ok(term)
    }

    /// A name that is copied from a finding matches even if it has a glob's special characters.
    fn matches(&self, value: &str) -> bool {
        self.text == value || self.glob.is_match(value)
    }
}
