//! Runs the attempts of a Retry node, one after another, as `retry/` decides.

use std::slice;

use jiff::Timestamp;
use podreeve_model::manifest::{MEMORY_CEILING, RetryStrategy};
use podreeve_model::status::{Cause, NodeFlag, NodeId, Outcome, Wait, node_name};

use super::Pass;
use crate::workflow::call::{BoundCall, Call, Progress, RetryContext};
use crate::workflow::daemon::set_ip;
use crate::workflow::error::WaitOrError;
use crate::workflow::nodes::NodeStore;
use crate::workflow::retry::{self, Attempts, Decision};
use crate::workflow::variables::Env;

impl Pass<'_> {
    pub(super) fn run_retry(
        &mut self,
        id: &NodeId,
        call: Call,
        bound: &BoundCall,
    ) -> Result<(), WaitOrError> {
        let strategy = self.library.retry_strategy(&bound.template).cloned().unwrap_or_default();
        let env = call.body_env(bound);
        let mut finished: Vec<NodeId> =
            (0..).map_while(|number| self.nodes.find_id(&node_name::attempt(call.name, number))).collect();
        let deadline =
            retry::deadline(&strategy, self.nodes.get(id).started_at, &self.renderer(&env, call.name))?;
        // Each round runs one attempt: the last one if it is unfinished, or else a new one.
        loop {
            let unfinished = finished.pop_if(|last| !self.nodes.get(last).phase.is_finished());
            if let (None, Some(last)) = (unfinished, finished.last()) {
                let last = self.nodes.get(last);
                let attempts = Attempts {
                    last,
                    count: finished.len(),
                    is_disrupted: last.phase.is_failure()
                        && retry::failed_by_disruption(last, self.nodes.workflow, self.nodes.disrupted()),
                    deadline,
                    is_stopping: call.control.stop_reason.is_some(),
                    has_served: !self.nodes.get(id).pod_ip.is_empty(),
                };
                let locals = retry::variables(finished.len() - 1, Some(last));
                let decision = retry::decide(
                    &strategy,
                    attempts,
                    &self.renderer(&Env::values(&locals, Some(&env)), call.name),
                );
                match decision.map_err(|error| error.within("retryStrategy"))? {
                    Decision::Finish(outcome) => {
                        let inherited = (last.outputs.clone(), last.host_node_name.clone());
                        let node = self.nodes.get_mut(id);
                        (node.outputs, node.host_node_name) = inherited;
                        self.nodes.finish(id, outcome);
                        return Ok(());
                    }
                    Decision::DaemonStopped => {
                        self.nodes.finish(id, Outcome::SUCCESS);
                        return Ok(());
                    }
                    Decision::Backoff { pause, until } if !self.clock.has_come(until) => {
                        self.nodes.set_wait(id, Some(Wait::Backoff { pause }.into()));
                        return self.follow_daemon(id, call, bound, None);
                    }
                    Decision::Backoff { .. } | Decision::Retry => {}
                }
            }
            let name = node_name::attempt(call.name, finished.len());
            let mut context = retry_context(&strategy, &finished, deadline, &self.nodes);
            if bound.template.annotation(MEMORY_CEILING).is_some() {
                let limit =
                    self.renderer(&env, call.name).number::<usize>("limit", strategy.limit.as_deref());
                context.is_last = limit.is_ok_and(|limit| limit.is_some_and(|limit| finished.len() >= limit));
            }
            let flag = NodeFlag { retried: true, ..call.flag };
            match self.call(Call {
                name: &name,
                parents: slice::from_ref(id),
                flag,
                retry: Some(&context),
                ..call
            }) {
                Progress::Finished(_) => {
                    finished.push(self.nodes.id_for(&name));
                    continue;
                }
                Progress::Dropped(outcome) => self.nodes.finish(id, outcome),
                Progress::Held(reason) => self.nodes.set_wait(id, Some(reason)),
                Progress::Running | Progress::Serving => self.nodes.set_wait(id, None),
            }
            return self.follow_daemon(id, call, bound, self.nodes.find_id(&name));
        }
    }

    /// A daemon's Retry node is up while its current attempt is.
    fn follow_daemon(
        &mut self,
        id: &str,
        call: Call,
        bound: &BoundCall,
        attempt: Option<NodeId>,
    ) -> Result<(), WaitOrError> {
        let up = attempt.filter(|attempt| self.nodes.get(attempt).daemoned);
        if call.replica {
            let ip = up.map(|attempt| self.nodes.get(&attempt).pod_ip.clone());
            set_ip(&mut self.nodes, id, ip);
        } else if bound.template.daemon == Some(true) && call.control.stop_reason.is_none() {
            self.addresses().publish(id, &bound.template, up.as_slice())?;
        }
        Ok(())
    }
}

fn retry_context(
    strategy: &RetryStrategy,
    earlier: &[NodeId],
    deadline: Option<Timestamp>,
    nodes: &NodeStore,
) -> RetryContext {
    let avoids_hosts =
        strategy.affinity.as_ref().is_some_and(|affinity| affinity.node_anti_affinity.is_some());
    let hosts = earlier.iter().map(|attempt| &nodes.get(attempt).host_node_name);
    let out_of_memory = earlier.iter().filter_map(|attempt| match &nodes.get(attempt).cause {
        Some(Cause::OutOfMemory { container, memory, .. }) => Some((container.clone(), (*memory)?)),
        _ => None,
    });
    RetryContext {
        out_of_memory: out_of_memory.collect(),
        is_last: false,
        variables: retry::variables(earlier.len(), earlier.last().map(|last| nodes.get(last))),
        avoid_hosts: hosts.filter(|host| avoids_hosts && !host.is_empty()).cloned().collect(),
        deadline,
    }
}
