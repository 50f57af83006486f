//! `artifactGC`: when an artifact is deleted, and by what pod.

use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use super::{PodMetadata, argo_types};

argo_types! {
    /// The rule for all of a workflow's artifacts.
    pub struct WorkflowArtifactGc {
        pub strategy: GcStrategy,
        pub service_account_name: String,
        pub pod_metadata: PodMetadata,
        pub pod_spec_patch: String,
        /// Whether the workflow may go although its artifacts could not be deleted.
        pub force_finalizer_removal: bool,
    }

    /// One artifact's rule.
    pub struct ArtifactGc {
        pub strategy: GcStrategy,
        pub service_account_name: String,
        pub pod_metadata: PodMetadata,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GcStrategy {
    OnWorkflowCompletion,
    OnWorkflowDeletion,
    Never,
    /// An artifact then has its workflow's, and a workflow keeps its artifacts.
    #[default]
    #[serde(rename = "")]
    Unset,
}

impl GcStrategy {
    pub fn deletes(self) -> bool {
        self < Self::Never
    }
}

impl fmt::Display for GcStrategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for GcStrategy {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
    }
}

impl ArtifactGc {
    /// An artifact's rule, with the workflow's for whatever it leaves out. `None` if it is to be kept.
    pub fn join(own: Option<&Self>, shared: Option<&WorkflowArtifactGc>) -> Option<Self> {
        let (mut rule, shared) = (own.cloned().unwrap_or_default(), shared.cloned().unwrap_or_default());
        if rule.strategy == GcStrategy::Unset {
            rule.strategy = shared.strategy;
        }
        if rule.service_account_name.is_empty() {
            rule.service_account_name = shared.service_account_name;
        }
        let own = std::mem::replace(&mut rule.pod_metadata, shared.pod_metadata);
        rule.pod_metadata.labels.extend(own.labels);
        rule.pod_metadata.annotations.extend(own.annotations);
        rule.strategy.deletes().then_some(rule)
    }
}
