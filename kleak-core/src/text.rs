//! Names and numbers as people read them.

use std::time::{Duration, SystemTime};

/// Turns a name chosen by a process or a pod into text that is safe in a terminal, a log line and an Event.
///
/// Control and invisible formatting characters become escapes such as `\n` and `\u{1b}`. Text in any script stays as it is.
pub fn plain(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for character in String::from_utf8_lossy(name).chars() {
        if is_shown(character, text.chars().next_back()) {
            text.push(character);
        } else {
            text.extend(character.escape_debug());
        }
    }
    text
}

fn is_shown(character: char, previous: Option<char>) -> bool {
    match character {
        // `escape_debug` would escape quotes, the backslash and spaces of other widths, which Japanese file names have.
        ' '..='~' | '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{3000}' => true,
        // Persian and the Indic scripts spell words with the zero-width joiners, and emoji are built with one.
        '\u{200c}' | '\u{200d}' => previous.is_some_and(|previous| !previous.is_ascii()),
        // A string's `escape_debug` keeps an accent or a vowel sign that has a letter to sit on. That of a `char` does not.
        _ => {
            let pair: String = previous.into_iter().chain([character]).collect();
            pair.escape_debug().last() == Some(character)
        }
    }
}

/// `1 socket`, `2 sockets`, `2 processes`.
pub fn counted(count: impl ToString + Copy, noun: &str) -> String {
    match count.to_string().as_str() {
        "1" => format!("1 {noun}"),
        count if noun.ends_with('s') => format!("{count} {noun}es"),
        count => format!("{count} {noun}s"),
    }
}

/// A duration in its two largest units, such as `1h5m`, `45s` or `7.4s`.
pub fn duration(duration: Duration) -> String {
    const UNITS: [(u64, &str); 4] = [(86_400, "d"), (3_600, "h"), (60, "m"), (1, "s")];
    if duration < Duration::from_secs(1) {
        return format!("{}ms", duration.as_millis());
    }
    if duration < Duration::from_secs(10) {
        return format!("{}s", (duration.as_secs_f64() * 10.0).round() / 10.0);
    }
    let seconds = duration.saturating_add(Duration::from_millis(500)).as_secs();
    let mut units = UNITS.iter().skip_while(|(size, _)| seconds < *size);
    let (size, name) = units.next().unwrap_or(&UNITS[3]);
    match units.next().map(|(next, name)| (seconds % size / next, name)) {
        Some((rest, rest_name)) if rest > 0 => format!("{}{name}{rest}{rest_name}", seconds / size),
        _ => format!("{}{name}", seconds / size),
    }
}

/// An RFC 3339 time, as the time since the Unix epoch.
pub fn parse_timestamp(text: &str) -> Option<Duration> {
    humantime::parse_rfc3339(text).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()
}

/// A rate in the unit that suits it, such as `8/s`, `3.5/min` or `1/h`.
pub fn rate(per_second: f32) -> String {
    let units = [(1.0, "s"), (60.0, "min"), (3_600.0, "h"), (86_400.0, "day")];
    let (seconds, unit) =
        units.into_iter().find(|(seconds, _)| per_second * seconds >= 0.95).unwrap_or(units[3]);
    let value = per_second * seconds;
    let value = if value < 10.0 { (value * 10.0).round() / 10.0 } else { value.round() };
    format!("{value}/{unit}")
}

pub fn bytes(bytes: u64) -> String {
    if bytes < 10 << 20 { format!("{} KiB", bytes.div_ceil(1 << 10)) } else { format!("{} MiB", bytes >> 20) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_names_become_one_line_of_plain_text() {
        assert_eq!(plain(b"a\n\x1b[31m\"b\xff"), "a\\n\\u{1b}[31m\"b\u{fffd}");
        assert_eq!(plain("a\u{202e}b".as_bytes()), "a\\u{202e}b");
        assert_eq!(plain("Web Content é".as_bytes()), "Web Content é");
    }

    #[test]
    fn names_in_any_script_stay_as_they_are() {
        let names = [
            "/var/log/ข้อมูลผู้ใช้/",
            "/srv/हिन्दी/रिपोर्ट.log",
            "/home/Jose\u{301}/re\u{301}sume\u{301}",
            "Tie\u{302}\u{301}ng Vie\u{323}\u{302}t",
            "テ\u{3099}ータ\u{3000}一覧",
            "\u{1112}\u{1161}\u{11ab}",
            "نامه\u{200c}ها",
            "שָׁלוֹם",
            "👩\u{200d}💻❤\u{fe0f}",
        ];
        for name in names {
            assert_eq!(plain(name.as_bytes()), name);
        }
    }

    #[test]
    fn characters_that_would_hide_or_join_the_text_around_a_name_are_escaped() {
        let cases = [
            ("\u{301}a", "\\u{301}a"),
            ("ssh\u{200d}d", "ssh\\u{200d}d"),
            ("é\u{200b}\u{2028}\u{9b}", "é\\u{200b}\\u{2028}\\u{9b}"),
        ];
        for (name, escaped) in cases {
            assert_eq!(plain(name.as_bytes()), escaped);
            assert_eq!(plain(escaped.as_bytes()), escaped);
        }
    }

    #[test]
    fn durations_keep_their_two_largest_units() {
        let cases = [(250, "250ms"), (7_440, "7.4s"), (8_000, "8s"), (59_700, "1m"), (3_905_000, "1h5m")];
        for (millis, text) in cases {
            assert_eq!(duration(Duration::from_millis(millis)), text);
        }
    }
}
