//! How a container's command ended, and what it left.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Millis;

/// Written once, after the command and everything that it started have ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub cause: Cause,
    /// The deadline was that for a stall. It has no cause of its own, which an earlier controller could not read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stalled: bool,
    /// The executor of a warm pod has ended without taking any start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unused: bool,
    /// The executor of a reused pod has ended, and the outcome of each item that it took is stored. So an item that
    /// the workflow still waits for has not run here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all_stored: bool,
    /// 0 to 255, and 128+N after signal N. Absent if the command was not tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// What the cause and the code do not say, such as which file was not found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The signals that were sent to the executor before the command ended, each once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Millis>,
    /// When it was told to stop, if that came before its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_at: Option<Millis>,
    pub finished_at: Millis,
    #[serde(default)]
    pub peak_memory_bytes: u64,
    #[serde(default)]
    pub cpu_millis: u64,
    /// Standard output less one trailing newline, if the spec asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Captured>,
    /// The spec's outputs by name, each less one trailing newline.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, Captured>,
}

impl Record {
    /// Whether the command ran to its own end, with status 0.
    pub fn has_succeeded(&self) -> bool {
        (self.cause, self.exit_code) == (Cause::Exited, Some(0))
    }
}

/// The first thing that made the command end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// Its own exit or crash. That includes 126 and 127, for a command that cannot be run.
    Exited,
    /// The kernel killed it for memory.
    OutOfMemory,
    /// The executor was sent TERM or the stop signal.
    Signalled,
    /// A terminate directive.
    Stopped,
    /// The spec's deadline, or a stall.
    Deadline,
    /// The containers that it follows had ended.
    Followed,
    /// A container that it comes after did not succeed, so it was not tried.
    Skipped,
    /// The executor could not do its own work, or refused a second start. The message says which.
    Failed,
}

/// One output value, or why there is none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Captured {
    Value(String),
    /// The reason, which names the file or the limit.
    Unavailable(String),
    /// It exists, but did not fit in the termination message.
    Withheld,
}
