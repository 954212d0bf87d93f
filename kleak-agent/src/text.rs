//! Names and numbers as people read them.

use std::time::{Duration, SystemTime};

/// Turns a name chosen by a process or a pod into text that is safe in a terminal, a log line and an Event.
///
/// Control and invisible formatting characters become escapes such as `\n` and `\u{1b}`.
pub fn plain(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for character in String::from_utf8_lossy(name).chars() {
        match character {
            // That includes quotes and the backslash, which `escape_debug` would escape.
            ' '..='~' => text.push(character),
            _ => text.extend(character.escape_debug()),
        }
    }
    text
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
    fn durations_keep_their_two_largest_units() {
        let cases = [(250, "250ms"), (7_440, "7.4s"), (8_000, "8s"), (59_700, "1m"), (3_905_000, "1h5m")];
        for (millis, text) in cases {
            assert_eq!(duration(Duration::from_millis(millis)), text);
        }
    }
}
