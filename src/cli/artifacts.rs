//! `podreeve artifacts`: what Podreeve's own containers run in a pod that has artifacts.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use podreeve_engine::pod::OWN_EXECUTOR_PATH;
use podreeve_engine::pod::transfer::Receipt;

use crate::helper::artifacts::ArtifactTransfer;

const TERMINATION_MESSAGE: &str = "/dev/termination-log";

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Fetch the step's inputs
    Fetch {
        /// First copy the executor into this folder
        #[arg(long, value_name = "DIR")]
        install: Option<PathBuf>,
    },
    /// Store the outputs and the logs that the executors have left for it
    Store {
        /// Store only the latest snapshot of the step's checkpoint
        #[arg(long)]
        snapshot: bool,
    },
    /// Delete artifacts from their stores
    Delete,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    let succeeded = match arguments {
        Arguments::Fetch { install } => {
            fetch(install.as_deref()).inspect_err(|reason| report(reason)).is_ok()
        }
        Arguments::Store { snapshot: false } => store(),
        Arguments::Store { snapshot: true } => {
            let saved = ArtifactTransfer::from_environment().and_then(|transfer| transfer.save_snapshot());
            saved.inspect_err(|reason| _ = writeln!(io::stderr(), "{reason}")).is_ok()
        }
        Arguments::Delete => {
            let deleted = ArtifactTransfer::from_environment().and_then(|transfer| transfer.delete());
            deleted.inspect_err(|reason| report(reason)).is_ok()
        }
    };
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn fetch(install: Option<&Path>) -> Result<(), String> {
    if let Some(folder) = install {
        let done = Command::new(OWN_EXECUTOR_PATH).arg("install").arg(folder).output();
        let done = done.map_err(|error| format!("cannot run {OWN_EXECUTOR_PATH}: {error}"))?;
        if !done.status.success() {
            return Err(String::from_utf8_lossy(&done.stderr).into());
        }
    }
    ArtifactTransfer::from_environment()?.fetch()
}

fn report(reason: &str) {
    _ = writeln!(io::stderr(), "{reason}");
    _ = File::options().write(true).open(TERMINATION_MESSAGE).and_then(|mut file| write!(file, "{reason}"));
}

/// Prints a receipt for each stored artifact and for the first failure. Later failures go to standard error,
/// so that the record of a step that stored nothing stays small.
fn store() -> bool {
    let mut succeeded = true;
    let mut print_receipt = |receipt: Receipt| match receipt {
        Receipt::Failed(reason) if !std::mem::replace(&mut succeeded, false) => {
            _ = writeln!(io::stderr(), "{reason}")
        }
        receipt => succeeded &= writeln!(io::stdout(), "{}", serde_json::json!(receipt)).is_ok(),
    };
    match ArtifactTransfer::from_environment() {
        Ok(transfer) => transfer.store(print_receipt),
        Err(reason) => print_receipt(Receipt::Failed(reason)),
    }
    succeeded
}
