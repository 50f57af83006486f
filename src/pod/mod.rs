//! From an attempt to its Pod, and from what is seen of that Pod back to an observation. No I/O.

mod artifacts;
mod build;
pub mod collector;
mod containers;
pub mod job;
mod member;
mod observe;
mod probe;
pub mod task;
mod view;
mod wrap;

use std::collections::{BTreeMap, BTreeSet};

use podreeve_init::protocol::Report;
use serde::{Deserialize, Serialize};

pub use self::build::{BuildError, Delivery, Site, build};
pub use self::observe::{Evidence, observe, waiting_reason};
pub use self::view::*;
use crate::manifest::argo_types;

/// The volume that a pod's containers share, which holds the executor, its locks and the script.
pub const SHARED_VOLUME: &str = "podreeve-shared";
pub const SHARED_PATH: &str = "/var/run/podreeve";
pub const EXECUTOR_PATH: &str = "/var/run/podreeve/podreeve-init";
/// Where Podreeve's own image has the `podreeve` program.
pub const PROGRAM_PATH: &str = "/podreeve";
/// And the executor. A step could replace the one in the shared volume, but not this one.
pub const OWN_EXECUTOR_PATH: &str = "/podreeve-init";
/// Where an [`Https`](podreeve_init::protocol::Channel::Https) channel's token is mounted.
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
const STAMP_ANNOTATION: &str = "podreeve.dev/attempt";

/// The latest report of each of a pod's containers.
pub type Reports = BTreeMap<String, Report>;

argo_types! {
    /// What [`build`] knew and [`observe`] needs. It travels in an annotation on the pod.
    pub struct Stamp {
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
        /// It mounts something that may be missing, which only Events tell of.
        pub mounts_objects: bool,
        /// Where the helper is to store each artifact, by name. A step could forge the helper's word for that.
        pub keys: BTreeMap<String, String>,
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
