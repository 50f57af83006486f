//! Runs one step, task or loop item.

use podreeve_model::status::{Outcome, Phase, Wait};

use super::Pass;
use crate::workflow::call::{Control, Invocation, Progress, Summary, Visit, continues_on, parallelism};
use crate::workflow::templates::Frame;

impl Pass<'_> {
    /// Calls the step's template, if its `when` holds. The caller runs the step's hooks.
    pub(super) fn run_step(&mut self, invocation: Invocation) -> Summary {
        self.budget.next_step();
        if self.nodes.find(invocation.name).is_none() {
            if let Some(blocked) = self.step_blocker(invocation.frame, invocation.control) {
                return blocked.into();
            }
            match invocation.skip_reason(self.resolver()) {
                Ok(None) => {}
                Ok(Some(reason)) => self.skip(invocation.call(), Outcome::new(Phase::Skipped, reason)),
                Err(message) => self.skip(invocation.call(), Outcome::error(message)),
            }
        }
        let mut summary = Summary::from(self.call(invocation.call()));
        // Only a daemon that has been up has an address.
        if let Some(daemon) = self.nodes.find(invocation.name).filter(|node| !node.pod_ip.is_empty()) {
            let name = &daemon.display_name;
            if !daemon.is_fulfilled() {
                summary.daemon_down = Some(Wait::DaemonDown { daemon: name.clone() }.into());
            } else if !continues_on(invocation.step, daemon.phase) {
                summary.daemon_failed =
                    Some(Outcome::failed(format!("daemon {name} failed: {}", daemon.message)));
            }
        }
        summary
    }

    /// As [`Self::blocker`], for a step or a task, which `failFast` can drop too.
    pub(super) fn step_blocker(&self, frame: &Frame, control: &Control) -> Option<Progress> {
        let dropped = parallelism::fail_fast(&self.nodes, frame).map(Progress::Dropped);
        dropped.or_else(|| self.blocker(Some(frame), control))
    }

    /// What to report to the group or the DAG after running the step whose node is named `name`.
    pub(super) fn visit<'s>(
        &'s self,
        name: &str,
        summary: &'s Summary,
        frame: &Frame,
        control: &Control,
    ) -> Visit<'s> {
        let node = self.nodes.find(name);
        Visit {
            node,
            summary,
            others_may_start: node.is_some() || self.step_blocker(frame, control).is_none(),
        }
    }
}
