//! `podreeve completion`: a script that teaches a shell the subcommands and their flags.

use std::process::ExitCode;

use clap::{Command, CommandFactory};
use clap_complete::Shell;

use super::command::CommandResult;
use super::output;

#[derive(clap::Args)]
pub struct Arguments {
    shell: Shell,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let (all, mut script) = (super::Cli::command(), Vec::new());
    // clap_complete would offer the hidden subcommands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
    let root = Command::new("podreeve").version(env!("CARGO_PKG_VERSION")).args(all.get_arguments());
    let mut command = root.subcommands(shown);
    clap_complete::generate(arguments.shell, &mut command, "podreeve", &mut script);
    output::print_bytes(&script)?;
    Ok(ExitCode::SUCCESS)
}
