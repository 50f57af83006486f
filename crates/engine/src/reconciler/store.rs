//! The workflow as the API server holds it: which version is the newest, and when to read it live.

use jiff::Timestamp;
use podreeve_model::status::{DecodeError, Holds, StatedWait, Wait, Workflow, names};
use serde_json::Value;

use super::RequestKind;
use super::requests::{RequestState, Requests};
use crate::managed_fields;
use crate::workflow::Plan;

/// A pass over more nodes than this takes long enough to delay other work.
pub(super) const LARGE_TREE: usize = 200;

#[derive(Default)]
pub(super) struct Store {
    current: StoredWorkflow,
    /// The newest resource version that has been current. A deletion comes after them all.
    version: u128,
    /// The current workflow's holds.
    holds: Holds,
    /// Set while the holds annotation cannot be read. No pod is created meanwhile, and no hold is released.
    unreadable_holds: Option<StatedWait>,
    is_costly: bool,
    /// The engine has not yet said which attempts the current workflow stops, so no pod may be created.
    pub undecided: bool,
    /// An object that may be newer than the current one. It is not adopted during a write.
    offered: Option<Value>,
    /// The write under way, and the plan that follows it.
    pub saving: Option<(Workflow, Plan)>,
    /// Live reads are numbered, so that one can be known to have begun after some other fact.
    reads_begun: u64,
    reads_done: u64,
    read_wanted: u64,
    has_left_watch: bool,
}

#[derive(Default)]
enum StoredWorkflow {
    #[default]
    Unknown,
    Stored(Box<Workflow>),
    /// Deleted, or handed to another controller.
    Gone,
    /// A later version of Podreeve wrote it. Neither it nor its pods are touched.
    Foreign,
}

impl Store {
    pub fn workflow(&self) -> Option<&Workflow> {
        match &self.current {
            StoredWorkflow::Stored(workflow) => Some(workflow),
            StoredWorkflow::Unknown | StoredWorkflow::Gone | StoredWorkflow::Foreign => None,
        }
    }

    pub fn version(&self) -> u128 {
        self.version
    }

    pub fn holds(&self) -> Result<&Holds, &StatedWait> {
        self.unreadable_holds.as_ref().map_or(Ok(&self.holds), Err)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.current, StoredWorkflow::Unknown)
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.current, StoredWorkflow::Gone)
    }

    pub fn is_over(&self) -> bool {
        self.offered.is_none()
            && (self.is_gone() || self.workflow().is_some_and(|workflow| workflow.status.is_finished()))
    }

    /// Whether the next pass could be long.
    pub fn may_be_costly(&self) -> bool {
        self.is_costly || self.offered.as_ref().is_some_and(may_be_costly)
    }

    pub fn offer(&mut self, object: Value) {
        if self.offered.as_ref().is_none_or(|offered| version_of(offered) < version_of(&object)) {
            self.offered = Some(object);
        }
    }

    /// Makes the offered object the current one, if it is newer. It then returns what was damaged in it, if anything.
    pub fn adopt_offered(&mut self, instance_id: &str) -> Option<Option<DecodeError>> {
        if self.saving.is_some() {
            return None;
        }
        let object = self.offered.take().filter(|object| version_of(object) > self.version)?;
        (self.version, self.undecided) = (version_of(&object), true);
        let is_ours = object["metadata"]["labels"][names::INSTANCE_ID].as_str().unwrap_or_default()
            == instance_id
            && object["metadata"]["deletionTimestamp"].is_null()
            && !managed_fields::is_run_by_argo(&object);
        let (current, damage) = match Workflow::decode_or_salvage(object) {
            _ if !is_ours => (StoredWorkflow::Gone, None),
            Ok((workflow, damage)) => {
                (self.holds, self.unreadable_holds) = match Holds::of(&workflow) {
                    Ok(holds) => (holds, None),
                    Err(error) => (Holds::default(), Some(Wait::UnreadableHolds.with(error.0))),
                };
                (StoredWorkflow::Stored(workflow.into()), damage)
            }
            Err(error @ (DecodeError::Version(_) | DecodeError::Malformed { .. })) => {
                tracing::error!(%error, "leaving the workflow alone");
                (StoredWorkflow::Foreign, None)
            }
        };
        self.replace(current);
        Some(damage)
    }

    /// Makes our own write the current workflow, and returns the one that it replaced.
    pub fn adopt_saved(&mut self, mut workflow: Workflow, reply: &Value) -> Option<Box<Workflow>> {
        workflow.metadata.resource_version =
            reply["metadata"]["resourceVersion"].as_str().unwrap_or_default().into();
        self.version = version_of(reply);
        self.replace(StoredWorkflow::Stored(workflow.into()))
    }

    pub fn left_watch(&mut self) {
        self.has_left_watch = true;
    }

    /// Asks for a live read that begins from now on, and returns its number.
    pub fn want_read(&mut self) -> u64 {
        self.read_wanted = self.reads_begun + 1;
        self.read_wanted
    }

    /// Starts a live read if one is wanted. Returns when to try again.
    pub fn send_read(&mut self, requests: &mut Requests, now: Timestamp) -> Option<Timestamp> {
        // Our own last write takes the workflow out of the watch, and that needs no check.
        let has_left = self.saving.is_none() && std::mem::take(&mut self.has_left_watch) && !self.is_over();
        if has_left || (self.is_unknown() && self.reads_begun == 0) {
            self.want_read();
        }
        if self.read_wanted <= self.reads_done {
            return None;
        }
        let state = requests.send(RequestKind::ReadWorkflow, now, Vec::new);
        self.reads_begun += u64::from(state == RequestState::Started);
        state.retry_at()
    }

    /// `None` if the read found that the workflow has gone.
    pub fn finish_read(&mut self, object: Option<Value>) {
        match object {
            Some(object) => self.offer(object),
            None => {
                self.replace(StoredWorkflow::Gone);
                (self.version, self.offered, self.saving) = (u128::MAX, None, None);
            }
        }
        self.reads_done = self.reads_begun;
    }

    /// Whether the read of that number has come back, and what it found has been adopted.
    pub fn has_read(&self, number: u64) -> bool {
        self.reads_done >= number && self.offered.is_none()
    }

    fn replace(&mut self, current: StoredWorkflow) -> Option<Box<Workflow>> {
        let before = std::mem::replace(&mut self.current, current);
        self.is_costly = self.workflow().is_some_and(|workflow| {
            workflow.status.nodes.len() > LARGE_TREE
                || workflow.status.stored_workflow_template_spec.is_some()
                || may_be_costly(workflow.written_spec())
        });
        if let StoredWorkflow::Stored(before) = before { Some(before) } else { None }
    }
}

/// The resource versions of one object are numbers that only grow.
pub(super) fn version(text: &str) -> u128 {
    text.parse().unwrap_or(0)
}

pub(super) fn version_of(object: &Value) -> u128 {
    version(object["metadata"]["resourceVersion"].as_str().unwrap_or_default())
}

/// Whether this part of a Workflow object can stand for much more work than its own size.
fn may_be_costly(value: &Value) -> bool {
    const FIELDS: [&str; 9] = [
        "steps",
        "dag",
        "hooks",
        "retryStrategy",
        "expression",
        "when",
        "workflowTemplateRef",
        "containerSet",
        "compressedNodes",
    ];
    match value {
        Value::String(text) => text.contains("{{"),
        Value::Array(items) => items.iter().any(may_be_costly),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| FIELDS.contains(&key.as_str()) || key.contains("{{") || may_be_costly(value)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}
