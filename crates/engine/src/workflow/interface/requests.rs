//! Requests about objects other than pods. One pass puts a request in its plan, and a later pass finds the answer.

use std::collections::BTreeMap;
use std::fmt;

use podreeve_model::status::{AccessProblem, Wait, Workflow, names};
use serde_json::{Value, json};

use crate::workflow::budget::{Budget, size_in_memory};
use crate::workflow::error::WaitOrError;

/// Something to do to one object in the workflow's namespace. In a plan, it comes with the
/// object if it is one to create.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectRequest {
    pub verb: Verb,
    pub kind: ObjectKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Read,
    /// Answered with the object, also if the workflow had created it before.
    Create,
    /// Creates or changes it. The number tells one content from the next.
    Apply(u32),
    /// Adds its `data` to a `memoize` cache, or creates that. The number tells one from another.
    Merge(u32),
    /// Answered with [`Answer::Absent`].
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectKind {
    WorkflowTemplate,
    ClusterWorkflowTemplate,
    ConfigMap,
    PersistentVolumeClaim,
    PodDisruptionBudget,
    Service,
    EndpointSlice,
}

impl fmt::Display for ObjectRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.verb {
            Verb::Read => "read",
            Verb::Create => "create",
            Verb::Apply(_) | Verb::Merge(_) => "write",
            Verb::Delete => "delete",
        };
        write!(formatter, "{verb} {:?} {}", self.kind, self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Found(Value),
    Absent,
    /// It failed for a reason that may pass, and the driver will try again.
    Waiting(AccessProblem, String),
    Refused(String),
}

/// The requests of one walk, and the driver's answers to earlier ones.
pub struct ObjectRequests<'a> {
    answers: &'a BTreeMap<ObjectRequest, Answer>,
    budget: &'a Budget,
    /// The requests that have no final answer yet, with their bodies.
    pub pending: BTreeMap<ObjectRequest, Value>,
    /// The requests that the driver is to repeat if their object is changed or deleted.
    pub kept: BTreeMap<ObjectRequest, Value>,
}

impl<'a> ObjectRequests<'a> {
    pub fn new(answers: &'a BTreeMap<ObjectRequest, Answer>, budget: &'a Budget) -> Self {
        Self { answers, budget, pending: BTreeMap::new(), kept: BTreeMap::new() }
    }

    /// The object that the driver has answered with, or `None` if it is absent. Until there is such an answer,
    /// the request goes into the plan and the caller waits.
    pub fn send(&mut self, request: ObjectRequest, body: Value) -> Result<Option<&'a Value>, WaitOrError> {
        let action = request.to_string();
        let reason = match self.answers.get(&request) {
            Some(Answer::Found(object)) => return Ok(Some(object)),
            Some(Answer::Absent) => return Ok(None),
            Some(Answer::Refused(reason)) => {
                return Err(WaitOrError::Error(format!("cannot {action}: {reason}")));
            }
            Some(Answer::Waiting(problem, detail)) => {
                Wait::ObjectRequestFailed { action, problem: *problem }.with(detail)
            }
            None => Wait::ObjectRequest { action }.into(),
        };
        if !self.pending.contains_key(&request) {
            self.budget.prepare(request.name.len() + size_in_memory(&body));
        }
        self.pending.insert(request, body);
        Err(WaitOrError::Wait(reason))
    }

    pub fn read(&mut self, kind: ObjectKind, name: &str) -> Result<Option<&'a Value>, WaitOrError> {
        self.send(ObjectRequest { verb: Verb::Read, kind, name: name.to_owned() }, Value::Null)
    }

    pub fn create_all(
        &mut self,
        objects: impl IntoIterator<Item = (ObjectKind, String, Value)>,
    ) -> Result<(), WaitOrError> {
        let create = |(kind, name, body)| (ObjectRequest { verb: Verb::Create, kind, name }, body);
        self.send_all(objects.into_iter().map(create))
    }

    pub fn delete_all(
        &mut self,
        objects: impl IntoIterator<Item = (ObjectKind, String)>,
    ) -> Result<(), WaitOrError> {
        let delete = |(kind, name)| (ObjectRequest { verb: Verb::Delete, kind, name }, Value::Null);
        self.send_all(objects.into_iter().map(delete))
    }

    /// Sends the requests side by side. An error is reported in preference to a wait.
    fn send_all(
        &mut self,
        requests: impl Iterator<Item = (ObjectRequest, Value)>,
    ) -> Result<(), WaitOrError> {
        let errors = requests.filter_map(|(request, body)| self.send(request, body).err());
        errors.min_by_key(|error| matches!(error, WaitOrError::Wait(_))).map_or(Ok(()), Err)
    }

    /// Whether the driver has tried the request, has failed, and is going to try again.
    pub fn is_failing(&self, request: &ObjectRequest) -> bool {
        matches!(self.answers.get(request), Some(Answer::Waiting(..)))
    }
}

/// The metadata of an object that Kubernetes deletes along with the workflow.
pub fn owned_metadata(workflow: &Workflow, name: &str) -> Value {
    let owner = workflow.owner_reference();
    json!({"name": name, "labels": {names::WORKFLOW: workflow.name()}, "ownerReferences": [owner]})
}
