//! `cargo xtask vm`: the kernel tests on Debian's kernels, under QEMU's software emulation.

mod debian;
mod guest;

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::{
    architecture::Architecture,
    lab::Running,
    python,
    shell::{Run, target},
    tools,
};

/// The Go shop in a guest.
pub const GO_SHOP: &str = "/lab/shop";
/// The folder of the Python shop in a guest.
pub const PYTHON_SHOP: &str = "/lab/python/shop";
/// The interpreter of a guest.
pub const PYTHON: &str = "/usr/bin/python3.11";

const INIT: &str = include_str!("init.sh");
/// What the init script prints last if every test passed.
const PASSED: &str = "kleak-vm: passed";
/// The kernel's own ways of saying that something went wrong.
const SPLATS: [&str; 4] = ["BUG:", "WARNING: CPU", "Kernel panic", "Call Trace"];

/// Where a guest's kernel comes from.
#[derive(Clone, Copy)]
pub enum Kernel<'a> {
    /// A metapackage of Debian 12.
    Package(&'static str),
    /// The newest in Debian 13's backports whose release starts so.
    Backport(&'static str),
    /// A file.
    Image(&'a Path),
}

impl Kernel<'_> {
    /// Those that CI runs beside the oldest.
    pub const NEWER: [Self; 3] =
        [Self::Package("linux-image-6.12-cloud-amd64"), Self::Backport("6.18."), Self::Backport("7.")];

    /// Debian 12's oldest, whose verifier refuses the most. arm64 has fentry only from 6.4, and the tests require it.
    pub fn oldest(architecture: Architecture) -> Self {
        match architecture {
            Architecture::Amd64 => Self::Package("linux-image-cloud-amd64"),
            Architecture::Arm64 => Self::Package("linux-image-6.12-cloud-arm64"),
        }
    }

    fn image(self, architecture: Architecture) -> Result<PathBuf> {
        match self {
            Self::Package(name) => debian::kernel(architecture, name),
            Self::Backport(release) => debian::backport(architecture, release),
            Self::Image(path) => {
                path.canonicalize().with_context(|| format!("cannot use {}", path.display()))
            }
        }
    }
}

/// Runs the tests whose names contain a word of `filter` on each of `kernels` in turn. That takes one core.
pub fn run(architecture: Architecture, kernels: &[Kernel], filter: &str) -> Result<()> {
    let kernels = install(architecture, kernels)?;
    // Another run may be under way.
    let folder = tempfile::tempdir_in(target())?;
    let initramfs = initramfs(architecture, filter, folder.path())?;
    let verdicts: Vec<_> = kernels.iter().map(|kernel| boot(architecture, kernel, &initramfs)).collect();
    verdicts.into_iter().collect()
}

/// Installs the emulator and the guest's tools, and gives the image of each kernel.
pub fn install(architecture: Architecture, kernels: &[Kernel]) -> Result<Vec<PathBuf>> {
    tools::apt(&[guest::emulator(architecture).0, "cpio"])?;
    debian::userland(architecture)?;
    kernels.iter().map(|kernel| kernel.image(architecture)).collect()
}

fn initramfs(architecture: Architecture, filter: &str, folder: &Path) -> Result<PathBuf> {
    let (root, archive) = (folder.join("root"), folder.join("initramfs.cpio"));
    let binaries = guest::programs(architecture)?;
    Command::new("cp").arg("--archive").args([&debian::userland(architecture)?, &root]).run()?;
    fs::create_dir_all(root.join("lab"))?;
    for (name, binary) in binaries {
        fs::copy(binary, root.join("lab").join(name))?;
    }
    fs::create_dir(root.join("lab/python"))?;
    Command::new("cp").arg("-r").args([python::shop(), root.join("lab/python")]).run()?;
    fs::write(root.join("lab/filter"), filter)?;
    fs::write(root.join("init"), INIT)?;
    fs::set_permissions(root.join("init"), fs::Permissions::from_mode(0o755))?;
    let pack = "find . | cpio --quiet --create --format=newc --owner=0:0";
    Command::new("sh").args(["-c", pack]).current_dir(&root).stdout(fs::File::create(&archive)?).run()?;
    Ok(archive)
}

fn boot(architecture: Architecture, kernel: &Path, initramfs: &Path) -> Result<()> {
    let name = kernel.file_name().unwrap_or_default().to_string_lossy().replace("vmlinuz-", "");
    let mut qemu = Command::new("timeout");
    qemu.args(["--foreground", "30m"]).args(guest::emulator(architecture).1);
    // With a thread for each processor, one can run code that the other is patching, and dies of its `int3`.
    qemu.args(["-accel", "tcg,thread=single", "-smp", "2", "-m", "2G"]);
    qemu.args(["-nic", "none", "-nographic", "-monitor", "none", "-no-reboot"]);
    qemu.arg("-kernel").arg(kernel).arg("-initrd").arg(initramfs);
    // From Linux 7 on, full preemption can also interrupt a probe, so the tests run that way there.
    let preemption = if name.starts_with("7.") { "preempt=full" } else { "" };
    qemu.args([
        "-append",
        &format!("console={} quiet panic=-1 mitigations=off {preemption}", guest::console(architecture)),
    ]);
    let mut machine = Running::start(qemu.stdin(Stdio::null()).stdout(Stdio::piped()))?;

    let (mut passed, mut splat) = (false, None);
    for line in BufReader::new(machine.0.stdout.take().context("no pipe")?).split(b'\n') {
        // The firmware's control codes would clear the user's terminal.
        let line = String::from_utf8_lossy(&line?).replace(char::is_control, "");
        println!("[{name}] {line}");
        // A message of the kernel can share the line.
        passed |= line.contains(PASSED);
        splat = splat.or(SPLATS.into_iter().find(|splat| line.contains(splat)));
    }
    ensure!(splat.is_none(), "Linux {name} reported a fault: {splat:?}");
    ensure!(passed, "the kernel tests did not pass on Linux {name}");
    Ok(())
}
