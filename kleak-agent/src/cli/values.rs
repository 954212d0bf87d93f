//! Reads the values of flags as people type them.

use std::{
    fmt::Display,
    net::{SocketAddr, ToSocketAddrs},
    str::FromStr,
    time::Duration,
};

use kleak_core::findings::FindingKind;

/// Rules multiply durations, so they need a ceiling. No process is watched for longer.
const LONGEST: Duration = Duration::from_hours(365 * 24);

/// A positive duration, such as `250ms`, `1.5s` or `1h30m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    // In lower case, because humantime reads `10M` as months.
    let text = text.trim().to_lowercase();
    let text = if text.starts_with('.') { format!("0{text}") } else { text };
    match humantime::parse_duration(&text) {
        Ok(Duration::ZERO) => Err("it must be longer than zero".into()),
        Ok(duration) if duration > LONGEST => Err("it must be at most 365d".into()),
        Ok(duration) => Ok(duration),
        Err(_) if text.starts_with('-') => Err("it must be longer than zero".into()),
        Err(error) => Err(format!("{error}; write a duration like 250ms, 1.5s, 10m or 1h30m")),
    }
}

/// `ADDR:PORT`, `HOST:PORT`, or `:PORT` for every IPv4 address.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let text = if text.rfind(':') == Some(0) { format!("0.0.0.0{text}") } else { text.to_owned() };
    let addresses =
        text.to_socket_addrs().map_err(|error| format!("{error}; write it like 127.0.0.1:9747"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the name has no address".into())
}

/// Text that Kubernetes takes as the value of a label, at any length.
pub fn label(text: &str) -> Result<String, String> {
    let (text, is_plain) = (text.trim(), |it: char| it.is_ascii_alphanumeric());
    if text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|it| is_plain(it) || "-_.".contains(it))
    {
        return Ok(text.into());
    }
    Err("it becomes a label in Kubernetes, so write letters and digits, with only `-`, `_` or `.` between them".into())
}

/// A kind of finding, in either case and with `-` or `_`.
#[derive(Clone, Copy)]
pub struct Kind(pub FindingKind);

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.to_lowercase().replace('-', "_");
        FindingKind::ALL.iter().find(|kind| kind.as_str() == name).map(|&kind| Self(kind)).ok_or_else(|| {
            let names: Vec<_> = FindingKind::ALL.iter().map(|kind| kind.as_str()).collect();
            format!("no kind is called `{text}`; there are {}", names.join(", "))
        })
    }
}

/// The values that one use of a repeatable flag, or its variable, holds.
#[derive(Clone, Debug)]
pub struct List<T, const SEPARATOR: char>(Vec<T>);

impl<T: Clone, const SEPARATOR: char> List<T, SEPARATOR> {
    pub fn join(lists: &[Self]) -> Vec<T> {
        lists.iter().flat_map(|list| list.0.clone()).collect()
    }
}

impl<T: FromStr<Err: Display>, const SEPARATOR: char> FromStr for List<T, SEPARATOR> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let items = text.split([SEPARATOR, '\n']).map(str::trim).filter(|item| !item.is_empty());
        let items = items.map(|item| item.parse().map_err(|error| format!("{error:#}")));
        let items: Vec<T> = items.collect::<Result<_, _>>()?;
        if items.is_empty() { Err("it is empty".into()) } else { Ok(Self(items)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        let cases = [
            ("250ms", 250),
            ("1.5s", 1_500),
            (".5s", 500),
            ("10M", 600_000),
            (" 10 min ", 600_000),
            ("1h30m", 5_400_000),
            ("1h 30m", 5_400_000),
            ("1.5h", 5_400_000),
        ];
        for (text, millis) in cases {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn a_nonsensical_duration_is_refused_with_its_cause() {
        let cases = [
            ("0", "zero"),
            ("0s", "zero"),
            ("-5s", "zero"),
            ("10", "unit"),
            ("9y", "365d"),
            ("1,5s", "1.5s"),
        ];
        for (text, cause) in cases {
            assert!(duration(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_listen_address_may_leave_out_the_host() {
        assert_eq!(listen_address(":9747").unwrap().to_string(), "0.0.0.0:9747");
        assert_eq!(listen_address("[::]:9747").unwrap().to_string(), "[::]:9747");
        assert!(listen_address("9747").is_err());
    }

    #[test]
    fn lists_ignore_spaces_and_trailing_separators() {
        let lists: [List<u16, ';'>; 2] = ["1; 2;\n".parse().unwrap(), "3".parse().unwrap()];
        assert_eq!(List::join(&lists), [1, 2, 3]);
        assert!(";".parse::<List<u16, ';'>>().is_err());
    }
}
