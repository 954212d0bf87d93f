//! Finds container ids, the pod's uid and the systemd unit in a cgroup path, whatever the runtime and the cgroup driver.

pub const CONTAINER_ID_LENGTH: usize = 64;
/// As `docker ps` and `podman ps` show an id.
const SHORT_ID_LENGTH: usize = 12;

/// What a cgroup path says about its processes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CgroupPath {
    /// Nearest first. There are several under kind, where a node is a container, and for Docker in a pod.
    pub container_ids: Vec<String>,
    /// Without dashes or underscores, and only if a container lies below the pod.
    pub pod_uid: Option<String>,
    /// The nearest service, scope, or container of Docker or Podman. Empty if there is none, or a pod is nearer.
    pub unit: String,
}

impl CgroupPath {
    pub fn parse(path: &str) -> Self {
        let mut parsed = Self::default();
        let (mut uid, mut parent) = (None, "");
        // CRI-O's monitor runs beside the container, in a cgroup named after it.
        for name in path.split('/').filter(|name| !name.contains("conmon")) {
            uid = pod_uid(name).or(uid);
            let mut words = name.split(|character: char| !character.is_ascii_alphanumeric());
            if let Some(id) = words.find(|word| word.len() == CONTAINER_ID_LENGTH && is_hex(word)) {
                parsed.container_ids.insert(0, id.to_owned());
                parsed.pod_uid.clone_from(&uid);
                // Under the cgroupfs driver the path is `/docker/ID`, so the parent names the runtime.
                let runtime =
                    ["docker", "libpod"].into_iter().find(|it| name.starts_with(it) || parent == *it);
                // A pod's sandbox has no link and so counts as the host's. A unit would give each one its own series.
                let runtime = runtime.filter(|_| uid.is_none());
                parsed.unit =
                    runtime.map(|it| format!("{it}-{}", &id[..SHORT_ID_LENGTH])).unwrap_or_default();
            } else if matches!(name.rsplit_once('.'), Some((_, "service" | "scope"))) {
                name.clone_into(&mut parsed.unit);
            }
            parent = name;
        }
        parsed
    }
}

pub fn is_hex(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A uid is spelled with dashes, with underscores under systemd, or bare for a static pod.
pub fn bare_uid(uid: &str) -> String {
    uid.replace(['-', '_'], "")
}

fn pod_uid(name: &str) -> Option<String> {
    name.match_indices("pod").find_map(|(at, prefix)| {
        let uid = bare_uid(name[at + prefix.len()..].split(['.', ':']).next()?);
        (uid.len() == 32 && is_hex(&uid)).then_some(uid)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "8f1c0d6e5b4a39281706f5e4d3c2b1a08f1c0d6e5b4a39281706f5e4d3c2b1a0";
    const NODE: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
    const UID: &str = "3b5d1c9e-7a2f-4c60-9d18-e0f1a2b3c4d5";

    #[test]
    fn every_runtime_and_driver_gives_the_container_and_its_pod() {
        let (slice, bare) = (format!("kubepods-burstable-pod{}.slice", UID.replace('-', "_")), bare_uid(UID));
        let paths = [
            format!("/kubepods/burstable/pod{UID}/{ID}"),
            format!("/kubepods/pod{UID}/crio-{ID}"),
            format!("/kubepods/burstable/pod{bare}/{ID}"),
            format!("/kubepods.slice/kubepods-burstable.slice/{slice}/cri-containerd-{ID}.scope"),
            format!("/kubepods.slice/{slice}/docker-{ID}.scope"),
            format!("/kubepods.slice/{slice}/crio-{ID}.scope/container"),
            format!("/system.slice/containerd.service/{slice}:cri-containerd:{ID}"),
            format!(
                "/system.slice/docker-{NODE}.scope/kubelet.slice/kubelet-{slice}/cri-containerd-{ID}.scope"
            ),
            format!("/../../kubepods-burstable.slice/{slice}/cri-containerd-{ID}.scope"),
        ];
        for path in paths {
            let parsed = CgroupPath::parse(&path);
            assert_eq!(
                (parsed.container_ids[0].as_str(), parsed.pod_uid.as_ref()),
                (ID, Some(&bare)),
                "{path}"
            );
        }
    }

    #[test]
    fn the_unit_is_the_nearest_service_scope_or_container_outside_a_pod() {
        for (path, unit) in [
            ("/system.slice/kubelet.service".into(), "kubelet.service"),
            (
                "/system.slice/system-postgresql.slice/postgresql@15-main.service/x".into(),
                "postgresql@15-main.service",
            ),
            ("/user.slice/user-1000.slice/user@1000.service/app.slice/sync.service".into(), "sync.service"),
            ("/user.slice/user-1000.slice/session-4.scope".into(), "session-4.scope"),
            (format!("/system.slice/docker-{ID}.scope"), "docker-8f1c0d6e5b4a"),
            (format!("/docker/{ID}"), "docker-8f1c0d6e5b4a"),
            (format!("/machine.slice/libpod-{ID}.scope/container"), "libpod-8f1c0d6e5b4a"),
            (format!("/libpod_parent/libpod-{ID}"), "libpod-8f1c0d6e5b4a"),
            (format!("/docker/{NODE}/system.slice/kubelet.service"), "kubelet.service"),
            (format!("/docker/{NODE}/kubepods/pod{UID}/{ID}"), ""),
            (format!("/kubepods/pod{UID}/docker-{ID}.scope"), ""),
            ("/system.slice".into(), ""),
        ] {
            assert_eq!(CgroupPath::parse(&path).unit, unit, "{path}");
        }
    }

    #[test]
    fn monitors_and_host_services_are_in_no_pod() {
        for path in [
            format!("/kubepods/pod{UID}/crio-conmon-{ID}.scope"),
            "/system.slice/podman.service".into(),
            "/".into(),
        ] {
            assert_eq!(
                CgroupPath { unit: String::new(), ..CgroupPath::parse(&path) },
                CgroupPath::default(),
                "{path}"
            );
        }
        assert_eq!(CgroupPath::parse(&format!("/docker/{NODE}/system.slice/kubelet.service")).pod_uid, None);
    }
}
