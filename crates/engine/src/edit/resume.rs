//! Ends the nodes of `suspend` templates, as a success or as a failure, and sets their outputs.

use jiff::Timestamp;
use podreeve_model::manifest::Parameter;
use podreeve_model::status::{Node, NodeType, Outcome, Phase, Workflow, abridged, short_name};

use super::{NodeSelector, ParameterValues, Refusal};

/// The steps that wait to be resumed, or for their `duration`.
pub fn suspended(workflow: &Workflow) -> impl Iterator<Item = &Node> {
    workflow.status.nodes.values().filter(|node| is_suspended(node))
}

fn is_suspended(node: &Node) -> bool {
    node.kind == NodeType::Suspend && node.phase == Phase::Running
}

/// Lets the selected steps succeed, with `values` for their outputs. Returns their names.
pub fn resume(
    workflow: &mut Workflow,
    selector: Option<&NodeSelector>,
    values: &ParameterValues,
    now: Timestamp,
) -> Result<Vec<String>, Refusal> {
    set_suspended(
        workflow,
        selector,
        NodeChange { phase: Some(Phase::Succeeded), message: None, values },
        now,
    )
}

/// What `node set` changes in a suspended step.
#[derive(Clone, Copy, Debug)]
pub struct NodeChange<'a> {
    /// The phase in which the step ends. With none, it stays suspended.
    pub phase: Option<Phase>,
    pub message: Option<&'a str>,
    /// Values for its outputs.
    pub values: &'a ParameterValues,
}

/// Changes the selected steps, and returns their names. One that succeeds needs a value for every output.
pub fn set_suspended(
    workflow: &mut Workflow,
    selector: Option<&NodeSelector>,
    NodeChange { phase, message, values }: NodeChange,
    now: Timestamp,
) -> Result<Vec<String>, Refusal> {
    let (mut changed, mut declared) = (Vec::new(), Vec::new());
    for node in selected(workflow, selector)? {
        let step = short_name(node);
        for output in node.outputs.iter_mut().flat_map(|outputs| &mut outputs.parameters) {
            if phase == Some(Phase::Succeeded) || values.iter().any(|(name, _)| *name == output.name) {
                supply(output, values, &step)?;
            }
            declared.push(output.name.clone());
        }
        match (phase, message) {
            (Some(phase), _) => node.end(Outcome::new(phase, message.unwrap_or_default()), now),
            (None, Some(message)) => node.message = abridged(message.to_owned()),
            (None, None) => {}
        }
        changed.push(step);
    }
    match values.iter().find(|(name, _)| !declared.contains(name)) {
        Some((name, _)) => Err(Refusal::NoSuchOutput(name.clone())),
        None => Ok(changed),
    }
}

/// Lets the selected steps fail. Returns their names.
pub fn fail_suspended(
    workflow: &mut Workflow,
    selector: &NodeSelector,
    message: &str,
    now: Timestamp,
) -> Result<Vec<String>, Refusal> {
    let change = NodeChange { phase: Some(Phase::Failed), message: Some(message), values: &[] };
    set_suspended(workflow, Some(selector), change, now)
}

fn selected<'w>(
    workflow: &'w mut Workflow,
    selector: Option<&NodeSelector>,
) -> Result<Vec<&'w mut Node>, Refusal> {
    let nodes = workflow.status.nodes.values_mut().filter(|node| is_suspended(node));
    let nodes: Vec<_> = nodes.filter(|node| selector.is_none_or(|it| it.selects(node))).collect();
    if nodes.is_empty() && selector.is_some() { Err(Refusal::NoMatch("suspended steps")) } else { Ok(nodes) }
}

fn supply(output: &mut Parameter, values: &ParameterValues, step: &str) -> Result<(), Refusal> {
    let (step, name) = (step.to_owned(), output.name.clone());
    let given = values.iter().rfind(|(given, _)| *given == name).map(|(_, value)| value);
    let choices: Vec<&str> = output.choices.iter().map(|choice| &**choice).collect();
    if let Some(value) = given.filter(|value| !choices.is_empty() && !choices.contains(&value.as_str())) {
        return Err(Refusal::NotAChoice { step, name, value: value.clone(), choices: choices.join(", ") });
    }
    let default = output.value_from.take().and_then(|source| source.default).or(output.default.clone());
    let value = given.map(|value| value.as_str().into()).or(output.value.take()).or(default);
    output.value = Some(value.ok_or(Refusal::Unsupplied { step, name })?);
    Ok(())
}
