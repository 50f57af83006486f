//! What an unfinished node or workflow waits for, and the words in which it says so.
//!
//! A node has no field for that, so its message is the record. Each wait's words are given once, and
//! serve both to write the message and to read it back.

use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};

/// Declares [`Wait`]. A variant's fields must be in the order in which its words name them.
macro_rules! waits {
    ($($(#[$meta:meta])* $name:ident $({ $($field:ident: $type:ty),* })? = $words:literal,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Wait {
            $($(#[$meta])* $name $({ $($field: $type),* })?,)*
        }

        impl fmt::Display for Wait {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$name $({ $($field),* })? => write!(f, $words),)*
                }
            }
        }

        impl Wait {
            /// The first wait, in the order declared, whose words these are.
            pub fn read(message: &str) -> Option<Self> {
                None$(.or_else(|| {
                    let mut _values = values($words, message)?.into_iter();
                    Some(Self::$name $({ $($field: _values.next()?.parse().ok()?),* })?)
                }))*
            }
        }
    };
}

waits! {
    /// The setting is `parallelism` or `namespaceParallelism`.
    Postponed { setting: String, limit: usize } =
        "Workflow processing has been postponed: the controller's {setting} is {limit}",
    WorkflowSlot { limit: i64 } = "waiting for a slot: the workflow's parallelism is {limit}",
    TemplateSlot { limit: i64 } = "waiting for a slot: the template's parallelism is {limit}",
    WorkflowSuspended = "the workflow is suspended",
    Resume = "suspended until resumed",
    Timer { until: Timestamp } = "suspended until {until}",
    Backoff { pause: SignedDuration } = "Backoff for {pause:#}",

    LockTaken { lock: String, free: usize, size: usize } =
        "Waiting for {lock} lock. Lock status: {free}/{size}",
    LockSize { lock: String } = "Waiting for {lock} lock: its size is being read",
    /// The claim has had no answer yet, or is behind others of the same workflow.
    LockClaimed { lock: String } = "Waiting for {lock} lock",

    Uncreated = "waiting for its pod to be created",
    /// The API server has said "not now".
    CreateRefused { refusal: String } = "waiting to create its pod: {refusal}",
    Entrypoint { image: String } = "looking up the entrypoint of image {image}",
    NameTaken { pod: String } = "waiting for an earlier pod named {pod} to go",
    Doubt = "waiting to be sure that no pod was created",
    Search { failure: String } = "waiting to look for its pod: {failure}",
    Replacing { which: String, cause: String } = "replacing {which}: {cause}",
    Unscheduled = "waiting to be scheduled",
    Initializing = "PodInitializing",
    InitContainer { container: String } = "PodInitializing: waiting for init container {container}",

    LocalPull { image: String } = "pulling image {image}",
    LocalTurn { places: usize } = "waiting for a turn: this machine starts {places} steps at a time",
    LocalMemory { mebibytes: u64 } = "waiting for memory: this machine has less than {mebibytes} MiB free",
    LocalDescriptors { places: usize } =
        "waiting for a step to end: `ulimit -Hn` leaves room for {places} at a time",

    Ready = "waiting for it to be ready",
    Port = "waiting for it to open a port",
    Replicas { ready: usize, count: usize } = "{ready} of {count} replicas are ready",
    DaemonDown { daemon: String } = "waiting for daemon {daemon} to be ready again",
    SuccessCondition = "waiting for its successCondition",
    /// The kubelet says that it runs, and its executor has said nothing.
    Unheard = "its executor has not reached the controller",
    Storing = "storing its artifacts",

    HeldBefore { until: Timestamp } = "held for debugging before its command, until {until}",
    HeldAfter { code: i32, until: Timestamp } = "held for debugging after exit code {code}, until {until}",

    Stopping = "stopping",
    Closing = "waiting for its daemons and steps to stop",
    Containers { step: String } = "waiting for the containers of {step} to end",

    /// A request about some other object has failed, and will be made again.
    ErrandFailed { action: String, failure: String } = "waiting to {action}: {failure}",
    Errand { action: String } = "waiting to {action}",
    /// What the scheduler or the kubelet has said of the pod.
    Kubernetes { code: Code, message: String } = "{code}: {message}",
}

/// The parts of `message` that stand where `words` has `{...}`, if all the rest is the same.
fn values<'a>(words: &str, message: &'a str) -> Option<Vec<&'a str>> {
    let mut fixed = words.split(['{', '}']).step_by(2).peekable();
    let mut rest = message.strip_prefix(fixed.next()?)?;
    let mut values = Vec::new();
    while let Some(next) = fixed.next() {
        let (value, after) = match fixed.peek() {
            Some(_) => rest.split_once(next)?,
            None => (rest.strip_suffix(next)?, ""),
        };
        values.push(value);
        rest = after;
    }
    rest.is_empty().then_some(values)
}

/// One of Kubernetes' own reasons, such as `ImagePullBackOff`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code(pub String);

impl FromStr for Code {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let is_code =
            text.starts_with(|c: char| c.is_ascii_uppercase()) && text.chars().all(char::is_alphanumeric);
        is_code.then(|| Self(text.into())).ok_or(())
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<Wait> for String {
    fn from(wait: Wait) -> Self {
        wait.to_string()
    }
}

impl Wait {
    pub fn kubernetes(code: &str, message: &str) -> Self {
        Self::Kubernetes { code: Code(code.into()), message: message.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_back_from_its_message_whatever_text_it_holds() {
        let text = || String::from("a: b {c} lock to end");
        for wait in [
            Wait::Postponed { setting: "namespaceParallelism".into(), limit: 3 },
            Wait::TemplateSlot { limit: 2 },
            Wait::Resume,
            Wait::Timer { until: Timestamp::UNIX_EPOCH },
            Wait::Backoff { pause: SignedDuration::from_millis(3_690_500) },
            Wait::LockTaken { lock: text(), free: 0, size: 2 },
            Wait::LockSize { lock: text() },
            Wait::LockClaimed { lock: text() },
            Wait::CreateRefused { refusal: text() },
            Wait::Search { failure: text() },
            Wait::Replacing { which: "its pod".into(), cause: text() },
            Wait::Doubt,
            Wait::Unscheduled,
            Wait::Initializing,
            Wait::InitContainer { container: "fetch".into() },
            Wait::Replicas { ready: 1, count: 3 },
            Wait::Containers { step: text() },
            Wait::ErrandFailed { action: "read ConfigMap a".into(), failure: text() },
            Wait::Errand { action: "read ConfigMap a".into() },
            Wait::kubernetes("ErrImagePull", &text()),
            Wait::kubernetes("Unschedulable", "1 of 2 replicas are ready"),
        ] {
            assert_eq!(Wait::read(&wait.to_string()), Some(wait));
        }
    }

    #[test]
    fn other_words_are_no_wait() {
        for message in ["", "stopping soon", "Backoff for ever", "pod deleted: by a drain", "main: Error"] {
            assert_eq!(Wait::read(message), None, "{message}");
        }
    }
}
