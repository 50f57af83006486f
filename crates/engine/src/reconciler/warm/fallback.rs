//! Takes an attempt back from a warm pod, and hands it to the launcher for an ordinary one.

use std::collections::{BTreeSet, VecDeque};

use podreeve_model::manifest::Fallback;
use podreeve_model::status::{AttemptId, Cause, NodeId, Wait, Workflow};

use super::pod::Kind;
use super::reuse::MAX_ASSIGNED;
use super::{Parts, WarmPods};
use crate::workflow::Attempt;

#[derive(Default)]
pub(super) struct Fallbacks {
    /// The attempts that are to be handed over.
    queue: VecDeque<AttemptId>,
    /// Those of them that only wait for a write.
    storing: Vec<AttemptId>,
    /// Whether one of those may be ready. Thousands may wait, so they are not looked at on every event.
    is_due: bool,
    /// The items of which the stored workflow is to say that they may have an ordinary pod. It says of every other
    /// item that it has none, so a new leader can give those to a reused pod without looking.
    ordinary: BTreeSet<AttemptId>,
}

impl Fallbacks {
    pub fn adopt(&mut self, workflow: &Workflow) {
        self.ordinary.extend(workflow.state.ordinary_items.iter().map(|node| workflow.state.attempt(node)));
    }

    pub fn ordinary_items(&self, next: &Workflow) -> BTreeSet<NodeId> {
        self.ordinary.iter().filter(|id| may_lack_pod(next, id)).map(|id| id.node.clone()).collect()
    }

    pub fn review(&mut self, workflow: &Workflow) {
        self.is_due = true;
        self.ordinary.retain(|id| may_lack_pod(workflow, id));
    }
}

fn may_lack_pod(workflow: &Workflow, id: &AttemptId) -> bool {
    workflow.awaits(id) && !workflow.status.nodes[&id.node].has_had_pod()
}

impl WarmPods {
    /// Takes a queued attempt from its pod. An item gets another turn in its pool.
    pub(super) fn withdraw(&mut self, parts: &mut Parts, id: &AttemptId, fallback: Fallback) {
        if parts.context.stops.contains(id) && self.launches.contains_key(id) {
            return self.end_unstarted(parts.context, id, Cause::Stopped);
        }
        self.unassign(parts.context, id);
        match self.attempt(id).map(|attempt| attempt.reuse.clone()) {
            Some(Some((reuse, size))) => {
                self.pool(&reuse, size).queue.push_front(id.clone());
                parts.context.observe_wait(id, super::waiting_for_turn());
            }
            Some(None) => self.fall_back(id, fallback),
            // The engine asks again for an attempt that has no observation.
            None if self.launches.remove(id).is_some() => _ = parts.context.observations.remove(id),
            None => {}
        }
    }

    /// For an attempt that is assigned to no pod.
    pub(super) fn fall_back(&mut self, id: &AttemptId, fallback: Fallback) {
        match self
            .launches
            .get_mut(id)
            .and_then(|launch| Some((launch.attempt.as_mut()?, &mut launch.starts)))
        {
            Some((attempt, starts)) => (attempt.fallback, *starts) = (Some(fallback), None),
            None => _ = self.foresight.fallbacks.entry(id.clone()).or_insert(fallback),
        }
        self.fallbacks.queue.push_back(id.clone());
    }

    /// Why an attempt that no warm pod has been kept for gets an ordinary one.
    pub(super) fn fallback_of(&mut self, attempt: &Attempt) -> Fallback {
        let unexplained = match (&attempt.reuse, self.foresight.is_unheard) {
            (Some(_), _) => Fallback::DependsOnItem,
            (None, true) => Fallback::Unheard,
            (None, false) => Fallback::NotForeseen,
        };
        self.foresight.fallbacks.remove(&attempt.id).unwrap_or(unexplained)
    }

    /// Keeps what is needed to make no more pods of a kind that does not work.
    pub(super) fn note_closed(&mut self, uid: &str, fallback: &Fallback) {
        let pod = &self.pods[uid];
        match &pod.kind {
            Some(Kind::Ahead(id)) => {
                self.foresight.is_unheard |= *fallback == Fallback::Unheard;
                self.foresight.fallbacks.insert(id.clone(), fallback.clone());
            }
            Some(Kind::Reused(reuse))
                if pod.last_duration.is_none() && pod.items.len() == pod.queue.len() =>
            {
                self.pools.get_mut(reuse).into_iter().for_each(|pool| pool.note_failure(fallback));
            }
            Some(Kind::Reused(_)) | None => {}
        }
    }

    pub(super) fn sync_fallbacks(&mut self, parts: &mut Parts) {
        while self.fallbacks.ordinary.len() < MAX_ASSIGNED
            && let Some(id) = self.fallbacks.queue.pop_front()
        {
            if self.attempt(&id).is_some_and(|attempt| attempt.reuse.is_some()) {
                parts.context.dirty |= self.fallbacks.ordinary.insert(id.clone());
            }
            self.fallbacks.storing.push(id);
            self.fallbacks.is_due = true;
        }
        if parts.context.store.saving.is_some() || !std::mem::take(&mut self.fallbacks.is_due) {
            return;
        }
        for id in std::mem::take(&mut self.fallbacks.storing) {
            let (Some(attempt), Some(workflow)) = (self.attempt(&id), parts.context.workflow()) else {
                continue;
            };
            let is_item = attempt.reuse.is_some();
            let is_stored = workflow.state.warm_pod(&id.node).is_none()
                && (!is_item || workflow.state.ordinary_items.contains(&id.node));
            if self.pod_of.contains_key(&id) {
                continue;
            } else if !is_stored {
                self.fallbacks.storing.push(id);
            } else if !parts.has_no_write_in_doubt() {
                parts.context.observe_wait(&id, Wait::Doubt);
                self.fallbacks.is_due = true;
                self.fallbacks.storing.push(id);
            } else if let Some(mut attempt) = self.launches.remove(&id).and_then(|launch| launch.attempt) {
                if attempt.fallback.is_none() {
                    attempt.fallback = Some(self.fallback_of(&attempt));
                }
                parts.context.observations.remove(&id);
                // An item's name is free. That of a step with a pod made ahead is still that pod's.
                parts.launcher.add(parts.context, *attempt, is_item && self.is_current);
                parts.context.dirty = true;
            }
        }
    }
}
