//! The command line. Each subcommand has a file that parses its flags, calls [`crate::service`] and prints the answer.

// The subcommands.
mod archive;
#[cfg(target_os = "linux")]
mod artifacts;
mod completion;
mod controller;
#[cfg(target_os = "linux")]
mod cp;
mod cron;
#[cfg(unix)]
mod debug;
mod delete;
mod get;
mod history;
mod lint;
mod list;
mod logs;
mod node;
mod perform;
#[cfg(target_os = "linux")]
mod render;
mod restart;
mod resubmit;
mod resume;
mod retry;
#[cfg(target_os = "linux")]
mod retry_local;
#[cfg(target_os = "linux")]
mod run;
mod server;
mod stop;
mod submit;
mod suspend;
mod template;
mod timeline;
mod top;
mod ui;
mod wait;
mod watch;
mod why;

// Flags that several of them take.
mod config;
mod definitions;
#[cfg(target_os = "linux")]
mod files;
mod follow;
mod overrides;
mod parameters;
mod selection;
mod source;

// Running them, and printing.
mod batch;
mod command;
mod describe;
mod format;
mod live;
mod output;
mod process;
#[cfg(unix)]
mod shell;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use podreeve_model::manifest::Kind;

/// Runs Argo Workflows manifests, on Kubernetes or on one machine
#[derive(Parser)]
#[command(name = "podreeve", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Write no colours, as NO_COLOR does
    #[arg(long, global = true, display_order = 100)]
    no_color: bool,

    /// On a cluster, work with the controller that has this instanceID [default: $ARGO_INSTANCEID]
    #[arg(long, global = true, value_name = "ID", display_order = 99)]
    instanceid: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a workflow on this machine, with no cluster
    #[cfg(target_os = "linux")]
    #[command(after_help = "Exit status: 0 if it succeeded, 1 if it failed, 2 if nothing ran.")]
    Run(run::Arguments),
    /// Hold a workflow's steps, open a shell in one, or let them go
    #[cfg(unix)]
    #[command(after_help = "With no flag, it lists the holds.")]
    Debug(debug::Arguments),
    /// Print the pods that a workflow would create, with nothing run
    #[cfg(target_os = "linux")]
    Render(render::Arguments),
    /// Report every problem in manifests, with no cluster
    #[command(after_help = "Exit status: 0 if there is no error, 1 if there is one, 2 for bad usage.")]
    Lint(lint::Arguments),
    /// Start workflows on a cluster
    Submit(Box<submit::Arguments>),
    /// List workflows, newest first
    #[command(alias = "ls")]
    List(list::Arguments),
    /// Show a workflow and its steps
    Get(get::Arguments),
    /// Show what a workflow's steps have written
    Logs(logs::Arguments),
    /// Show a workflow's steps as they run
    Watch(watch::Arguments),
    /// Say what a workflow or a pod is waiting for, or why it failed
    Why(why::Arguments),
    /// Show where a workflow's time went
    Timeline(timeline::Arguments),
    /// Show what a workflow's steps use of CPU and memory, and the requests that would fit
    Top(top::Arguments),
    /// Wait for workflows to end
    #[command(after_help = "Exit status: 0 if all succeeded, 1 if one did not, 2 if that cannot be told.")]
    Wait(wait::Arguments),
    /// End workflows, and run their exit handlers
    Stop(stop::Stop),
    /// End workflows, with no exit handlers
    Terminate(stop::Terminate),
    /// Start no more of a workflow's steps until it is resumed
    Suspend(selection::Targets),
    /// Let a suspended workflow, or its suspended steps, go on
    Resume(resume::Arguments),
    /// Run a workflow's failed steps again
    Retry(retry::Arguments),
    /// End a step's running attempt and start another, with no retry used
    Restart(restart::Arguments),
    /// Start a new workflow from an earlier one
    Resubmit(resubmit::Arguments),
    /// Delete workflows, with their pods
    Delete(delete::Arguments),
    /// Change a workflow's suspended steps
    Node(node::Arguments),
    /// Copy a workflow's output artifacts into a folder
    #[cfg(target_os = "linux")]
    Cp(cp::Arguments),
    /// Work with the workflows that are kept in a database
    Archive(Box<archive::Arguments>),
    /// Show how each step of a template has fared over its latest archived runs
    History(history::Arguments),
    /// Manage WorkflowTemplates
    Template(template::Arguments),
    /// Manage ClusterWorkflowTemplates
    #[command(aliases = ["cwftmpl", "cwft"])]
    ClusterTemplate(template::Arguments),
    /// Manage CronWorkflows
    Cron(Box<cron::Arguments>),
    /// Print a shell's completion script
    #[command(after_help = "For example, in ~/.bashrc: source <(podreeve completion bash)")]
    Completion(completion::Arguments),
    /// Serve the workflows of a Kubernetes cluster
    Controller(controller::Arguments),
    /// Serve Argo's API and the web pages, and archive finished workflows
    Server(server::Arguments),
    /// Open the web pages on this machine, with your own rights
    Ui(ui::Arguments),
    #[command(name = podreeve_engine::pod::task::SUBCOMMAND, hide = true)]
    Perform(perform::Arguments),
    #[cfg(target_os = "linux")]
    #[command(hide = true, subcommand)]
    Artifacts(artifacts::Arguments),
}

/// Starts no thread and no runtime: a subcommand may need to be alone in its process to enter new
/// namespaces.
pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Some(status) = crate::local::run_if_subprocess() {
        return status;
    }
    let Cli { command, no_color, instanceid } = Cli::parse();
    if no_color {
        anstream::ColorChoice::Never.write_global();
    }
    match command {
        #[cfg(target_os = "linux")]
        Command::Run(arguments) => run::run(&arguments),
        #[cfg(unix)]
        Command::Debug(arguments) => command::run(debug::run(arguments)),
        #[cfg(target_os = "linux")]
        Command::Render(arguments) => command::run(async { render::run(&arguments) }),
        Command::Perform(arguments) => perform::run(&arguments),
        Command::Lint(arguments) => lint::run(&arguments),
        Command::Submit(arguments) => command::run(submit::run(*arguments)),
        Command::List(arguments) => command::run(list::run(arguments)),
        Command::Get(arguments) => command::run(get::run(arguments)),
        Command::Logs(arguments) => command::run(logs::run(arguments)),
        Command::Watch(arguments) => command::run(watch::run(arguments)),
        Command::Why(arguments) => command::run(why::run(arguments)),
        Command::Timeline(arguments) => command::run(timeline::run(arguments)),
        Command::Top(arguments) => command::run(top::run(arguments)),
        Command::Restart(arguments) => command::run(restart::run(arguments)),
        Command::Wait(arguments) => command::run(wait::run(arguments)),
        Command::Stop(arguments) => command::run(stop::stop(arguments)),
        Command::Terminate(arguments) => command::run(stop::terminate(arguments)),
        Command::Suspend(arguments) => command::run(suspend::run(arguments)),
        Command::Resume(arguments) => command::run(resume::run(arguments)),
        #[cfg(target_os = "linux")]
        Command::Retry(arguments) if arguments.local => retry::run_local(&arguments),
        Command::Retry(arguments) => command::run(retry::run(arguments)),
        Command::Resubmit(arguments) => command::run(resubmit::run(arguments)),
        Command::Delete(arguments) => command::run(delete::run(arguments)),
        Command::Node(arguments) => command::run(node::run(arguments)),
        #[cfg(target_os = "linux")]
        Command::Cp(arguments) => command::run(cp::run(arguments)),
        Command::Template(arguments) => command::run(template::run(Kind::WorkflowTemplate, arguments)),
        Command::ClusterTemplate(arguments) => {
            command::run(template::run(Kind::ClusterWorkflowTemplate, arguments))
        }
        Command::Archive(arguments) => command::run(archive::run(*arguments)),
        Command::History(arguments) => command::run(history::run(arguments)),
        Command::Ui(arguments) => ui::run(&arguments),
        Command::Server(arguments) => server::run(&arguments),
        Command::Cron(arguments) => command::run(cron::run(*arguments)),
        Command::Completion(arguments) => command::run(completion::run(arguments)),
        Command::Controller(_) if instanceid.is_some() => {
            command::run(async { Err("the controller takes its instanceID from its ConfigMap".into()) })
        }
        Command::Controller(arguments) => controller::run(&arguments),
        #[cfg(target_os = "linux")]
        Command::Artifacts(arguments) => artifacts::run(&arguments),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_clash() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
