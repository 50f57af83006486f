//! A workflow as it is stored: Argo's status, and the little that Podreeve keeps beside it.
//!
//! Every read and write goes through [`Workflow::decode`] and [`Workflow::encode`].

mod abort;
mod archiving;
mod artifact_gc;
mod cause;
mod causes_and_waits;
mod checkpoint;
mod codec;
mod compression;
mod derived;
mod display;
mod holds;
mod locks;
mod message;
mod migration;
pub mod names;
mod node;
mod prune;
mod reason;
mod state;
mod stop_reason;
mod tree;
mod ttl;
mod usage;
mod wait;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::archiving::awaits_archiving;
pub use self::artifact_gc::{ARTIFACT_GC_LABEL, ArtifactGcBatch, has_garbage_due};
pub use self::cause::{Cause, Disruption, Memory, Outcome, PENDING_TIMEOUT, TIMEOUT};
pub use self::checkpoint::CHECKPOINT_NAME;
pub use self::codec::{DecodeError, EncodeError, NODES_SIZE_LIMIT, SIZE_LIMIT};
pub use self::derived::{Baseline, NodeProgress, ResourcesDuration};
pub use self::display::{has_pod, short_name, with_step_names};
pub use self::holds::{HOLDS, HoldRule, HoldWhen, Holds, HoldsError};
pub use self::locks::{Lock, LockRequest, WHOLE_WORKFLOW, summary as lock_summary};
pub use self::message::abridged;
pub use self::node::{LockWait, Memoization, Node, NodeFlag, NodeId, NodeType, Nodes, Phase};
pub use self::prune::Pruning;
pub use self::reason::Reason;
pub use self::state::{Address, AttemptId, Restart, Routes, StateAnnotation, WarmPod};
pub use self::stop_reason::StopReason;
pub use self::tree::{NodeTree, RunningOrder, TreeEntry, node_name};
pub use self::usage::Usage;
pub use self::wait::{AccessProblem, StatedWait, Wait};
use crate::manifest::{
    Metadata, Object, Outputs, Repository, Template, WorkflowSpec, argo_types, is_default, null_as_default,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Workflow {
    /// Without the state annotation.
    pub metadata: Metadata,
    /// The object's own spec, or what is wrong with it.
    pub spec: Result<Arc<WorkflowSpec>, String>,
    pub status: Status,
    pub state: StateAnnotation,
    /// The object less its status. It is written back as it was read, so that no field is lost.
    source: Arc<Object>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "phase_or_none")]
    pub phase: Option<Phase>,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// Why it has failed. As with a node's, this and `wait` are stored in the state annotation.
    #[serde(skip)]
    pub cause: Option<Cause>,
    #[serde(skip)]
    pub wait: Option<Wait>,
    pub started_at: Option<Timestamp>,
    /// Written as null while the workflow runs, which Metaflow relies on.
    pub finished_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub progress: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources_duration: Option<Arc<ResourcesDuration>>,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_duration: Option<i64>,
    #[serde(skip_serializing, deserialize_with = "null_as_default")]
    pub nodes: Nodes,
    /// The outputs that have a `globalName`.
    #[serde(skip_serializing_if = "is_default")]
    pub outputs: Option<Outputs>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub conditions: Vec<Condition>,
    /// The referenced templates that this run uses, by `namespaced/OBJECT/TEMPLATE` or `cluster/OBJECT/TEMPLATE`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub stored_templates: BTreeMap<String, Arc<Template>>,
    /// The spec that runs, where that is not the object's own.
    #[serde(skip_serializing_if = "is_default")]
    pub stored_workflow_template_spec: Option<Arc<WorkflowSpec>>,
    /// The volumes for the PersistentVolumeClaims that were created from `volumeClaimTemplates`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub persistent_volume_claims: Vec<Object>,
    #[serde(skip_serializing_if = "is_default")]
    pub synchronization: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub artifact_repository_ref: Option<ChosenRepository>,
    /// The fields that Podreeve does not know, which are written back as they were read.
    #[serde(flatten)]
    pub unknown: Object,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

argo_types! {
    /// The artifact repository that was chosen when the run started, and where it was found.
    pub struct ChosenRepository {
        pub config_map: String,
        pub key: String,
        pub namespace: String,
        /// Whether it is the default repository of the controller's ConfigMap.
        pub default: bool,
        pub artifact_repository: Repository,
    }
}

/// Argo's clients write an empty string for "no phase".
fn phase_or_none<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Phase>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) if text.is_empty() => Ok(None),
        other => serde_json::from_value(other).map_err(serde::de::Error::custom),
    }
}

/// A time as a status holds it: Argo's clients keep whole seconds.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

impl Status {
    pub fn is_finished(&self) -> bool {
        self.phase.is_some_and(Phase::is_finished)
    }

    pub fn stated_wait(&self) -> Option<StatedWait> {
        StatedWait::from_fields(&self.wait, &self.message)
    }

    pub fn set_wait(&mut self, stated: Option<StatedWait>) {
        (self.cause, self.wait, self.message) = StatedWait::into_fields(stated);
    }

    pub fn end(&mut self, Outcome { phase, message, cause }: Outcome, now: Timestamp) {
        (self.phase, self.message, self.finished_at) =
            (Some(phase), abridged(message), Some(whole_seconds(now)));
        (self.cause, self.wait) = (phase.is_failure().then_some(cause), None);
    }

    pub fn set_condition(&mut self, kind: &str, message: String) {
        let condition = Condition { kind: kind.into(), status: "True".into(), message: abridged(message) };
        match self.conditions.iter_mut().find(|known| known.kind == kind) {
            Some(known) => *known = condition,
            None => self.conditions.push(condition),
        }
    }
}

impl Workflow {
    /// The template that `node` runs, with its tags unreplaced and without `templateDefaults`. `None` for an
    /// inline template.
    pub fn template_of(&self, node: &Node) -> Option<&Template> {
        let key = match &node.template_ref {
            Some(to) if to.cluster_scope => format!("cluster/{}/{}", to.name, to.template),
            Some(to) => format!("namespaced/{}/{}", to.name, to.template),
            None if node.template_scope.starts_with("local/") => {
                return self.running_spec()?.templates.iter().find(|it| it.name == node.template_name);
            }
            None => format!("{}/{}", node.template_scope, node.template_name),
        };
        self.status.stored_templates.get(&key).map(|template| &**template)
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The spec that runs: the object's own, joined with its `workflowTemplateRef` and the defaults.
    pub fn running_spec(&self) -> Option<&Arc<WorkflowSpec>> {
        self.status.stored_workflow_template_spec.as_ref().or(self.spec.as_ref().ok())
    }

    /// The spec as the user wrote it.
    pub fn written_spec(&self) -> &Value {
        self.source.get("spec").unwrap_or(&Value::Null)
    }

    /// Sets one field of the object's own spec, as `argo stop` or `argo suspend` would. Null removes it.
    pub fn edit_spec(&mut self, field: &str, value: Value) {
        let source = Arc::make_mut(&mut self.source);
        if let Value::Object(spec) = source.entry("spec").or_insert_with(|| Object::new().into()) {
            match value {
                Value::Null => spec.remove(field),
                value => spec.insert(field.into(), value),
            };
        }
        self.spec = codec::decode_spec(source);
    }

    /// What makes Kubernetes delete an object along with this workflow.
    pub fn owner_reference(&self) -> Value {
        serde_json::json!({
            "apiVersion": crate::manifest::API_VERSION,
            "kind": "Workflow",
            "name": self.metadata.name,
            "uid": self.metadata.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }

    /// Whether `attempt` is the current attempt of an unfinished node. The pod of any other attempt cannot
    /// change the status.
    pub fn awaits(&self, attempt: &AttemptId) -> bool {
        let unfinished = self.status.nodes.get(&attempt.node).is_some_and(|node| !node.phase.is_finished());
        unfinished && self.state.attempt(&attempt.node) == *attempt
    }

    /// Whether the attempt is over for good. Of one that is only not awaited, a later version may know more.
    pub fn is_past(&self, attempt: &AttemptId) -> bool {
        let current = self.state.attempt(&attempt.node);
        let is_finished = self.status.nodes.get(&attempt.node).is_some_and(|node| node.phase.is_finished());
        (attempt.epoch, attempt.replacement) < (current.epoch, current.replacement)
            || (attempt.epoch == current.epoch && is_finished)
    }
}
