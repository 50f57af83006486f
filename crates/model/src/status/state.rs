//! What a workflow needs beyond Argo's status. It is kept in one annotation.
//!
//! Whatever can be derived from the nodes is not here, so it stays small.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use jiff::Timestamp;
use podreeve_protocol::Port;

use super::{LockRequest, NodeId, Outcome, Usage};
use crate::manifest::argo_types;

argo_types! {
    pub struct StateAnnotation {
        /// How often the workflow has completed. `argo retry` runs it again under the same names.
        pub epoch: u32,
        /// How many of a node's pods were restarted, or disrupted before they ran its command.
        pub replaced: BTreeMap<NodeId, u32>,
        /// The steps and DAG nodes whose result is settled, and that are ending what still runs in them.
        pub closing: BTreeMap<NodeId, Outcome>,
        /// The items, as JSON, of the loops that read values which can change, by their step's node name.
        pub loops: BTreeMap<String, Vec<String>>,
        /// The stable addresses of daemons, by the node that stands for each.
        pub addresses: BTreeMap<NodeId, Address>,
        /// The locks that are held or waited for, by their holder.
        #[serde(rename = "claims")]
        pub lock_requests: BTreeMap<NodeId, LockRequest>,
        /// How many lock grants the workflow has given back unused.
        pub turns: u32,
        /// The memoized nodes whose outputs are still to be written to their cache.
        pub uncached: BTreeSet<NodeId>,
        /// The evaluation steps that the workflow's costly expressions have used. There is a limit on them.
        pub evaluation_steps: usize,
        /// Why the workflow cannot go on at all.
        pub aborted: Option<String>,
        /// The value that a finished workflow's label `podreeve.dev/expires-at` was given.
        pub expiry: Option<i64>,
        /// The Pod nodes whose current attempt a user has asked to restart.
        pub restarting: BTreeSet<NodeId>,
        /// The attempts that restarts have ended.
        pub restarts: BTreeMap<NodeId, Vec<Restart>>,
        /// The steps that may have a checkpoint in the artifact repository.
        pub checkpoints: BTreeSet<NodeId>,
        /// By the name of the template.
        pub usage: BTreeMap<String, Usage>,
        /// By UID, the warm pods that unfinished attempts are assigned to. No other pod may start those attempts.
        pub warm_pods: BTreeMap<String, WarmPod>,
        /// The items that were to share a pod, and may be given an ordinary one instead. Each is dropped once its node shows a pod.
        pub ordinary_items: BTreeSet<NodeId>,
    }

    pub struct WarmPod {
        pub name: String,
        /// Each with the keys of its artifacts, which an ordinary pod has in its annotation.
        pub attempts: BTreeMap<NodeId, BTreeMap<String, String>>,
    }

    #[derive(Copy)]
    pub struct Restart {
        pub started_at: Timestamp,
        pub finished_at: Timestamp,
    }

    /// A daemon's Service.
    pub struct Address {
        pub ip: String,
        /// When the daemon was first up.
        pub since: Option<Timestamp>,
        pub wanted: Routes,
        /// Counts the changes of `wanted`.
        pub revision: u32,
        /// Whether the Service is as wanted.
        pub applied: bool,
        /// Why the daemon has no Service, so that its pod's address is used instead.
        pub fallback: Option<String>,
    }

    /// The ports of a daemon's Service, and the pods behind it.
    pub struct Routes {
        pub ports: BTreeSet<Port>,
        /// The ports on which the daemon has been seen listening.
        pub open: BTreeSet<Port>,
        pub pods: BTreeSet<IpAddr>,
    }
}

/// Identifies one pod among all that have had, or will have, the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub node: NodeId,
    pub epoch: u32,
    pub replacement: u32,
}

/// As a start directive and a reused pod's log name it.
impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.node, self.epoch, self.replacement)
    }
}

impl AttemptId {
    pub fn parse(text: &str) -> Option<Self> {
        let (node, numbers) = text.split_once('/')?;
        let (epoch, replacement) = numbers.split_once('/')?;
        Some(Self { node: node.into(), epoch: epoch.parse().ok()?, replacement: replacement.parse().ok()? })
    }
}

impl StateAnnotation {
    /// The warm pod that an unfinished node's attempt is assigned to, after its UID.
    pub fn warm_pod(&self, node: &str) -> Option<(&String, &WarmPod)> {
        self.warm_pods.iter().find(|(_, pod)| pod.attempts.contains_key(node))
    }

    /// Drops all that only a running workflow needs, and begins the next epoch.
    pub fn complete(&mut self) {
        let Self { epoch, restarts, checkpoints, usage, .. } = std::mem::take(self);
        *self = Self { epoch: epoch.saturating_add(1), restarts, checkpoints, usage, ..Self::default() };
    }

    /// The node's current attempt.
    pub fn attempt(&self, node: &str) -> AttemptId {
        let replacement = self.replaced.get(node).copied().unwrap_or(0);
        AttemptId { node: node.to_owned(), epoch: self.epoch, replacement }
    }
}
