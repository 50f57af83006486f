//! Running a finished workflow again: in place, or as a new one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use podreeve_model::manifest::{API_VERSION, Parameter};
use podreeve_model::status::names::EXPIRY_LABEL;
use podreeve_model::status::{GARBAGE_LABEL, NodeId, NodeType, Nodes, Phase, Status, Workflow, names};
use serde_json::{Value, json};

use super::prune::prune;
use super::{Refusal, Values, set_parameter};
use crate::service::{Error, NodeSelector, stored_form};

/// With these, the controller would pass a workflow over, or delete it.
const LABELS_OF_AN_END: [&str; 3] = [names::COMPLETED, names::PHASE, EXPIRY_LABEL];
/// Under it are a run's state and its holds.
const OWN_PREFIX: &str = "podreeve.dev/";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Returns the ids of the nodes that run again, whose pods must make way.
pub fn retry(
    workflow: &mut Workflow,
    restarted: Option<&NodeSelector>,
    values: &Values,
) -> Result<BTreeSet<NodeId>, Refusal> {
    match workflow.status.phase.unwrap_or_default() {
        _ if workflow.metadata.deletion_timestamp.is_some() => return Err(Refusal::Deleted),
        phase if !phase.is_finished() => return Err(Refusal::Unfinished(phase)),
        Phase::Succeeded if restarted.is_none() => return Err(Refusal::Succeeded),
        _ => {}
    }
    let removed = prune(workflow, restarted)?;
    set_parameters(workflow, values);
    workflow.edit_spec("shutdown", Value::Null);
    workflow.metadata.labels.retain(|key, _| !LABELS_OF_AN_END.contains(&key.as_str()));
    let status = &mut workflow.status;
    // With no start, `activeDeadlineSeconds` counts from the next one.
    (status.phase, status.started_at, status.finished_at) = (None, None, None);
    status.set_wait(None);
    status.conditions.retain(|condition| condition.kind != "Completed");
    Ok(removed)
}

/// A new workflow with the same spec. One that is `memoized` has that name, and starts with the results
/// of the steps that succeeded.
pub fn resubmit(old: &Workflow, memoized: Option<&str>, values: &Values) -> Result<Value, Error> {
    let mut edited = old.clone();
    match memoized {
        Some(_) if old.status.phase == Some(Phase::Succeeded) => Err(Refusal::NothingToMemoize)?,
        Some(_) => drop(retry(&mut edited, None, values)?),
        None => set_parameters(&mut edited, values),
    }
    edited.edit_spec("shutdown", Value::Null);
    let Status { nodes, outputs, artifact_repository_ref, .. } = std::mem::take(&mut edited.status);
    edited.metadata.annotations.retain(|key, _| !key.starts_with(OWN_PREFIX) && key != LAST_APPLIED);
    edited.metadata.labels.insert(names::RESUBMITTED_FROM.into(), old.name().into());
    (edited.state, edited.metadata.finalizers) = Default::default();

    let mut object = afresh(&edited.to_json()?);
    object["metadata"]["generateName"] = name_prefix(old).into();
    json_patch::merge(&mut object, &json!({"metadata": {"name": memoized}}));
    let Some(name) = memoized else { return Ok(object) };
    let mut new = Workflow::decode(object)?;
    let nodes = renamed(nodes, old.name(), name);
    new.status = Status { nodes, outputs, artifact_repository_ref, ..Status::default() };
    stored_form(&new)
}

/// What the name of a resubmission begins with.
pub fn name_prefix(old: &Workflow) -> String {
    match old.metadata.generate_name.as_str() {
        "" => format!("{}-", old.name()),
        prefix => prefix.into(),
    }
}

/// What can be created of a Workflow object, which may have been saved from a cluster.
pub fn afresh(object: &Value) -> Value {
    const KEPT: [&str; 7] =
        ["name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    metadata.retain(|field, value| KEPT.contains(&field.as_str()) && !value.is_null());
    if let Some(Value::Object(labels)) = metadata.get_mut("labels") {
        labels.retain(|key, _| !LABELS_OF_AN_END.contains(&key.as_str()) && key != GARBAGE_LABEL);
    }
    json!({"apiVersion": API_VERSION, "kind": "Workflow", "metadata": metadata, "spec": object["spec"]})
}

/// In the object's own spec, and in the copies that a run keeps.
fn set_parameters(workflow: &mut Workflow, values: &Values) {
    for (name, value) in values {
        let mut spec = json!({"arguments": workflow.written_spec()["arguments"]});
        set_parameter(&mut spec, name, value);
        workflow.edit_spec("arguments", spec["arguments"].take());

        let new = Parameter::new(name, value.as_str());
        if let Some(stored) = &mut workflow.status.stored_workflow_template_spec {
            let parameters = &mut Arc::make_mut(stored).arguments.parameters;
            parameters.retain(|parameter| parameter.name != *name);
            parameters.push(new.clone());
        }
        let entrypoint = workflow
            .status
            .nodes
            .values_mut()
            .filter(|node| node.boundary.is_empty() && !node.phase.is_finished());
        let inputs = entrypoint.flat_map(|node| &mut node.inputs).flat_map(|inputs| &mut inputs.parameters);
        inputs.filter(|input| input.name == *name).for_each(|input| input.value.clone_from(&new.value));
    }
}

/// The nodes as another workflow's. The pods stay with the old one.
fn renamed(nodes: Nodes, old: &str, new: &str) -> Nodes {
    let rename = |name: &str| name.strip_prefix(old).map_or(name.to_owned(), |rest| format!("{new}{rest}"));
    let (mut ids, mut taken) = (BTreeMap::new(), BTreeSet::new());
    for node in nodes.values() {
        let id = names::node_ids(new, &rename(&node.name)).find(|id| taken.insert(id.clone()));
        ids.insert(node.id.clone(), id.unwrap_or_default());
    }
    let mut moved = Nodes::new();
    for mut node in nodes.into_values() {
        let links = node.children.iter_mut().chain(&mut node.outbound_nodes);
        for id in links.chain([&mut node.id, &mut node.boundary]) {
            *id = ids.get(id).cloned().unwrap_or_default();
        }
        if node.display_name == node.name {
            node.display_name = rename(&node.name);
        }
        node.name = rename(&node.name);
        if node.template_scope.starts_with("local/") {
            node.template_scope = format!("local/{new}");
        }
        if matches!(node.kind, NodeType::Pod | NodeType::Container) {
            (node.kind, node.message) = (NodeType::Skipped, format!("taken from {old}"));
        }
        moved.insert(node.id.clone(), node);
    }
    moved
}
