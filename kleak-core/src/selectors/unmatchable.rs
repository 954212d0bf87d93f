//! Globs that no name of their field can match. Such a selector is a mistake, and would silently mute nothing.

use std::net::{IpAddr, SocketAddr};

use globset::GlobMatcher;

use crate::observation::Endpoint;

/// The kernel keeps this many bytes of a process's name.
const LONGEST_PROCESS_NAME: usize = 15;

const DIGIT: &str = "0123456789";
const IPV6: &str = "0123456789abcdef:";
const LABEL: &str = "0123456789abcdefghijklmnopqrstuvwxyz-";
const SUBDOMAIN: &str = "0123456789abcdefghijklmnopqrstuvwxyz-.";

/// The form of a name: one or more characters of each of these sets in turn.
type Form = &'static [&'static str];

const DESTINATIONS: [Form; 4] = [
    &[LABEL, "/", LABEL, ":", DIGIT],
    &[DIGIT, ".", DIGIT, ".", DIGIT, ".", DIGIT, ":", DIGIT],
    &["[", IPV6, "]", ":", DIGIT],
    &[":", DIGIT],
];
/// A finding about a whole process has the empty one.
const NAMED_DESTINATIONS: [&str; 6] = ["", "*", "apiserver", "kubelet", "other", "unknown"];

/// Why no value of that field matches the well-formed glob, if none does. `matcher` is the compiled `glob`.
pub fn cause(field: &str, glob: &str, matcher: &GlobMatcher) -> Option<String> {
    // A host process has an empty namespace, pod and container.
    let only = |form: Form, what: &str| {
        (!matcher.is_match("") && !can_spell(glob, form))
            .then(|| format!("the name of a {field} has only {what}"))
    };
    match field {
        "namespace" | "container" => only(&[LABEL], "lower-case letters, digits and `-`"),
        "pod" | "workload" => only(&[SUBDOMAIN], "lower-case letters, digits, `-` and `.`"),
        // Other names are written with escapes, which make them longer.
        "process" if glob.is_ascii() && !glob.contains('\\') => (shortest(glob) > LONGEST_PROCESS_NAME)
            .then(|| format!("the kernel cuts the name of a process to {LONGEST_PROCESS_NAME} bytes")),
        "destination" if !NAMED_DESTINATIONS.iter().any(|name| matcher.is_match(name)) => destination(glob),
        _ => None,
    }
}

fn destination(glob: &str) -> Option<String> {
    let text = glob.replace('\\', "");
    if let Ok(address) = text.parse::<SocketAddr>() {
        let written = Endpoint::from(address).to_string();
        return (written != text).then(|| format!("kleak writes that address as {written}"));
    }
    let (host, port) = text.rsplit_once(':').unwrap_or((&text, ""));
    let is_impossible_port = port.parse::<u64>().is_ok_and(|port| port > u16::MAX.into());
    if !is_impossible_port && DESTINATIONS.iter().any(|form| can_spell(glob, form)) {
        return None;
    }
    let is_address = |text: &str| text.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let mistake = if text.split_once('/').is_some_and(|(network, _)| is_address(network)) {
        "a CIDR is no glob, so write a range as in 10.0.*:* or 10.0.{1,2}.*:5432; "
    } else if !host.contains(['/', ':']) && host.contains(|it: char| it.is_ascii_alphabetic()) {
        "kleak does not know host names, so write what `kleak findings` shows; "
    } else {
        ""
    };
    Some(format!("{mistake}a destination is apiserver, kubelet, NAMESPACE/SERVICE:PORT, IP:PORT or :PORT"))
}

/// One step of a glob.
#[derive(Clone, Copy)]
enum Token {
    Literal(char),
    /// `?`, or a class, which is taken to hold whatever is needed.
    AnyOne,
    AnyMany,
}

/// Whether the glob matches some name of this form.
fn can_spell(glob: &str, form: Form) -> bool {
    // Bit n is set if what has matched so far can end in the n-th set of the form. Bit 0 is before the first.
    let read = |ends: u32, character: Option<char>| {
        let fitting = form.iter().zip(1..).filter(|(set, _)| character.is_none_or(|it| set.contains(it)));
        (ends | ends << 1) & fitting.map(|(_, bit)| 1_u32 << bit).sum::<u32>()
    };
    let step = |ends, token| match token {
        Token::Literal(character) => read(ends, Some(character)),
        Token::AnyOne => read(ends, None),
        Token::AnyMany => form.iter().fold(ends, |ends, _| ends | read(ends, None)),
    };
    walk(glob, 1, step, |a, b| a | b) >> form.len() != 0
}

/// The length of the shortest match.
fn shortest(glob: &str) -> usize {
    walk(glob, 0, |length, token| length + usize::from(!matches!(token, Token::AnyMany)), usize::min)
}

/// Takes `state` through the glob. Each alternative in braces starts from the same state, and `either` joins their results.
fn walk<S: Copy>(glob: &str, mut state: S, step: impl Fn(S, Token) -> S, either: impl Fn(S, S) -> S) -> S {
    // For each open brace, the state before it and that of its alternatives so far.
    let mut open: Vec<(S, Option<S>)> = Vec::new();
    let mut characters = glob.chars();
    while let Some(character) = characters.next() {
        state = match (character, open.last_mut()) {
            ('*', _) => step(state, Token::AnyMany),
            ('?', _) => step(state, Token::AnyOne),
            ('[', _) => {
                // A `]` that comes first belongs to the class.
                let _ = characters.by_ref().skip_while(|it| "!^".contains(*it)).skip(1).find(|it| *it == ']');
                step(state, Token::AnyOne)
            }
            ('{', _) => {
                open.push((state, None));
                state
            }
            (',', Some((before, earlier))) => {
                *earlier = Some(earlier.map_or(state, |earlier| either(earlier, state)));
                *before
            }
            ('}', Some(&mut (_, earlier))) => {
                open.pop();
                earlier.map_or(state, |earlier| either(earlier, state))
            }
            ('\\', _) => step(state, Token::Literal(characters.next().unwrap_or(character))),
            _ => step(state, Token::Literal(character)),
        };
    }
    state
}
