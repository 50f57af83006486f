//! Runs a *scope*, which is a steps or DAG node: it calls other templates, and ends only after all of those have.

use podreeve_model::status::{Outcome, Phase, Wait, abridged, node_name};

use super::Pass;
use super::cache::ScopeCache;
use crate::workflow::binding;
use crate::workflow::call::{BoundCall, Call};
use crate::workflow::daemon::delete_services;
use crate::workflow::error::WaitOrError;
use crate::workflow::templates::Frame;
use crate::workflow::variables::Env;

impl Pass<'_> {
    pub(super) fn run_scope(&mut self, id: &str, call: Call, bound: &BoundCall) -> Result<(), WaitOrError> {
        let mut cache =
            self.scopes.remove(id).unwrap_or_else(|| ScopeCache::new(&bound.template, self.budget));
        let result = self.run_scope_body(id, call, bound, &mut cache);
        self.budget.scan(cache.step_index.scanned.take());
        if !self.nodes.get(id).phase.is_finished() {
            self.scopes.insert(id.to_owned(), cache);
        }
        result
    }

    fn run_scope_body(
        &mut self,
        id: &str,
        call: Call,
        bound: &BoundCall,
        cache: &mut ScopeCache,
    ) -> Result<(), WaitOrError> {
        let frame = Frame {
            id,
            name: call.name,
            template: &bound.template,
            owner: &bound.owner,
            step_index: &cache.step_index,
        };
        let body = call.body_env(bound);
        let env = Env::siblings(&frame, &body).called_from(call.env);
        // A scope is closing when its outcome is known, and it is stopping the daemons and steps that still run.
        let closing = self.nodes.workflow.state.closing.get(id).cloned();
        let mut control = call.control.stopped_if(closing.is_some());
        control.depth += 1;
        let (summary, outcome) = match &bound.template.dag {
            Some(dag) => self.run_dag(&frame, dag, &env, &control, &mut cache.schedule)?,
            None => self.run_steps(&frame, &env, &control, &mut cache.cursor),
        };
        let is_active = summary.serving || !summary.is_settled();
        match closing.clone().or(summary.daemon_failed).or(outcome) {
            None => self.nodes.set_wait(id, summary.held),
            Some(_) if is_active && closing.is_some() => {
                self.nodes.set_wait(id, summary.held.or_else(|| Some(Wait::Closing.into())));
            }
            // The outcome is stored first, so that a daemon which ends from now on is not replaced.
            Some(outcome) if is_active => {
                let outcome = Outcome { message: abridged(outcome.message), ..outcome };
                self.nodes.workflow.state.closing.insert(id.to_owned(), outcome);
                self.nodes.mark_changed();
            }
            Some(outcome) => {
                delete_services(self.nodes.workflow, &mut self.requests, call.name)
                    .map_err(WaitOrError::Wait)?;
                self.nodes.workflow.state.loops.retain(|name, _| !node_name::is_within(name, call.name));
                if outcome.phase == Phase::Succeeded {
                    let outputs =
                        binding::outputs::evaluate(&bound.template, &self.renderer(&env, call.name))?;
                    self.nodes.get_mut(id).outputs = outputs.map(Box::new);
                }
                self.nodes.finish(id, outcome);
            }
        }
        Ok(())
    }
}
