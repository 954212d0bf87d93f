//! The first record: the settings that the recording was judged by.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    census::LATEST,
    limits::{self, List, Name},
    record::{self, Record},
};
use crate::findings;

const SECTION: &str = "settings";

#[derive(Serialize, Deserialize)]
pub struct Settings<'a> {
    /// The release that made the recording.
    release: &'a str,
    node: Name,
    /// The window, the interval, `--stale-after` and `--watch-timeout`.
    times: [Duration; 4],
    #[serde(borrow)]
    ignore: List<&'a str>,
}

pub fn write(settings: &findings::Settings) -> Result<Vec<u8>> {
    let selectors: Vec<_> = settings.ignore.iter().map(ToString::to_string).collect();
    let stored = Settings {
        release: env!("CARGO_PKG_VERSION"),
        node: Name::new(&settings.node),
        times: [settings.window, settings.interval, settings.stale_after, settings.watch_timeout],
        ignore: selectors.iter().map(String::as_str).collect(),
    };
    stored.check_selectors()?;
    let mut bytes = Vec::new();
    record::append(&mut bytes, SECTION, &stored)?;
    Ok(bytes)
}

pub fn read(bytes: &[u8]) -> Result<findings::Settings> {
    Record::split(bytes)?.require::<Settings>(SECTION)?.restore()
}

impl Settings<'_> {
    fn check_selectors(&self) -> Result<()> {
        limits::SELECTORS.check(self.ignore.0.len())?;
        limits::SELECTOR_BYTES.check(self.ignore.0.iter().map(|text| text.len()).sum())
    }

    pub fn restore(self) -> Result<findings::Settings> {
        let [window, interval, stale_after, watch_timeout] = self.times;
        let is_possible = window >= Duration::from_secs(1) && self.times.iter().all(|time| *time < LATEST);
        ensure!(is_possible, "its settings are impossible");
        self.check_selectors()?;
        // An earlier release accepted some selectors that can match nothing. Without them, the same findings are muted.
        let ignore = self.ignore.into_iter().filter_map(|text| text.parse().ok()).collect();
        Ok(findings::Settings {
            window,
            interval,
            stale_after,
            watch_timeout,
            ignore,
            node: self.node.0,
            kernel: None,
            one_look: false,
        })
    }
}
