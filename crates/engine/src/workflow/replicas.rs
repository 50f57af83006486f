//! A daemon of several pods: a TaskGroup node that holds one node for each, behind one address.

use std::slice;

use podreeve_model::manifest::{REPLICAS, REPLICAS_LIMIT, Template};
use podreeve_model::status::{NodeId, Outcome, Phase, StopReason, Wait};

use super::call::{BoundCall, Call};
use super::scope::Summary;
use super::variables::Scope;
use super::{Pass, WaitOrError};

pub(super) fn count(template: &Template, scope: &Scope) -> Result<usize, WaitOrError> {
    match scope.number(REPLICAS, template.annotation(REPLICAS).filter(|_| template.daemon == Some(true)))? {
        None => Ok(1),
        Some(count @ 1..=REPLICAS_LIMIT) => Ok(count),
        Some(count) => {
            Err(WaitOrError::Fault(format!("{REPLICAS} is {count}, and must be from 1 to {REPLICAS_LIMIT}")))
        }
    }
}

impl Pass<'_> {
    pub(super) fn replicas(&mut self, id: &NodeId, call: Call, bound: &BoundCall) -> Result<(), WaitOrError> {
        let env = call.body_env(bound);
        let count = count(&bound.template, &self.variables(Some(&env), call.name))?;
        let closing = self.workflow.state.closing.get(id).cloned();
        let control = if closing.is_some() {
            call.control.halted(StopReason::ScopeEnded)
        } else {
            call.control.clone()
        };
        let (mut summary, mut up, mut failure) = (Summary::default(), Vec::new(), None);
        let mut expected = count;
        for number in 0..count {
            let name = format!("{}({number}:replica)", call.name);
            summary.count(self.call(Call {
                name: &name,
                parents: slice::from_ref(id),
                control: &control,
                replica: true,
                ..call
            }));
            let Some(replica) = self.find(&name) else { continue };
            let pod = self.members(replica).find(|attempt| attempt.daemoned).unwrap_or(replica);
            up.extend(pod.daemoned.then(|| pod.id.clone()));
            // `argo retry` keeps a replica that was stopped in good order, and it will not come up again.
            expected -= usize::from(replica.phase == Phase::Succeeded);
            if replica.phase.is_failure() {
                failure.get_or_insert_with(|| {
                    Outcome::new(replica.phase, format!("replica {number}: {}", replica.message))
                });
            }
        }
        if summary.is_settled() && !summary.serving {
            self.finish(id, closing.or(failure).unwrap_or(Outcome::SUCCESS));
            return Ok(());
        }
        if let (None, Some(verdict)) = (closing, failure) {
            self.workflow.state.closing.insert(id.clone(), verdict);
            self.mark_moved();
        }
        // Its dependants start when all are up. From then on, one is enough.
        let missing = (up.len() < expected).then(|| Wait::Replicas { ready: up.len(), count }.into());
        if missing.is_some() && self.node(id).pod_ip.is_empty() {
            up.clear();
        }
        self.explain(id, summary.held.or(missing));
        if control.stop_reason.is_some() { Ok(()) } else { self.front(id, &bound.template, &up) }
    }
}
