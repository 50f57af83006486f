//! A suspend template: waits for a time, or for someone to resume it.
//!
//! `argo resume` and `argo node set` edit the node themselves, so there is nothing to do for those.

use podreeve_model::manifest::{Outputs, Parameter};
use podreeve_model::status::{NodeId, Outcome, Wait};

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
        nodes.get_mut(id).outputs = Some(renderer.render_all(&bound.template.outputs)?.into());
    }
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

/// Gives its default to an output that nobody has supplied in time.
fn use_default(output: &mut Parameter) -> Result<(), WaitOrError> {
    let default = output.value_from.take().and_then(|source| source.default).or(output.default.clone());
    let unset = || {
        WaitOrError::Error(format!("output parameter {:?} was not supplied, and has no default", output.name))
    };
    output.value = Some(default.ok_or_else(unset)?);
    Ok(())
}
