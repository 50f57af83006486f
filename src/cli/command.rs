//! Runs a subcommand on an async runtime, and turns its result into an exit status.

use std::process::ExitCode;

use super::output;

/// The exit status when a command could not do what was asked. 1 is kept for a workflow that has failed.
pub const EXIT_ERROR: u8 = 2;

/// An error is only ever printed, so its type does not matter.
pub type CommandResult<T = ExitCode> = Result<T, Box<dyn std::error::Error>>;

/// Runs a subcommand to its end, and prints its error as one line.
pub fn run(command: impl Future<Output = CommandResult>) -> ExitCode {
    let outcome = tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
        let outcome = runtime.block_on(command);
        // Dropping the runtime would wait for its threads, and a name lookup or a read may never return.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| Err(error.into())).unwrap_or_else(|error| {
        output::error(error);
        EXIT_ERROR.into()
    })
}
