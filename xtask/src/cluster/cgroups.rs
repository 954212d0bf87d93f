//! The node's own cgroup, in each hierarchy that the machine has.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};

use crate::shell::{Run, eventually};

const MOUNTS: &str = "/sys/fs/cgroup";

/// By default a whole cgroup gets as much processor time as one busy process beside it, and the workloads of a starved
/// node leak too slowly to be found. These give it the weight of ten processes, in cgroup v1 and v2.
const CPU_WEIGHTS: [(&str, &str); 2] = [("cpu.shares", "10240"), ("cpu.weight", "1000")];

/// One line of `/proc/self/cgroup`.
pub struct Hierarchy {
    /// As in `cpu,cpuacct` or `name=systemd`. Empty for cgroup v2.
    pub controllers: String,
    /// Where it is mounted, by convention.
    pub mount: PathBuf,
    /// Our cgroup in it.
    current: PathBuf,
}

impl Hierarchy {
    pub fn all() -> Result<Vec<Self>> {
        let lines = fs::read_to_string("/proc/self/cgroup")?;
        let hybrid = lines.lines().count() > 1;
        let parse = |line: &str| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let mount = Path::new(MOUNTS).join(match controllers {
                "" if hybrid => "unified",
                _ => controllers.trim_start_matches("name="),
            });
            Some(Self {
                controllers: controllers.into(),
                current: mount.join(path.trim_start_matches('/')),
                mount,
            })
        };
        lines
            .lines()
            .map(|line| parse(line).with_context(|| format!("cannot read the cgroup {line}")))
            .collect()
    }

    /// The machine has cgroup v2 and nothing else.
    pub fn is_alone(&self) -> bool {
        self.mount == Path::new(MOUNTS)
    }
}

/// Removes the cgroups when dropped.
pub struct Cgroups {
    folders: Vec<PathBuf>,
    /// Lists them, for the next start to remove should this process be killed.
    record: PathBuf,
}

impl Cgroups {
    pub fn create(record: &Path) -> Result<Self> {
        // Dropping removes the cgroups that a killed run has left behind.
        let left_over = fs::read_to_string(record).unwrap_or_default();
        drop(Self { folders: left_over.lines().map(PathBuf::from).collect(), record: record.into() });

        let mut cgroups = Self { folders: Vec::new(), record: record.into() };
        for hierarchy in Hierarchy::all()? {
            // A v2 cgroup that has processes, as ours does, cannot give controllers to a child. The root can.
            let parent = if hierarchy.is_alone() { &hierarchy.mount } else { &hierarchy.current };
            let folder = parent.join(format!("kleak-cluster-{}", std::process::id()));
            fs::create_dir(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
            cgroups.folders.push(folder.clone());
            fs::write(
                record,
                cgroups.folders.iter().map(|folder| folder.to_string_lossy() + "\n").collect::<String>(),
            )?;
            // Only the hierarchy with the processor's controller has such a file.
            for (file, weight) in CPU_WEIGHTS.iter().filter(|(file, _)| folder.join(file).exists()) {
                fs::write(folder.join(file), weight)?;
            }
            if hierarchy.controllers.split(',').any(|name| name == "cpuset") {
                // A v1 cpuset starts without CPUs, and takes no process until it has some.
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    fs::write(folder.join(file), fs::read(parent.join(file))?)?;
                }
                fs::write(folder.join("cgroup.clone_children"), "1")?;
            }
        }
        Ok(cgroups)
    }

    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        // The kernel takes a moment to end the node's processes.
        let removed = eventually(Duration::from_secs(30), || {
            self.folders.iter().filter(|folder| folder.exists()).try_for_each(|folder| {
                Command::new("find").arg(folder).args(["-type", "d", "-delete"]).read().map(drop)
            })
        });
        match removed {
            Ok(()) => drop(fs::remove_file(&self.record)),
            Err(error) => eprintln!("cannot remove the cluster's cgroups: {error:#}"),
        }
    }
}
