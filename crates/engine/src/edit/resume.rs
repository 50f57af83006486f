//! Ends the nodes of `suspend` templates, as a success or as a failure.

use jiff::Timestamp;
use podreeve_model::manifest::Parameter;
use podreeve_model::status::{Node, NodeType, Outcome, Phase, Workflow, short_name};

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
    let (mut resumed, mut declared) = (Vec::new(), Vec::new());
    for node in selected(workflow, selector)? {
        let step = short_name(node);
        for output in node.outputs.iter_mut().flat_map(|outputs| &mut outputs.parameters) {
            supply(output, values, &step)?;
            declared.push(output.name.clone());
        }
        node.end(Outcome::SUCCESS, now);
        resumed.push(step);
    }
    match values.iter().find(|(name, _)| !declared.contains(name)) {
        Some((name, _)) => Err(Refusal::NoSuchOutput(name.clone())),
        None => Ok(resumed),
    }
}

/// Lets the selected steps fail. Returns their names.
pub fn fail_suspended(
    workflow: &mut Workflow,
    selector: &NodeSelector,
    message: &str,
    now: Timestamp,
) -> Result<Vec<String>, Refusal> {
    let fail = |node: &mut Node| {
        node.end(Outcome::failed(message), now);
        short_name(node)
    };
    Ok(selected(workflow, Some(selector))?.into_iter().map(fail).collect())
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
