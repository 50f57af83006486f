//! The `steps.*` and `tasks.*` variables.

use podreeve_model::manifest::{self, Outputs, Step};
use podreeve_model::status::{Node, NodeType, node_name};
use serde_json::Value;

use super::loop_outputs::aggregate;
use super::resolver::{Resolver, artifact_variable};
use crate::workflow::templates::{Callee, Frame};

const FIELDS: [&str; 9] = [
    "id",
    "ip",
    "status",
    "exitCode",
    "startedAt",
    "finishedAt",
    "hostNodeName",
    "outputs.result",
    "outputs.parameters",
];

/// The value of the variable `name`. A hook passes its step's name and its node's name as `only`: then that
/// node stands for the step, and no other step is known.
pub fn get(resolver: Resolver, frame: &Frame, name: &str, only: Option<(&str, &str)>) -> Option<Value> {
    let nodes = resolver.nodes;
    let (step_name, field) = name.strip_prefix(frame.prefix())?.strip_prefix('.')?.split_once('.')?;
    let (step, step_node) = frame.step(step_name)?;
    let node = match only {
        Some((own, node)) => Some(nodes.find(node).filter(|_| own == step_name)?),
        None => nodes.find(&step_node),
    };
    let whole_loop = node.is_none_or(|node| node.kind == NodeType::TaskGroup || node.name == step_node);
    if step.loops() && whole_loop && field.starts_with("outputs.") {
        let group = node.or_else(|| nodes.find(&frame.group_name(step_name)?))?;
        let is_item =
            |item: &&Node| node_name::is_item_or_attempt_of(&item.name, &step_node) && !item.node_flag.hooked;

        let mut items: Vec<_> = nodes.members(group).filter(is_item).collect();
        if !items.is_empty() || node.is_none() {
            items.sort_by_key(|item| node_name::item_index(&item.name, &step_node));
            return aggregate(&items, field).map(Value::from);
        }
        // A loop over nothing has an empty list of everything, unless its template says otherwise.
        let declared = node_field(resolver, frame, step, node?, field).filter(|value| !value.is_null());
        return declared.or_else(|| Some("[]".into()));
    }
    // A loop among steps has no node of its own, so its step group stands for it.
    let group = || nodes.find(&frame.group_name(step_name).filter(|_| step.loops())?);
    node_field(resolver, frame, step, node.or_else(group)?, field)
}

fn node_field(resolver: Resolver, frame: &Frame, step: &Step, node: &Node, field: &str) -> Option<Value> {
    let filled = |text: &str| (!text.is_empty()).then(|| text.into());
    let outputs = node.outputs.as_deref();
    // A value is null if its step never ran, and empty if its step failed without giving it.
    let missing = || match node.phase {
        phase if phase.is_passed_over() => Some(Value::Null),
        phase => phase.is_failure().then(|| "".into()),
    };
    // The last attempt is the one that has the pod.
    let latest = || {
        let attempts = (node.kind == NodeType::Retry).then(|| resolver.nodes.members(node));
        attempts.into_iter().flatten().filter(|attempt| attempt.node_flag.retried).last().unwrap_or(node)
    };
    match field {
        "id" => filled(&latest().id),
        "ip" => filled(&node.pod_ip),
        "status" => Some(node.phase.to_string().into()),
        "hostNodeName" => filled(&latest().host_node_name).or_else(missing),
        "startedAt" => Some(latest().started_at?.to_string().into()),
        "finishedAt" => Some(latest().finished_at?.to_string().into()),
        "exitCode" => outputs.and_then(|outputs| outputs.exit_code.clone()).map(Value::from).or_else(missing),
        "outputs.result" => {
            outputs.and_then(|outputs| outputs.result.clone()).map(Value::from).or_else(missing)
        }
        _ if field.starts_with("outputs.artifacts.") => {
            let name = field.strip_prefix("outputs.artifacts.")?;
            let is_declared = || {
                declared_outputs(resolver, frame, step, node)
                    .artifacts
                    .iter()
                    .any(|output| output.name == name)
            };
            artifact_variable(outputs, name)
                .or_else(|| (node.phase.is_passed_over() && is_declared()).then_some(Value::Null))
        }
        _ => {
            let name = field.strip_prefix("outputs.parameters.")?;
            let given =
                outputs.and_then(|outputs| manifest::parameter(&outputs.parameters, name)?.value.clone());
            if let Some(value) = given {
                return Some(value.0.into());
            }
            let missing = missing()?;
            let declared = declared_outputs(resolver, frame, step, node)
                .parameters
                .into_iter()
                .find(|output| output.name == name)?;
            let default = declared.value_from.and_then(|source| source.default).or(declared.default);
            Some(default.map_or(missing, |default| default.0.into()))
        }
    }
}

fn declared_outputs(
    Resolver { nodes, library }: Resolver,
    frame: &Frame,
    step: &Step,
    node: &Node,
) -> Outputs {
    let template =
        library.template_of(&nodes.workflow.status, Callee::of_step(step), node, frame.owner.clone());
    template.map(|(template, _)| template.outputs.clone()).unwrap_or_default()
}

/// The names under `prefix` that [`get`] may know.
pub fn names(resolver: Resolver, frame: &Frame, prefix: &str) -> Vec<String> {
    let nodes = resolver.nodes;
    let mut parts = prefix.split('.');
    if parts.next() != Some(frame.prefix()) {
        return Vec::new();
    }
    let wanted = parts.next();
    let mut names = Vec::new();
    nodes.budget.scan(frame.template.calls().count());
    for step in frame.template.calls().filter(|step| wanted.is_none_or(|wanted| wanted == step.name)) {
        let Some((_, name)) = frame.step(&step.name) else { continue };
        let item = || {
            nodes
                .members(nodes.find(&frame.group_name(&step.name)?)?)
                .find(|item| node_name::is_item_or_attempt_of(&item.name, &name))
        };
        let Some(node) = nodes.find(&name).or_else(item) else { continue };
        let outputs = declared_outputs(resolver, frame, step, node);
        let outputs = outputs.parameters.iter().map(|output| format!("outputs.parameters.{}", output.name));
        let artifacts = node.outputs.iter().flat_map(|outputs| &outputs.artifacts);
        let artifacts = artifacts.map(|output| format!("outputs.artifacts.{}", output.name));
        let fields = FIELDS.iter().map(|field| (*field).to_owned()).chain(outputs).chain(artifacts);
        names.extend(fields.map(|field| format!("{}.{}.{field}", frame.prefix(), step.name)));
    }
    names
}
