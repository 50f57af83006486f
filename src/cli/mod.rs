//! The command line, with one file for each subcommand.

mod lint;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs Argo Workflows manifests, on Kubernetes or on one machine
#[derive(Parser)]
#[command(name = "podreeve", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Report every problem in manifests, with no cluster
    #[command(after_help = "Exit status: 0 if there is no error, 1 if there is one, 2 for bad usage.")]
    Lint(lint::Arguments),
}

/// Starts no thread and no runtime: a subcommand may need to be alone in its process to enter new
/// namespaces.
pub fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Lint(arguments) => lint::run(&arguments),
    }
}
