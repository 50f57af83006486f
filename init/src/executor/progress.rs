//! Reports the `N/M` that the command writes to `$ARGO_PROGRESS_FILE`.
//!
//! The folder is watched with dnotify, which raises a signal. inotify would take one of the 128 instances that
//! a user has on the whole node, for every step, and `kubectl logs -f` fails when root's have run out.

use std::convert::Infallible;
use std::fs::File;
use std::future::pending;
use std::path::{Path, PathBuf};
use std::time::Duration;

use podreeve_protocol::{PROGRESS_VARIABLE, Report};
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::environment::Environment;
use super::{sys, termination_log};

/// Each report may cost a write of the workflow, so they are at least this far apart.
const INTERVAL: Duration = Duration::from_secs(3);

/// `None` if the variable is not set, or names something like `/dev/null`.
pub fn file(environment: &Environment) -> Option<PathBuf> {
    environment.get(PROGRESS_VARIABLE).map(PathBuf::from).filter(|file| file.is_file() || !file.exists())
}

/// Runs for as long as the command does. `changed` tells of each signal from dnotify.
pub async fn follow(file: Option<&Path>, changed: &Notify, report: &watch::Sender<Report>) -> Infallible {
    let Some(file) = file else { return pending().await };
    loop {
        // Before the file is read, so that no write is missed. A kernel that has no dnotify is polled.
        let watched =
            file.parent().and_then(|folder| File::open(folder).ok()).filter(sys::signal_next_change);
        if update(file, report) || watched.is_none() {
            sleep(INTERVAL).await;
        } else {
            changed.notified().await;
            // The first change is often the truncation that precedes the write.
            sleep(INTERVAL / 10).await;
        }
    }
}

/// Puts the file's last valid line in the report. Returns whether that is new.
pub fn update(file: &Path, report: &watch::Sender<Report>) -> bool {
    let is_valid = |line: &&str| {
        let numbers = line.split_once('/').map(|(done, total)| (done.parse::<u32>(), total.parse::<u32>()));
        matches!(numbers, Some((Ok(done), Ok(total))) if total > 0 && done <= total)
    };
    let text = termination_log::end_of(file).unwrap_or_default();
    let Some(line) = text.lines().map(str::trim).rfind(is_valid) else { return false };
    report.send_if_modified(|report| report.progress.replace(line.into()).as_deref() != Some(line))
}
