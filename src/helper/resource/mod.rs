//! What the pod of a `resource` or an `http` template runs, as `podreeve perform FILE`.
//!
//! The file holds a [`Task`]. Outputs, and the reason for a failure, are files beside it, which the
//! executor collects like any others.

mod actions;
mod api;
mod http;
mod jq;
mod json_path;
mod step;
mod targets;
mod wait;

use std::path::Path;
use std::process::ExitCode;
use std::{fs, io};

use podreeve_engine::pod::task::{REASON_FILE, Task, Work};
use podreeve_model::manifest::FlagError;

use crate::kubernetes::StatusReason;

/// What Argo's executor exits with when such a step fails. Retry expressions may look for it.
const FAILED: u8 = 64;
/// Short enough to fit in a termination message beside the rest of the record.
const REASON_LIMIT: usize = 1000;

#[derive(Debug, thiserror::Error)]
enum Error {
    /// The template is at fault, and the message says where.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Flags(#[from] FlagError),
    #[error("cannot use {0}: {1}")]
    File(String, io::Error),
    /// The API server refused, and a retry would not help.
    #[error("{message}")]
    Refused { reason: StatusReason, message: String },
    /// The request may have taken effect, and a retry may succeed.
    #[error("{0}")]
    Transient(String),
    /// The work was done, and its outcome is a failure.
    #[error("{0}")]
    Failed(String),
}

/// With a kube `context`, this is a local run's step, and acts with the user's own credentials.
pub fn perform(task_file: &Path, context: Option<&str>) -> ExitCode {
    let folder = task_file.parent().unwrap_or(Path::new("."));
    let Err(error) = attempt(task_file, folder, context) else { return ExitCode::SUCCESS };
    let mut reason = error.to_string();
    eprintln!("{reason}");
    if reason.len() > REASON_LIMIT {
        reason.truncate(reason.floor_char_boundary(REASON_LIMIT));
        reason.push_str("... (the log has the rest)");
    }
    if let Err(error) = write(folder, REASON_FILE, reason.as_bytes()) {
        eprintln!("{error}");
    }
    FAILED.into()
}

fn attempt(task_file: &Path, folder: &Path, context: Option<&str>) -> Result<(), Error> {
    let task: Task = serde_json::from_str(&read(task_file)?)
        .map_err(|error| Error::Invalid(format!("the instructions cannot be read: {error}")))?;
    crate::network::tls::install_provider();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::File("an event loop".into(), error))?;
    let outcome = match &task.work {
        Work::Resource(resource) => runtime.block_on(step::run(resource, &task, folder, context)),
        Work::Http(request) => runtime.block_on(http::run(request, task.result_wanted, folder)),
    };
    // A DNS look-up that has timed out may still block a thread, which must not delay the exit.
    runtime.shutdown_background();
    outcome
}

fn read(path: &Path) -> Result<String, Error> {
    fs::read_to_string(path).map_err(|error| Error::File(path.display().to_string(), error))
}

/// The executor cuts one newline from the end of a value, so one is added.
fn write(folder: &Path, name: &str, value: &[u8]) -> Result<(), Error> {
    let path = folder.join(name);
    fs::write(&path, [value, b"\n"].concat()).map_err(|error| Error::File(path.display().to_string(), error))
}
