//! `artifactGC`: when an artifact is deleted, by what pod, and which objects are its own.

use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use super::{Artifact, PodMetadata, argo_types};

// These two annotations are stored in an artifact's GC rule, so that they follow it wherever it is passed.
// The rule has the only free-form map that Argo's CRDs and clients keep in an artifact.
const UPLOAD_RECORD: &str = "podreeve.dev/upload-record";
const SUB_PATH: &str = "podreeve.dev/sub-path";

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
    /// An artifact then inherits its workflow's strategy, and a workflow keeps its artifacts.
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

impl Artifact {
    /// The rule under which a stored artifact is deleted, if it ever is.
    pub fn deletion_rule(&self) -> Option<ArtifactGc> {
        let mut rule = self.artifact_gc.as_deref().filter(|rule| rule.strategy.deletes())?.clone();
        rule.pod_metadata.annotations.retain(|name, _| name != UPLOAD_RECORD && name != SUB_PATH);
        Some(rule)
    }

    /// For a folder that was uploaded file by file: the key of the object that lists those files.
    pub fn upload_record(&self) -> Option<&str> {
        self.annotation(UPLOAD_RECORD)
    }

    pub fn with_upload_record(self, key: String) -> Self {
        self.annotated(UPLOAD_RECORD, key)
    }

    /// The path that `subPath` has selected inside a step's output. The artifact's key ends with it.
    pub fn stored_sub_path(&self) -> &str {
        self.annotation(SUB_PATH).unwrap_or_default()
    }

    pub fn with_stored_sub_path(self, path: String) -> Self {
        self.annotated(SUB_PATH, path)
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self.artifact_gc.as_ref()?.pod_metadata.annotations.get(name).map(String::as_str)
    }

    fn annotated(mut self, name: &str, value: String) -> Self {
        self.artifact_gc.get_or_insert_default().pod_metadata.annotations.insert(name.into(), value);
        self
    }
}
