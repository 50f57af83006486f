//! Starts workflows from an event, as a namespace's WorkflowEventBindings say.

mod binding;

use jiff::Timestamp;
use podreeve_model::manifest::API_VERSION;
use podreeve_model::status::names;
use podreeve_template::Context;
use serde_json::{Value, json};

pub use self::binding::Event;
use self::binding::{Binding, Submission};
use super::submit::{self, SubmitError, SubmitOptions};
use super::{Cluster, Error, Selector};
use crate::kubernetes::kinds::{EVENTS, WORKFLOW_EVENT_BINDINGS};

const BINDING_LABEL: &str = "workflows.argoproj.io/workflow-event-binding";
/// The API server takes no longer message in an Event.
const MAX_MESSAGE_BYTES: usize = 1024;

/// Those of the user's instance ID.
pub async fn bindings(cluster: &Cluster, selector: &Selector) -> Result<Vec<Value>, Error> {
    cluster.list(WORKFLOW_EVENT_BINDINGS, &cluster.select_instance(selector)?).await
}

/// The linted Workflow that `binding` makes of the event, if it selects it. An error says what is wrong in one line.
pub async fn prepare(cluster: &Cluster, binding: &Value, event: &Event) -> Result<Option<Value>, String> {
    let Some(Submission { kind, template, patch }) = apply(binding, event)? else { return Ok(None) };
    let mut workflow =
        submit::from_cluster(cluster, kind, &template).await.map_err(|error| error.to_string())?;
    if let Some(id) = cluster.instance_id()
        && workflow.value["metadata"]["labels"][names::INSTANCE_ID].as_str().unwrap_or_default() != id
    {
        return Err(format!("the template {template} belongs to another instanceID than the binding"));
    }
    json_patch::merge(&mut workflow.value, &patch);
    let name = binding["metadata"]["name"].as_str().unwrap_or_default();
    let options = SubmitOptions {
        labels: vec![(BINDING_LABEL.into(), name.into())],
        instance_id: cluster.instance_id().map(str::to_owned),
        ..SubmitOptions::default()
    };
    match submit::prepare(cluster, workflow, &options).await {
        Ok(prepared) => Ok(Some(prepared.object)),
        Err(SubmitError::Invalid(problems)) => {
            let errors =
                problems.iter().filter(|problem| problem.is_error()).map(|it| it.problem.to_string());
            Err(format!("the workflow is not valid: {}", errors.collect::<Vec<_>>().join("; ")))
        }
        Err(error) => Err(error.to_string()),
    }
}

fn apply(binding: &Value, event: &Event) -> Result<Option<Submission>, String> {
    let context = Context { variables: event, now: Timestamp::now(), seed: fastrand::u64(..) };
    Binding::of_spec(&binding["spec"])?.apply(context)
}

/// Records a Kubernetes Event on the binding, since the sender of a webhook seldom shows anyone the answer.
pub async fn record_failure(cluster: &Cluster, binding: &Value, message: &str) -> Result<(), Error> {
    let (metadata, now) = (&binding["metadata"], format!("{:.0}", Timestamp::now()));
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "type": "Warning", "reason": "WorkflowEventBindingError",
        "metadata": {"generateName": format!("{}-", metadata["name"].as_str().unwrap_or_default())},
        "involvedObject": {
            "apiVersion": API_VERSION, "kind": "WorkflowEventBinding",
            "namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"],
        },
        "message": &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)],
        "source": {"component": "podreeve-server"}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
    });
    cluster.create(EVENTS, event, false).await.map(drop)
}
