//! From an attempt to its Pod, and from what is seen of that Pod back to an observation. No I/O.

pub mod artifact_gc;
mod artifacts;
mod build;
mod containers;
pub mod gc;
mod member;
mod memory;
mod observe;
mod patches;
mod probe;
pub mod resources;
mod resources_duration;
pub mod task;
mod trace_context;
pub mod transfer;
mod user;
mod view;
mod warm;
mod wrap;

use std::collections::{BTreeMap, BTreeSet};

use podreeve_model::manifest::argo_types;
use podreeve_protocol::Report;
use serde::{Deserialize, Serialize};

pub use self::build::{BuildError, Delivery, PodEnvironment, build};
pub use self::observe::{Evidence, observe, observe_as, waiting_reason};
pub use self::view::*;
pub use self::warm::{SplitPod, Starts};

/// The volume that a pod's containers share, which holds their locks and records. Any of them can write there.
pub const SHARED_VOLUME: &str = "podreeve-shared";
pub const SHARED_PATH: &str = "/var/run/podreeve";
/// Each main container's own volume, for its script and for what it leaves to be stored. No sidecar or
/// init container mounts it.
pub const PRIVATE_PATH: &str = "/var/run/podreeve-main";
/// Only `init` can write here. Inside the shared volume, even a read-only mount could be moved aside.
const EXECUTOR_FOLDER: &str = "/var/run/podreeve-bin";
pub const EXECUTOR_PATH: &str = "/var/run/podreeve-bin/podreeve-init";
/// Where Podreeve's own image has the `podreeve` program.
pub const PROGRAM_PATH: &str = "/podreeve";
/// Where that image has the executor.
pub const OWN_EXECUTOR_PATH: &str = "/podreeve-init";
/// Where an [`Https`](podreeve_protocol::Channel::Https) channel's token is mounted.
pub const TOKEN_PATH: &str = "/var/run/podreeve-token/token";
pub const MAIN: &str = "main";
pub const INIT: &str = "init";
/// The container that stores artifacts and logs, in the pods that have any.
pub const HELPER: &str = "podreeve-store";

/// Keeps a pod until its outcome is stored.
pub const FINALIZER: &str = "podreeve.dev/outcome";
/// On a pod for as long as the controller has business with it. Its value is the workflow's UID.
pub const WATCH_LABEL: &str = "podreeve.dev/watched-for";
pub const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
const ATTEMPT_ANNOTATION: &str = "podreeve.dev/attempt";
/// A copy of the [`AttemptInfo`] and the node's id, in the last container. The executor passes no variable with this prefix on.
const ATTEMPT_VARIABLE: &str = "PODREEVE_SPEC_ATTEMPT";
const NODE_VARIABLE: &str = "PODREEVE_SPEC_NODE";

/// The latest report of each of a pod's containers.
pub type Reports = BTreeMap<String, Report>;

argo_types! {
    /// What [`build`] knew and [`observe`] needs. It travels in an annotation on the pod.
    pub struct AttemptInfo {
        pub workflow_uid: String,
        pub pod_name: String,
        pub epoch: u32,
        pub replacement: u32,
        /// The containers that run under the executor.
        pub roles: BTreeMap<String, Role>,
        /// The containers whose readiness probe only the kubelet can run.
        pub kubelet_probed: BTreeSet<String>,
        /// A `preStop` hook can end a command with no signal, so its exit proves nothing.
        pub pre_stop: bool,
        /// The taints of a node that is not Ready which the manifest tolerates. The API server adds tolerations too.
        pub tolerated: BTreeSet<String>,
        /// Where the helper is to store each artifact, by name. The helper's receipt could be forged by the step.
        pub keys: BTreeMap<String, String>,
        /// Where its containers have the executor.
        pub executor: String,
        /// Set for a warm pod: a digest of all that a start cannot change.
        pub warm: String,
        /// Set for a reused pod, which has no node of its own.
        pub reuse: Option<Reuse>,
        /// Why this is an ordinary pod, if a warm one was asked for.
        pub fallback: String,
    }

    /// The loop whose items share pods.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct Reuse {
        /// Its StepGroup or TaskGroup node.
        pub group: String,
        /// The name of its step or task.
        pub step: String,
    }
}

impl Pod {
    /// The executor of one of its containers. A pod whose annotation names none has it in the shared volume.
    pub fn executor(&self, container: &str) -> String {
        match self.attempt_info().unwrap_or_default().executor {
            _ if container == HELPER => OWN_EXECUTOR_PATH.into(),
            path if path.is_empty() => format!("{SHARED_PATH}/podreeve-init"),
            path => path,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Init,
    /// The step's container, or each of a `containerSet`.
    Main,
    Sidecar,
    /// The [`HELPER`].
    Helper,
}
