//! The `kleak` command.

fn main() -> std::process::ExitCode {
    kleak_agent::main()
}
