//! The command line, with one file for each subcommand.

#[cfg(target_os = "linux")]
mod artifacts;
mod controller;
mod lint;
pub mod output;
mod perform;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
mod submission;
pub mod verb;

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
    /// Run a workflow on this machine, with no cluster
    #[cfg(target_os = "linux")]
    #[command(after_help = "Exit status: 0 if it succeeded, 1 if it failed, 2 if nothing ran.")]
    Run(run::Arguments),
    /// Report every problem in manifests, with no cluster
    #[command(after_help = "Exit status: 0 if there is no error, 1 if there is one, 2 for bad usage.")]
    Lint(lint::Arguments),
    /// Serve the workflows of a Kubernetes cluster
    Controller(controller::Arguments),
    #[command(name = crate::pod::task::SUBCOMMAND, hide = true)]
    Perform(perform::Arguments),
    #[cfg(target_os = "linux")]
    #[command(hide = true, subcommand)]
    Artifacts(artifacts::Arguments),
}

/// Starts no thread and no runtime: a subcommand may need to be alone in its process to enter new
/// namespaces.
pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Some(status) = crate::local::act_as_helper() {
        return status;
    }
    match Cli::parse().command {
        #[cfg(target_os = "linux")]
        Command::Run(arguments) => run::run(&arguments),
        Command::Perform(arguments) => perform::run(&arguments),
        Command::Lint(arguments) => lint::run(&arguments),
        Command::Controller(arguments) => controller::run(&arguments),
        #[cfg(target_os = "linux")]
        Command::Artifacts(arguments) => artifacts::run(&arguments),
    }
}
