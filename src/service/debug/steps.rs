//! Matches the step that a user names against a workflow's templates and nodes.

use std::collections::BTreeSet;

use podreeve_model::manifest::Template;
use podreeve_model::status::{Node, NodeType, Workflow, node_name};

use super::DebugError;

/// The most steps that one message names.
const MAX_NAMED: usize = 10;

pub fn unfinished_attempts<'w>(workflow: &'w Workflow, step: &str) -> impl Iterator<Item = &'w Node> {
    let pods = workflow.status.nodes.values().filter(|node| node.kind == NodeType::Pod);
    pods.filter(move |node| !node.phase.is_finished() && workflow.matches_step(node, step))
}

/// Fails unless the workflow has such a step or template, or may yet get one.
pub fn check_step(workflow: &Workflow, step: &str) -> Result<(), DebugError> {
    let own = workflow.running_spec().into_iter().flat_map(|spec| &spec.templates);
    let mut templates: Vec<&Template> =
        own.chain(workflow.status.stored_templates.values().map(|it| &**it)).collect();
    let mut names = BTreeSet::new();
    while let Some(template) = templates.pop() {
        names.extend(template.calls().map(|call| call.name.as_str()).chain([template.name.as_str()]));
        names.extend(template.calls().filter_map(|call| Some(call.template_ref.as_ref()?.template.as_str())));
        templates.extend(template.calls().filter_map(|call| call.inline.as_deref()));
    }
    names.remove("");
    let stem = node_name::without_item_or_attempt(step);
    // The templates that a workflow refers to are not known until it starts, so any name may be right.
    let has_references = || workflow.written_spec().to_string().to_lowercase().contains("templateref");
    if step.is_empty()
        || names.contains(stem)
        || workflow.status.nodes.values().any(|node| workflow.matches_step(node, step))
        || (workflow.status.nodes.is_empty() && has_references())
    {
        return Ok(());
    }
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort_by_key(|name| strsim::levenshtein(name, stem));
    names.truncate(MAX_NAMED);
    Err(DebugError::NoSuchStep {
        workflow: workflow.name().into(),
        step: step.into(),
        nearest: names.join(", "),
    })
}

/// The nodes' names for a message. Nodes that share a display name are given by their ids.
pub fn name_list(nodes: &[&Node]) -> String {
    let is_shared =
        |node: &Node| nodes.iter().filter(|other| other.display_name == node.display_name).count() > 1;
    let name = |node: &&Node| if is_shared(node) { node.id.clone() } else { node.display_name.clone() };
    let names = nodes.iter().take(MAX_NAMED).map(name).collect::<Vec<_>>().join(", ");
    match nodes.len().saturating_sub(MAX_NAMED) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}
