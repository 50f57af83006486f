//! A suspend template: waits for a time, or for someone to resume it.
//!
//! `argo resume` and `argo node set` edit the node themselves, so there is nothing to do for those.

use podreeve_model::manifest::Outputs;
use podreeve_model::status::{Outcome, Wait};

use super::call::{BoundCall, Call};
use super::{Pass, WaitOrError, after};

impl Pass<'_> {
    pub(super) fn suspend(&mut self, id: &str, call: Call, bound: &BoundCall) -> Result<(), WaitOrError> {
        let env = call.body_env(bound);
        let scope = self.variables(Some(&env), call.name);
        let duration = bound.template.suspend.as_ref().and_then(|suspend| suspend.duration.as_deref());
        let duration = scope.duration("suspend.duration", duration)?;
        if self.node(id).outputs.is_none() && bound.template.outputs != Outputs::default() {
            self.node_mut(id).outputs = Some(scope.render_all(&bound.template.outputs)?.into());
        }
        if let Some(stop_reason) = call.control.stop_reason {
            self.finish(id, stop_reason.verdict());
            return Ok(());
        }
        let Some(until) = duration.map(|duration| after(self.node(id).started_at, duration)) else {
            self.explain(id, Some(Wait::Resume.into()));
            self.plan.resumable.push(id.to_owned());
            return Ok(());
        };
        if !self.has_come(until) {
            self.explain(id, Some(Wait::Timer { until }.into()));
            return Ok(());
        }
        let outputs = self.node_mut(id).outputs.iter_mut().flat_map(|outputs| &mut outputs.parameters);
        for output in outputs.filter(|output| output.value.is_none()) {
            let default =
                output.value_from.take().and_then(|source| source.default).or(output.default.clone());
            let unset = || {
                WaitOrError::Fault(format!(
                    "output parameter {:?} was not supplied, and has no default",
                    output.name
                ))
            };
            output.value = Some(default.ok_or_else(unset)?);
        }
        self.finish(id, Outcome::SUCCESS);
        Ok(())
    }
}
