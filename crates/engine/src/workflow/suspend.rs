//! A suspend template: waits for a time, or for someone to resume it.
//!
//! `argo resume` and `argo node set` edit the node themselves, so there is nothing to do for those.

use podreeve_model::manifest::{self, Outputs, Parameter, Template, Text};
use podreeve_model::status::{NodeId, Outcome, Wait};
use serde::Deserialize;
use serde_json::Value;

use crate::workflow::call::{BoundCall, Call};
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::clock::{Clock, after};
use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::Library;
use crate::workflow::variables::{Renderer, Resolver};

/// Brings a Suspend node up to date. If only a client can end it, it is added to `resumable`.
pub fn sync(
    id: &str,
    call: Call,
    bound: &BoundCall,
    nodes: &mut NodeStore,
    library: &Library,
    clock: &mut Clock,
    resumable: &mut Vec<NodeId>,
) -> Result<(), WaitOrError> {
    let env = call.body_env(bound);
    let renderer = Renderer::new(Resolver::new(nodes, library), Some(&env), call.name);
    let duration = bound.template.suspend.as_ref().and_then(|suspend| suspend.duration.as_deref());
    let duration = renderer.duration("suspend.duration", duration)?;
    if nodes.get(id).outputs.is_none() && bound.template.outputs != Outputs::default() {
        nodes.get_mut(id).outputs = Some(outputs(&bound.template, &renderer)?.into());
    }
    let inputs = nodes.get_mut(id).inputs.iter_mut().flat_map(|inputs| &mut inputs.parameters);
    inputs.for_each(offer_choices);
    if let Some(stop_reason) = call.control.stop_reason {
        nodes.finish(id, stop_reason.outcome());
        return Ok(());
    }
    let Some(until) = duration.map(|duration| after(nodes.get(id).started_at, duration)) else {
        nodes.set_wait(id, Some(Wait::Resume.into()));
        resumable.push(id.to_owned());
        return Ok(());
    };
    if !clock.has_come(until) {
        nodes.set_wait(id, Some(Wait::Timer { until }.into()));
        return Ok(());
    }
    let outputs = nodes.get_mut(id).outputs.iter_mut().flat_map(|outputs| &mut outputs.parameters);
    outputs.filter(|output| output.value.is_none()).try_for_each(use_default)?;
    nodes.finish(id, Outcome::SUCCESS);
    Ok(())
}

/// The outputs to be supplied. One with no default takes that of the input of its name. It is stored with the
/// output, where `argo resume` looks for it.
fn outputs(template: &Template, renderer: &Renderer) -> Result<Outputs, WaitOrError> {
    let mut outputs = template.outputs.clone();
    for output in outputs.parameters.iter_mut().filter(|output| output.default.is_none()) {
        if let Some(source) = output.value_from.as_mut().filter(|source| source.default.is_none()) {
            let input = manifest::parameter(&template.inputs.parameters, &output.name);
            source.default = input.and_then(|input| input.default.clone());
        }
    }
    renderer.render_all(&outputs)
}

/// An input whose value is JSON with an `enum` offers those choices. The first is its default, if it has none.
fn offer_choices(input: &mut Parameter) {
    let value = input.value.as_deref().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let choices = value.and_then(|value| Vec::<Text>::deserialize(value.get("enum")?).ok());
    if let Some(choices) = choices.filter(|choices| !choices.is_empty()) {
        input.default.get_or_insert_with(|| choices[0].clone());
        input.choices = choices;
    }
}

/// Gives its default to an output that nobody has supplied in time.
fn use_default(output: &mut Parameter) -> Result<(), WaitOrError> {
    let default = output.value_from.take().and_then(|source| source.default).or(output.default.clone());
    let unset = || {
        WaitOrError::Error(format!("output parameter {:?} was not supplied, and has no default", output.name))
    };
    output.value = Some(default.ok_or_else(unset)?);
    Ok(())
}
