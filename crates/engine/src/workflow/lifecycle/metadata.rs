//! Checks a workflow's name, and gives it its labels and annotations.

use std::collections::BTreeMap;

use podreeve_model::config::Config;
use podreeve_model::manifest::{WARM_PODS, WorkflowSpec, pod_count};
use podreeve_model::status::names;

use crate::workflow::error::WaitOrError;
use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::Library;
use crate::workflow::variables::{Renderer, Resolver};

/// Adds the metadata of `workflowDefaults` and `workflowMetadata`, and the label that names the WorkflowTemplate.
pub fn apply(
    own: &WorkflowSpec,
    nodes: &mut NodeStore,
    library: &Library,
    config: &Config,
) -> Result<(), WaitOrError> {
    let metadata = &mut nodes.workflow.metadata;
    if let Some(defaults) = &config.workflow_defaults {
        let (labels, annotations) = (defaults.metadata.labels.clone(), defaults.metadata.annotations.clone());
        metadata.labels = labels.into_iter().chain(std::mem::take(&mut metadata.labels)).collect();
        metadata.annotations =
            annotations.into_iter().chain(std::mem::take(&mut metadata.annotations)).collect();
    }
    check_warm_pods(&metadata.annotations).map_err(|error| error.within("metadata"))?;
    if let Some(reference) = &own.workflow_template_ref {
        let label =
            if reference.cluster_scope { names::CLUSTER_WORKFLOW_TEMPLATE } else { names::WORKFLOW_TEMPLATE };
        // A name can be longer than a label may.
        if is_label_value(&reference.name) {
            metadata.labels.insert(label.into(), reference.name.clone());
        }
    }
    let Some(extra) = library.spec.workflow_metadata.clone() else { return Ok(()) };
    let renderer = Renderer::new(Resolver::new(nodes, library), None, "workflowMetadata");
    let within = |error: WaitOrError| error.within("workflowMetadata");
    let mut labels = renderer.render_all(&extra.labels).map_err(within)?;
    let annotations = renderer.render_all(&extra.annotations).map_err(within)?;
    check_warm_pods(&annotations).map_err(within)?;
    for (key, from) in extra.labels_from {
        let value = renderer.evaluate(&from.expression).map_err(|error| within(error.into()))?;
        labels.insert(key, value.as_str().map_or_else(|| podreeve_template::go_json(&value), str::to_owned));
    }
    if let Some((key, value)) = labels.iter().find(|(_, value)| !is_label_value(value)) {
        return Err(within(WaitOrError::Error(format!("label {key} cannot have the value {value:?}"))));
    }
    if labels.get(names::INSTANCE_ID).is_some_and(|id| *id != config.instance_id) {
        let reason = format!("label {} would hand it to another controller", names::INSTANCE_ID);
        return Err(within(WaitOrError::Error(reason)));
    }
    nodes.workflow.metadata.labels.extend(labels);
    nodes.workflow.metadata.annotations.extend(annotations);
    Ok(())
}

fn check_warm_pods(annotations: &BTreeMap<String, String>) -> Result<(), WaitOrError> {
    match annotations.get(WARM_PODS).map(|count| pod_count(count)) {
        Some(Err(reason)) => Err(WaitOrError::Error(format!("annotation {WARM_PODS}: {reason}"))),
        Some(Ok(_)) | None => Ok(()),
    }
}

/// A workflow's name becomes the value of its pods' label.
pub fn check_name(name: &str) -> Result<(), WaitOrError> {
    match is_label_value(name) {
        true => Ok(()),
        false => Err(WaitOrError::Error(format!(
            "metadata.name: {:?} is not a workflow's name, which has at most 63 of a-z, 0-9, - and ., and a letter or a digit at each end",
            name
        ))),
    }
}

fn is_label_value(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let inside = text.chars().all(|c| alphanumeric(c) || "-_.".contains(c));
    text.is_empty()
        || (text.len() <= 63 && inside && text.starts_with(alphanumeric) && text.ends_with(alphanumeric))
}
