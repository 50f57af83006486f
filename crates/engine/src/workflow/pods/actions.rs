//! Collects the attempts that a pass wants the driver to start, find and stop.

use std::collections::{BTreeMap, BTreeSet};

use podreeve_model::status::{AttemptId, Workflow};

use crate::workflow::interface::plan::{Attempt, Plan, Recovery};

#[derive(Default)]
pub struct PodActions {
    /// Kept from walk to walk, so that each attempt is rendered once. The numbers keep the manifest's order.
    launches: BTreeMap<AttemptId, (usize, Attempt)>,
    seek: Vec<AttemptId>,
    stop: BTreeSet<AttemptId>,
    pub recoveries: Vec<Recovery>,
}

impl PodActions {
    pub fn begin_walk(&mut self) {
        self.seek.clear();
        self.stop.clear();
    }

    pub fn is_launching(&self, id: &AttemptId) -> bool {
        self.launches.contains_key(id)
    }

    pub fn launch_count(&self) -> usize {
        self.launches.len()
    }

    pub fn launch(&mut self, attempt: Attempt) {
        self.launches.insert(attempt.id.clone(), (self.launches.len(), attempt));
    }

    /// Has the driver look for the attempt's pod, and not create one.
    pub fn seek(&mut self, id: AttemptId) {
        self.launches.remove(&id);
        self.seek.push(id);
    }

    pub fn stop(&mut self, id: AttemptId) {
        self.stop.insert(id);
    }

    pub fn cancel_launches(&mut self) {
        self.launches.clear();
    }

    /// A plan with only these actions. It leaves out a launch whose node has ended in a later walk.
    pub fn into_plan(mut self, workflow: &Workflow) -> Plan {
        let launch = self.take_launches().filter(|attempt| workflow.awaits(&attempt.id)).collect();
        Plan { launch, seek: self.seek, stop: self.stop, recoveries: self.recoveries, ..Plan::default() }
    }

    pub fn take_launches(&mut self) -> impl Iterator<Item = Attempt> + use<> {
        let mut launches: Vec<_> = std::mem::take(&mut self.launches).into_values().collect();
        launches.sort_by_key(|(number, _)| *number);
        launches.into_iter().map(|(_, attempt)| attempt)
    }
}
