//! `cargo xtask`: every developer task.

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", about = "Developer tasks of kleak")]
enum Task {}

fn main() -> anyhow::Result<()> {
    match Task::parse() {}
}
