//! Runs a daemon of several pods: a TaskGroup node that holds one node for each, behind one address.

use std::slice;

use podreeve_model::status::{NodeId, Outcome, Phase, Wait, node_name};

use super::Pass;
use crate::workflow::call::{BoundCall, Call, Summary};
use crate::workflow::daemon::replicas;
use crate::workflow::error::WaitOrError;

impl Pass<'_> {
    pub(super) fn run_replicas(
        &mut self,
        id: &NodeId,
        call: Call,
        bound: &BoundCall,
    ) -> Result<(), WaitOrError> {
        let env = call.body_env(bound);
        let count = replicas::count(&bound.template, &self.renderer(&env, call.name))?;
        let closing = self.nodes.workflow.state.closing.get(id).cloned();
        let control = call.control.stopped_if(closing.is_some());
        let (mut summary, mut up, mut failure) = (Summary::default(), Vec::new(), None);
        let mut expected = count;
        for number in 0..count {
            let name = node_name::item(call.name, number, "replica");
            summary.count(self.call(Call {
                name: &name,
                parents: slice::from_ref(id),
                control: &control,
                replica: true,
                ..call
            }));
            let Some(replica) = self.nodes.find(&name) else { continue };
            let pod = self.nodes.members(replica).find(|attempt| attempt.daemoned).unwrap_or(replica);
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
            self.nodes.finish(id, closing.or(failure).unwrap_or(Outcome::SUCCESS));
            return Ok(());
        }
        if let (None, Some(outcome)) = (closing, failure) {
            self.nodes.workflow.state.closing.insert(id.clone(), outcome);
            self.nodes.mark_changed();
        }
        // Its dependants start when all are up. From then on, one is enough.
        let missing = (up.len() < expected).then(|| Wait::Replicas { ready: up.len(), count }.into());
        if missing.is_some() && self.nodes.get(id).pod_ip.is_empty() {
            up.clear();
        }
        self.nodes.set_wait(id, summary.held.or(missing));
        if control.stop_reason.is_some() {
            Ok(())
        } else {
            self.addresses().publish(id, &bound.template, &up)
        }
    }
}
