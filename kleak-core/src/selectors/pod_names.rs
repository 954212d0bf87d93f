//! What a pod's name says of its workload, without the API server.

/// Generated parts of names have no vowels, and no digit that looks like one.
const RANDOM_CHARACTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
const RANDOM_LENGTH: usize = 5;
/// A generated name is cut before its random part, so that the whole is no longer than this.
const LONGEST_GENERATED: usize = 63;
/// The hash of a pod template is a 32-bit number, with one of these for each decimal digit.
const HASH_CHARACTERS: &str = "456789bcdf";
/// A `CronJob` names each Job by its time in minutes since 1970. These are the years 2019 to 2084, and no date such as 20260131.
const SCHEDULED_MINUTES: std::ops::Range<u32> = 26_000_000..60_000_000;

/// A pod's name less what its controller, or for a static pod the kubelet, has added.
pub fn guess_workload<'a>(pod: &'a str, node: &str) -> &'a str {
    if let Some(manifest) = static_name(pod, node) {
        return manifest;
    }
    let is_of = |part: &str, characters: &str| part.chars().all(|it| characters.contains(it));
    let generated = pod.split_at_checked(pod.len().saturating_sub(RANDOM_LENGTH));
    let generated = generated.filter(|(_, random)| is_of(random, RANDOM_CHARACTERS));
    let (stem, shortest_hash) = match generated.map(|(stem, _)| (stem, stem.strip_suffix('-'))) {
        // Fewer than 6 digits come once in 40,000 hashes.
        Some((_, Some(stem))) => (stem, 6),
        Some((stem, None)) if pod.len() == LONGEST_GENERATED => (stem, 1),
        _ => {
            let ordinal = pod.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u16>().is_ok());
            return ordinal.map_or(pod, |(set, _)| set);
        }
    };
    let hashed = stem.rsplit_once('-');
    let hashed =
        hashed.filter(|(_, hash)| (shortest_hash..=10).contains(&hash.len()) && is_of(hash, HASH_CHARACTERS));
    hashed.map(|(deployment, _)| deployment).or_else(|| cron_job(stem)).unwrap_or(stem)
}

/// The name in the manifest, if the pod is named as a static one of that node is.
pub fn static_name<'a>(pod: &'a str, node: &str) -> Option<&'a str> {
    pod.strip_suffix(node)?.strip_suffix('-')
}

/// The `CronJob` that would give a Job this name.
pub fn cron_job(job: &str) -> Option<&str> {
    let (name, minutes) = job.rsplit_once('-')?;
    SCHEDULED_MINUTES.contains(&minutes.parse().ok()?).then_some(name)
}
