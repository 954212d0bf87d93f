//! The kubelet's links to container logs, which name every container without a call to the API server.
//!
//! `POD_NAMESPACE_CONTAINER-ID.log` points to `.../NAMESPACE_POD_UID/CONTAINER/0.log`. The logs are never opened.

use std::{
    fs, io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use kleak_core::text::plain;
use rustc_hash::FxHashMap;

use super::cgroup::{CONTAINER_ID_LENGTH, CgroupPath, bare_uid, is_hex};

/// A folder changed this recently may change again without its time stamp moving.
const STAMP_GRAIN: Duration = Duration::from_secs(2);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Container {
    pub namespace: String,
    pub pod: String,
    pub name: String,
    /// The config hash, for a static pod.
    pub pod_uid: Option<String>,
}

pub struct Links {
    folder: PathBuf,
    /// The folder's time stamp at the last read. `None` if that was too recent to rely on.
    settled_at: Option<SystemTime>,
    by_id: FxHashMap<String, Arc<Container>>,
    /// Links whose name the kubelet cut at 255 bytes, with what is left of the id.
    cut: Vec<(String, Arc<Container>)>,
}

impl Links {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, settled_at: None, by_id: FxHashMap::default(), cut: Vec::new() }
    }

    /// Reads the folder again if it has changed, and returns how many containers it names.
    pub fn refresh(&mut self) -> io::Result<usize> {
        let metadata = fs::metadata(&self.folder)?;
        // A mount goes on showing a folder that has been deleted, as an empty one.
        if metadata.nlink() == 0 {
            return Err(io::Error::other("the folder behind the mount was deleted; restart the agent"));
        }
        let modified = metadata.modified()?;
        if self.settled_at != Some(modified) {
            let entries = fs::read_dir(&self.folder)?;
            self.by_id.clear();
            self.cut.clear();
            for (id, container) in entries.flatten().filter_map(|entry| parse(&entry.path())) {
                if id.len() == CONTAINER_ID_LENGTH {
                    self.by_id.insert(id, Arc::new(container));
                } else {
                    self.cut.push((id, Arc::new(container)));
                }
            }
            self.settled_at = modified.elapsed().is_ok_and(|age| age > STAMP_GRAIN).then_some(modified);
        }
        Ok(self.by_id.len() + self.cut.len())
    }

    pub(super) fn find(&self, path: &CgroupPath) -> Option<Arc<Container>> {
        if let Some(container) = path.container_ids.iter().find_map(|id| self.by_id.get(id)) {
            return Some(container.clone());
        }
        let uid = path.pod_uid.as_ref()?;
        let in_pod = self.cut.iter().filter(|(prefix, container)| {
            container.pod_uid.as_deref().is_some_and(|own| bare_uid(own) == *uid)
                && path.container_ids.iter().any(|id| id.starts_with(prefix))
        });
        in_pod.max_by_key(|(prefix, _)| prefix.len()).map(|(_, container)| container.clone())
    }
}

/// The container's id, or as much of it as the name has, and its names.
fn parse(link: &Path) -> Option<(String, Container)> {
    let file = plain(link.file_name()?.as_bytes());
    let stem = file.strip_suffix(".log")?;
    let target = fs::read_link(link).ok().and_then(|target| parse_target(&target));
    if let Some((names, id)) =
        stem.rsplit_once('-').filter(|(_, id)| id.len() == CONTAINER_ID_LENGTH && is_hex(id))
    {
        let [pod, namespace, name] = three(names)?;
        return Some((
            id.to_owned(),
            Container { namespace, pod, name, pod_uid: target.and_then(|target| target.pod_uid) },
        ));
    }
    let container = target?;
    let names = format!("{}_{}_{}-", container.pod, container.namespace, container.name);
    Some((stem.strip_prefix(&names).unwrap_or("").to_owned(), container))
}

fn parse_target(target: &Path) -> Option<Container> {
    let mut names = target.iter().rev().skip(1).map(|name| plain(name.as_bytes()));
    let name = names.next()?;
    let [namespace, pod, uid] = three(&names.next()?)?;
    Some(Container { namespace, pod, name, pod_uid: Some(uid) })
}

/// Splits `A_B_C` into its three names. Names in Kubernetes have no underscores.
fn three(joined: &str) -> Option<[String; 3]> {
    joined.splitn(3, '_').map(str::to_owned).collect::<Vec<_>>().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "3b5d1c9e-7a2f-4c60-9d18-e0f1a2b3c4d5";

    fn link(folder: &Path, pod: &str, container: &str, id: &str) {
        let mut name = format!("{pod}_shop_{container}-{id}");
        name.truncate(251);
        let target = format!("/var/log/pods/shop_{pod}_{UID}/{container}/0.log");
        std::os::unix::fs::symlink(target, folder.join(name + ".log")).unwrap();
    }

    fn find(links: &Links, id: &str) -> Option<(String, String)> {
        let container = links.find(&CgroupPath::parse(&format!("/kubepods/pod{UID}/{id}")))?;
        assert_eq!((container.namespace.as_str(), container.pod_uid.as_deref()), ("shop", Some(UID)));
        Some((container.pod.clone(), container.name.clone()))
    }

    #[test]
    fn a_link_that_appears_later_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let mut links = Links::new(folder.path().into());
        fs::write(folder.path().join("stray.log"), "").unwrap();
        assert_eq!(links.refresh().unwrap(), 0);
        link(folder.path(), "cart-0", "istio-proxy", &"a".repeat(64));
        assert_eq!(links.refresh().unwrap(), 1);
        assert_eq!(find(&links, &"a".repeat(64)), Some(("cart-0".into(), "istio-proxy".into())));
        assert_eq!(find(&links, &"b".repeat(64)), None);
    }

    #[test]
    fn a_name_cut_inside_the_id_still_tells_the_containers_apart() {
        let folder = tempfile::tempdir().unwrap();
        let pod = "p".repeat(210);
        link(folder.path(), &pod, "app", &"a".repeat(64));
        link(folder.path(), &pod, "sidecar", &"b".repeat(64));
        let mut links = Links::new(folder.path().into());
        links.refresh().unwrap();
        assert_eq!(find(&links, &"a".repeat(64)), Some((pod.clone(), "app".into())));
        assert_eq!(find(&links, &"b".repeat(64)), Some((pod, "sidecar".into())));
    }
}
