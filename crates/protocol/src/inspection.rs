//! What `podreeve-init inspect` prints: the processes of the container in which it runs.

use serde::{Deserialize, Serialize};

use super::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inspection {
    /// The signal that asks the command to end, such as `SIGTERM`.
    pub stop_signal: String,
    /// The executor's descendants, each before its children. `kubectl exec` sessions and hooks are not among them.
    pub processes: Vec<Process>,
    /// How many more there are.
    pub omitted: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// What a container's processes have used since its start, including those that have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub time: Millis,
    pub cpu_millis: u64,
    /// What it holds now.
    pub memory_bytes: u64,
    /// Through `read` and `write`, whether of files, pipes or sockets.
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// How long it has been idle, at least. `None` if the kernel does not tell, or nothing runs.
    pub idle_millis: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Process {
    pub pid: i32,
    /// 0 for the executor's own children: the command, and orphans.
    pub depth: usize,
    /// The beginning of its command line. The process chose it, so it may hold control characters.
    pub command: String,
    pub state: ProcessState,
    pub on_stop: Reaction,
    /// Such as `a child`, if it sleeps and the kernel tells why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
    pub resident_bytes: u64,
    pub cpu_millis: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProcessState {
    Running,
    /// It waits in the kernel, as for a disk, where even KILL may not reach it.
    Uninterruptible,
    /// By a signal or a debugger.
    Stopped,
    /// It has ended, and its parent has not reaped it.
    Zombie,
    #[serde(other)]
    Sleeping,
}

/// What a process does about the stop signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reaction {
    /// Only KILL will end it.
    Ignores,
    /// It has a handler, which may or may not end it.
    Handles,
    /// It keeps the signal waiting, perhaps to read it when it chooses.
    Blocks,
    /// The kernel's default applies, which for TERM ends it.
    #[serde(other)]
    Default,
}
