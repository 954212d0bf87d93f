//! `cargo xtask`: every developer task.

use std::{ffi::OsString, path::PathBuf};

use clap::Parser;
use xtask::{cluster, deploy, e2e, image};

#[derive(Parser)]
#[command(name = "cargo xtask", about = "Developer tasks of kleak")]
enum Task {
    /// Build the container image, without a container engine
    Image {
        /// The image's name
        #[arg(long, default_value = image::DEFAULT_TAG)]
        tag: String,
    },
    /// Render deploy/kleak.yaml from the chart
    Deploy {
        /// Change nothing: check the chart, the manifest, the alerts and the plugin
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
        /// Use this statically linked kleak and build none
        #[arg(long)]
        binary: Option<PathBuf>,
    },
    #[command(hide = true)]
    E2eCases { image: PathBuf, programs: PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Image { tag } => image::run(&tag),
        Task::Deploy { check: false } => deploy::render(),
        Task::Deploy { check: true } => deploy::check(),
        Task::Cluster { command } => cluster::run(&command),
        Task::ClusterInit { command } => cluster::init(&command),
        Task::E2e { binary } => e2e::run(binary),
        Task::E2eCases { image, programs } => e2e::cases(&image, &programs),
    }
}
