//! Stands in for a Pod node's pod, in a pass that [foresees](crate::workflow::foresee()) what comes next.

use podreeve_model::status::Outcome;
use podreeve_protocol::Captured;

use super::{PodActions, PodNode, container_set};
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::world::{Collected, Ending, Observation};

/// Stands for every value that a step has yet to give. It passes as a number, as JSON and as a name, so that most
/// expressions can read it, and a pod that has it is known to depend on that step.
pub const ASSUMED_VALUE: &str = "7306915284";

impl PodNode<'_, '_> {
    /// Asks for a new node's attempt. In any later walk, the node succeeds.
    pub fn assume_success(&mut self, actions: &mut PodActions) -> Result<(), WaitOrError> {
        let (attempt, template) = (self.nodes.workflow.state.attempt(self.id), &self.bound.template);
        if self.is_daemon() || self.call.control.stop_reason.is_some() {
            return Ok(());
        }
        if let Some(set) = &template.container_set {
            container_set::sync(self.nodes, self.id, set, None);
        }
        if self.nodes.is_added(self.id) && !actions.is_launching(&attempt) {
            return self.launch_or_seek(attempt, &[], false, actions);
        }
        let host = &mut self.nodes.get_mut(self.id).host_node_name;
        if host.is_empty() {
            *host = ASSUMED_VALUE.into();
        }
        let value = || Captured::Value(ASSUMED_VALUE.into());
        let outputs = Collected {
            result: Some(value()),
            parameters: template.outputs.parameters.iter().map(|it| (it.name.clone(), value())).collect(),
            artifacts: template
                .outputs
                .artifacts
                .iter()
                .map(|it| (it.name.clone(), ASSUMED_VALUE.into()))
                .collect(),
            ..Collected::default()
        };
        let ending = Ending { outcome: Outcome::SUCCESS, exit_code: Some(0), ran: true };
        self.end(
            &attempt,
            &Observation { outputs: Some(outputs), ..Observation::default() },
            &ending,
            None,
            actions,
        )
    }
}
