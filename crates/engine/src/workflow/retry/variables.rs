//! The variables `retries` and `lastRetry.*`.

use podreeve_model::status::Node;

use crate::workflow::variables::Locals;

pub fn variables(retries: usize, last: Option<&Node>) -> Locals {
    let mut locals = Locals::default();
    let exit_code = |last: &Node| last.outputs.as_ref().and_then(|outputs| outputs.exit_code.clone());
    let seconds = |last: &Node| Some(last.finished_at?.duration_since(last.started_at?).as_secs());
    locals.set("retries", retries.to_string());
    locals.set("lastRetry.exitCode", last.map_or("0".into(), |last| exit_code(last).unwrap_or("-1".into())));
    locals.set("lastRetry.status", last.map(|last| last.phase.to_string()).unwrap_or_default());
    locals.set("lastRetry.duration", last.and_then(seconds).unwrap_or(0).to_string());
    locals.set("lastRetry.message", last.map_or("", |last| &last.message));
    locals
}
