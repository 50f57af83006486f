//! Locks as they are stored: each holder's request, and the summary that Argo's clients show.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::manifest::argo_types;

/// The holder of a workflow's own locks. A template's are held by its node's id.
pub const WHOLE_WORKFLOW: &str = "";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Lock {
    Mutex {
        namespace: String,
        name: String,
    },
    /// Its size is the value of a ConfigMap's key.
    Semaphore {
        namespace: String,
        name: String,
        key: String,
    },
}

argo_types! {
    /// Locks that are granted all at once or not at all, so that two requests cannot deadlock by holding half
    /// each.
    pub struct LockRequest {
        pub locks: BTreeSet<Lock>,
        pub priority: i32,
        pub since: Option<Timestamp>,
        pub held: bool,
        /// Distinguishes this request from an earlier one of the same holder, so that a late grant of the
        /// earlier one is not mistaken for this one's.
        pub turn: u32,
    }
}

impl Lock {
    pub fn namespace(&self) -> &str {
        match self {
            Self::Mutex { namespace, .. } | Self::Semaphore { namespace, .. } => namespace,
        }
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mutex { namespace, name } => write!(formatter, "{namespace}/Mutex/{name}"),
            Self::Semaphore { namespace, name, key } => {
                write!(formatter, "{namespace}/ConfigMap/{name}/{key}")
            }
        }
    }
}

/// `status.synchronization`, for Argo's clients. Podreeve never reads it, and uses the lock requests instead.
pub fn summary(namespace: &str, workflow: &str, requests: &BTreeMap<String, LockRequest>) -> Option<Value> {
    let mut holders: BTreeMap<(&Lock, bool), Vec<String>> = BTreeMap::new();
    for (holder, request) in requests {
        let key = format!("{namespace}/{workflow}/{holder}");
        request.locks.iter().for_each(|lock| {
            holders.entry((lock, request.held)).or_default().push(key.trim_end_matches('/').into())
        });
    }
    let mut summary: BTreeMap<&str, BTreeMap<&str, Vec<Value>>> = BTreeMap::new();
    for ((lock, held), mut keys) in holders {
        keys.retain(|_| held);
        let (kind, entry) = match lock {
            Lock::Mutex { .. } => ("mutex", json!({"mutex": lock.to_string(), "holder": keys.concat()})),
            Lock::Semaphore { .. } => ("semaphore", json!({"semaphore": lock.to_string(), "holders": keys})),
        };
        summary
            .entry(kind)
            .or_default()
            .entry(if held { "holding" } else { "waiting" })
            .or_default()
            .push(entry);
    }
    (!summary.is_empty()).then(|| json!(summary))
}
