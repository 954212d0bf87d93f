//! Globs that no name of their field can match. Such a selector is a mistake, and would silently mute nothing.

/// The kernel keeps this many bytes of a process's name.
const LONGEST_PROCESS_NAME: usize = 15;

/// Why no value of that field matches the well-formed glob, if none does.
pub fn cause(field: &str, glob: &str) -> Option<String> {
    let is_label = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    let only = |allowed: &dyn Fn(char) -> bool, what: &str| {
        shortest(glob, allowed).is_none().then(|| format!("the name of a {field} has only {what}"))
    };
    match field {
        "namespace" | "container" => only(&is_label, "lower-case letters, digits and `-`"),
        "pod" | "workload" => {
            only(&|it| is_label(it) || it == '.', "lower-case letters, digits, `-` and `.`")
        }
        // Other names are written with escapes, which make them longer.
        "process" if glob.is_ascii() && !glob.contains('\\') => (shortest(glob, &|_| true)?
            > LONGEST_PROCESS_NAME)
            .then(|| format!("the kernel cuts the name of a process to {LONGEST_PROCESS_NAME} bytes")),
        "destination" => {
            let is_named = ["", "apiserver", "kubelet", "other", "unknown"].contains(&glob);
            let has_port = glob.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let is_glob = glob.contains(['*', '?', '[', '{', '\\']);
            let is_spelt_so = shortest(glob, &|it| is_label(it) || "./:[]*".contains(it)).is_some();
            (!(is_spelt_so && (is_named || has_port || is_glob))).then(|| {
                "a destination is apiserver, kubelet, NAMESPACE/SERVICE:PORT, IP:PORT or :PORT".to_owned()
            })
        }
        _ => None,
    }
}

/// The length of the shortest match that has only `allowed` characters. A class is taken to hold one.
fn shortest(glob: &str, allowed: &dyn Fn(char) -> bool) -> Option<usize> {
    let least = |a: Option<usize>, b: Option<usize>| a.into_iter().chain(b).min();
    // For each open brace, the length before it and that of its best alternative so far.
    let mut open = Vec::new();
    let (mut length, mut characters) = (Some(0), glob.chars());
    while let Some(character) = characters.next() {
        let one_more = length.map(|length| length + 1);
        length = match (character, open.last_mut()) {
            ('*', _) => length,
            ('?', _) => one_more,
            ('[', _) => {
                // A `]` that comes first belongs to the class.
                let _ = characters.by_ref().skip_while(|it| "!^".contains(*it)).skip(1).find(|it| *it == ']');
                one_more
            }
            ('{', _) => {
                open.push((length, None));
                Some(0)
            }
            (',', Some((_, best))) => {
                *best = least(*best, length);
                Some(0)
            }
            ('}', Some(&mut (before, best))) => {
                open.pop();
                before.zip(least(best, length)).map(|(before, inside)| before + inside)
            }
            ('\\', _) => characters.next().filter(|it| allowed(*it)).and(one_more),
            _ => one_more.filter(|_| allowed(character)),
        };
    }
    length
}
