//! `cargo xtask`: every developer task.

use std::{ffi::OsString, path::PathBuf};

use clap::Parser;
use xtask::{
    architecture::Architecture,
    bench, cluster, demo, deploy,
    dist::Dist,
    e2e, ebpf, field, image,
    lab::Janitor,
    licences, lint, package, prefetch, run, soak, test,
    vm::{self, Kernel},
    workload::Workload,
};

#[derive(Parser)]
#[command(name = "cargo xtask", about = "Developer tasks of kleak")]
enum Task {
    /// Build kleak and run it on this machine, through sudo unless root
    Run {
        /// Flags of `kleak agent`, or another command of kleak
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    #[command(hide = true)]
    Narrate(run::Narrate),
    /// Play three incidents beside their healthy twins, and show the verdicts
    Demo,
    /// Run the unit tests, the corpus and the tests on this kernel
    Test {
        /// Arguments for `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run the tests that need other releases of Go and Python, Java, Node, pytest or kubectl
    Compat {
        /// Only the tests whose names contain this
        filter: Option<String>,
    },
    /// Run the kernel tests on Debian's kernels under QEMU
    Vm {
        /// The guest's processor [default: this machine's]
        #[arg(long)]
        arch: Option<Architecture>,
        /// In place of the oldest kernel: Linux 6.12, 6.18, and the newest 7.x with full preemption
        #[arg(long, conflicts_with = "arch")]
        newer: bool,
        /// This kernel image. It needs BTF, and cgroups, namespaces, IPv6 and MPTCP built in
        #[arg(long, value_name = "FILE", conflicts_with = "newer")]
        kernel: Option<PathBuf>,
        /// Only the tests whose names contain one of these
        filters: Vec<String>,
    },
    /// Measure the cost beside tcplife and ss, on an otherwise idle machine
    Bench {
        /// The parts to run [default: all]
        parts: Vec<bench::Part>,
    },
    /// Churn pods, processes and connections around one slow leak, and check that the agent stays flat
    Soak {
        #[arg(long, default_value = "20m")]
        duration: humantime::Duration,
    },
    /// Play real software in the lab, and record it for the corpus under field/
    Field(field::Field),
    #[command(hide = true)]
    FieldOnNode(field::cluster::OnNode),
    /// Check dependencies, shell scripts, workflows, Go programs, test suites and the drivers of the corpus
    Lint,
    /// Install, side by side, what the checks of CI need
    Prefetch,
    /// Make the crates' archives, and try a kleak built from them alone
    Package,
    #[command(hide = true)]
    TryBinary { kleak: PathBuf },
    /// Build the container image, without a container engine
    Image {
        /// The image's name
        #[arg(long, default_value = image::DEFAULT_TAG)]
        tag: String,
        /// The processors to build for, as in amd64,arm64 [default: this machine's]
        #[arg(long, value_delimiter = ',')]
        arch: Vec<Architecture>,
    },
    /// Make the files of a release: archives for both processors, the image, the chart and checksums
    Dist(Dist),
    /// Gather the licences of kleak and of everything that its static binary holds
    Licences { folder: PathBuf },
    /// Render deploy/kleak.yaml from the chart
    Deploy {
        /// Change nothing: check the chart, the manifest, the alerts and the dashboard
        #[arg(long)]
        check: bool,
    },
    /// Run a command, or a shell, on a real Kubernetes node in private namespaces
    Cluster {
        #[arg(last = true, default_value = "bash")]
        command: Vec<OsString>,
    },
    #[command(hide = true)]
    ClusterInit {
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Test the image and the chart on that node, with real leaks and a real Prometheus
    E2e {
        /// After the installation, run only the cases with one of these in their name, and those that they need
        only: Vec<String>,
        /// Use this statically linked kleak and build none
        #[arg(long)]
        binary: Option<PathBuf>,
    },
    #[command(hide = true)]
    E2eCases { image: PathBuf, programs: PathBuf, only: Vec<String> },
    /// Rebuild the committed eBPF object from kleak-ebpf
    BuildEbpf {
        /// Change nothing: lint the kernel crate, and fail if the object differs from its sources
        #[arg(long)]
        check: bool,
    },
    /// Run inside a sandbox pod, as a process with this name
    #[command(hide = true)]
    Workload {
        name: OsString,
        #[command(subcommand)]
        workload: Workload,
    },
    /// Clean up after a lab when standard input ends
    #[command(hide = true)]
    Janitor { cgroup: PathBuf, folder: PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Run { arguments } => run::run(&arguments),
        Task::Narrate(narrate) => narrate.run(),
        Task::Demo => demo::run(),
        Task::Test { arguments } => test::run(&arguments),
        Task::Compat { filter } => test::compat(&filter.unwrap_or_default()),
        Task::Vm { arch, newer, kernel, filters } => {
            let architecture = arch.unwrap_or(Architecture::HOST);
            let kernels = match &kernel {
                Some(image) => &[Kernel::Image(image)],
                None if newer => &Kernel::NEWER[..],
                None => &[Kernel::oldest(architecture)],
            };
            vm::run(architecture, kernels, &filters.join(" "))
        }
        Task::Bench { parts } => bench::run(&parts),
        Task::Soak { duration } => soak::run(duration.into()),
        Task::Field(field) => field.run(),
        Task::FieldOnNode(on_node) => on_node.run(),
        Task::Lint => lint::run(),
        Task::Prefetch => prefetch::run(),
        Task::Package => package::run(),
        Task::TryBinary { kleak } => package::try_binary(kleak),
        Task::Image { tag, arch } => image::run(&tag, &arch),
        Task::Dist(dist) => dist.run(),
        Task::Licences { folder } => licences::collect(&Architecture::HOST.triple(), &folder),
        Task::Deploy { check: false } => deploy::render(),
        Task::Deploy { check: true } => deploy::check(),
        Task::Cluster { command } => cluster::run(&command),
        Task::ClusterInit { command } => cluster::init(&command),
        Task::E2e { binary, only } => e2e::run(binary, &only),
        Task::E2eCases { image, programs, only } => e2e::cases(&image, &programs, &only),
        Task::BuildEbpf { check: false } => ebpf::build(),
        Task::BuildEbpf { check: true } => ebpf::check(),
        Task::Workload { name, workload } => workload.run(&name),
        Task::Janitor { cgroup, folder } => Janitor::work(&cgroup, &folder),
    }
}
