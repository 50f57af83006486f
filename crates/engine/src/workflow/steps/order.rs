//! Decides whether a steps template goes on to its next group, waits or ends.

use podreeve_model::status::{Node, Outcome, Phase, StatedWait};

use crate::workflow::call::Control;

#[derive(Debug, PartialEq)]
pub enum Decision {
    Continue,
    /// The group may not start yet, for this reason.
    Hold(StatedWait),
    /// The group is still running.
    Wait,
    /// No later group starts, and the template ends with this outcome.
    End(Outcome),
}

/// Whether the walk enters a group. One that has started is always entered, so that its steps can be stopped.
pub fn before_group(has_started: bool, control: &Control) -> Decision {
    match (control.stop_reason, &control.hold) {
        _ if has_started => Decision::Continue,
        (Some(stop_reason), _) => Decision::End(stop_reason.outcome()),
        (None, Some(reason)) => Decision::Hold(reason.clone()),
        (None, None) => Decision::Continue,
    }
}

/// Remembers how many groups have succeeded, so that later walks can skip them.
#[derive(Debug, Default)]
pub struct GroupCursor {
    succeeded: usize,
}

impl GroupCursor {
    /// The index of the group at which a walk begins. That is the last one to have succeeded, because the
    /// next group's edges come from it. A daemon needs attention after its group has ended, so with daemons
    /// the walk visits every group.
    pub fn first_group(&self, has_daemons: bool) -> usize {
        if has_daemons { 0 } else { self.succeeded.saturating_sub(1) }
    }

    /// What follows the group at `index`, given its StepGroup node.
    pub fn after_group(&mut self, index: usize, group: &Node) -> Decision {
        if !group.phase.is_finished() {
            return Decision::Wait;
        }
        if group.phase.is_failure() {
            return Decision::End(Outcome { phase: Phase::Failed, ..group.outcome() });
        }
        self.succeeded = index + 1;
        Decision::Continue
    }
}
