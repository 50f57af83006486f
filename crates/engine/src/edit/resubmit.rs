//! Makes a new workflow from an earlier one.

use std::collections::{BTreeMap, BTreeSet};

use podreeve_model::manifest::API_VERSION;
use podreeve_model::status::{
    ARTIFACT_GC_LABEL, DecodeError, EncodeError, NodeType, Nodes, Phase, Status, Workflow, names, node_name,
};
use serde_json::{Value, json};

use super::parameters::set_parameters;
use super::{FINISHED_LABELS, ParameterValues, Refusal, retry, stored_form};

/// Annotations with this prefix hold one run's state and holds, which a new run must not inherit.
const OWN_PREFIX: &str = "podreeve.dev/";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Debug, thiserror::Error)]
pub enum ResubmitError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Encode(#[from] EncodeError),
}

/// A new Workflow object with the same spec. Given a `memoized` name, it has that name, and starts with
/// the results of the steps that succeeded.
pub fn resubmit(
    old: &Workflow,
    memoized: Option<&str>,
    values: &ParameterValues,
) -> Result<Value, ResubmitError> {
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

    let mut object = creatable(&edited.to_json()?);
    object["metadata"]["generateName"] = name_prefix(old).into();
    json_patch::merge(&mut object, &json!({"metadata": {"name": memoized}}));
    let Some(name) = memoized else { return Ok(object) };
    let mut new = Workflow::decode(object)?;
    let nodes = renamed(nodes, old.name(), name);
    new.status = Status { nodes, outputs, artifact_repository_ref, ..Status::default() };
    Ok(stored_form(&new)?)
}

/// What the name of a resubmission begins with.
pub fn name_prefix(old: &Workflow) -> String {
    match old.metadata.generate_name.as_str() {
        "" => format!("{}-", old.name()),
        prefix => prefix.into(),
    }
}

/// A Workflow object without the status, metadata and labels that a cluster has added to it, so that it
/// can be created again.
pub fn creatable(object: &Value) -> Value {
    const KEPT: [&str; 7] =
        ["name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    metadata.retain(|field, value| KEPT.contains(&field.as_str()) && !value.is_null());
    if let Some(Value::Object(labels)) = metadata.get_mut("labels") {
        labels.retain(|key, _| !FINISHED_LABELS.contains(&key.as_str()) && key != ARTIFACT_GC_LABEL);
    }
    json!({"apiVersion": API_VERSION, "kind": "Workflow", "metadata": metadata, "spec": object["spec"]})
}

/// Gives the nodes the names and ids that they would have in the workflow `new`. Pod nodes become Skipped,
/// because their pods belong to the old workflow.
fn renamed(nodes: Nodes, old: &str, new: &str) -> Nodes {
    let rename = |name: &str| node_name::in_workflow(name, old, new);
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
