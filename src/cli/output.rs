//! Standard output and standard error, with colours only where they are wanted.
//!
//! A reader that has seen enough, such as `head`, is no error, and changes no exit status.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use podreeve_model::manifest::Diagnostic;
use podreeve_model::text::printable;
use serde::Serialize;

use crate::terminal::diagnostic;

static CLOSED: AtomicBool = AtomicBool::new(false);

#[derive(Debug, thiserror::Error)]
#[error("cannot write the output: {0}")]
pub struct Error(io::Error);

/// Text for people. Its colours are dropped off a terminal, and under `NO_COLOR`.
pub fn print(text: impl Display) -> Result<(), Error> {
    write(anstream::stdout().lock(), text.to_string().as_bytes())
}

/// Data for programs, exactly as it is.
pub fn print_bytes(bytes: &[u8]) -> Result<(), Error> {
    write(io::stdout().lock(), bytes)
}

/// Prints what a command did to one workflow.
pub fn print_result(workflow: &str, result: &str) -> Result<(), Error> {
    print(printable(&format!("workflow {workflow} {result}")) + "\n")
}

pub fn print_json(value: &impl Serialize) -> Result<(), Error> {
    let json = serde_json::to_string_pretty(value).map_err(|error| Error(error.into()))?;
    print_bytes((json + "\n").as_bytes())
}

/// Whether the reader has left, so that a command which only prints can stop.
pub fn is_closed() -> bool {
    CLOSED.load(Ordering::Relaxed)
}

pub fn error(message: impl Display) {
    _ = writeln!(anstream::stderr(), "\x1b[1;31merror\x1b[0m: {}", printable(&message.to_string()));
}

pub fn warn(message: impl Display) {
    _ = writeln!(anstream::stderr(), "\x1b[1;33mwarning\x1b[0m: {}", printable(&message.to_string()));
}

pub fn warn_unmentioned(parameters: &[String]) {
    parameters.iter().for_each(|name| warn(format!("the manifests do not mention the parameter {name:?}")));
}

/// Says that `why` or `timeline` answers without the workflow's pods.
pub fn warn_pods_forbidden(error: impl Display) {
    warn(format!("going by the workflow alone, without its pods: {error}"));
}

/// Prints the problems on standard error, and returns whether any of them is an error.
pub fn problems(problems: &[Diagnostic]) -> bool {
    _ = problems.iter().try_for_each(|problem| diagnostic::write(problem, &mut anstream::stderr().lock()));
    problems.iter().any(Diagnostic::is_error)
}

/// Prints a remark on standard error, because it is not part of the result.
pub fn note(message: impl Display) {
    _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
}

fn write(mut stream: impl Write, bytes: &[u8]) -> Result<(), Error> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        written => written.map_err(Error),
    }
}
