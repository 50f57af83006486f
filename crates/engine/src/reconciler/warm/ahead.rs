//! Keeps a pod for each of the attempts that come next, and for no other.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::Timestamp;
use podreeve_model::manifest::Fallback;
use podreeve_model::status::{AttemptId, Reason, Wait, Workflow};

use super::create::{Creation, Unprepared};
use super::pod::{Kind, Stage};
use super::{Parts, WarmPods};
use crate::reconciler::RequestError;
use crate::reconciler::requests::Backoff;
use crate::workflow::{Attempt, Observation, State, World, foresee, warm_pods};

#[derive(Default)]
pub(super) struct Foresight {
    attempts: Vec<Attempt>,
    /// The version of the workflow that they follow from.
    version: u128,
    /// A step of that version cannot have a node or a volume, perhaps because a warm pod has it.
    pub is_crowded: bool,
    /// Why an attempt that is not yet due has no warm pod. None is made for it again, unless it gave way.
    pub fallbacks: BTreeMap<AttemptId, Fallback>,
    /// A warm pod's executor could not reach us, so no more are made.
    pub is_unheard: bool,
    backoff: Backoff,
    /// The attempts whose create has been answered, and that may have come due meanwhile.
    pub answered: Vec<AttemptId>,
    /// The attempt that was last found to have no node.
    unscheduled: Option<AttemptId>,
}

impl WarmPods {
    pub(super) fn sync_ahead(&mut self, parts: &mut Parts) {
        let is_fresh = self.foresee(parts);
        let made: Vec<_> = (self.pods.iter())
            .filter_map(|(uid, pod)| match &pod.kind {
                Some(Kind::Ahead(id)) if parts.pods.condition(uid).is_some() => {
                    Some((uid.clone(), id.clone()))
                }
                _ => None,
            })
            .collect();
        made.iter().for_each(|(uid, id)| self.keep_or_close(parts, uid, id, is_fresh));
        for id in std::mem::take(&mut self.foresight.answered) {
            if self.attempt(&id).is_some() && !self.pod_of.contains_key(&id) {
                self.fall_back(&id, Fallback::Lost);
            }
        }
        if is_fresh {
            self.create_ahead(parts, &made);
        }
    }

    pub(super) fn made_ahead(&mut self, id: AttemptId, failure: Option<&RequestError>, now: Timestamp) {
        match failure {
            None => self.foresight.backoff = Backoff::default(),
            Some(RequestError::Refused(_)) => _ = self.foresight.fallbacks.insert(id.clone(), Fallback::Lost),
            Some(_) => {
                self.foresight.backoff.lengthen(now);
                self.foresight.fallbacks.insert(id.clone(), Fallback::GaveWay);
            }
        }
        self.foresight.answered.push(id);
    }

    /// Returns whether the attempts are those of the stored workflow.
    fn foresee(&mut self, parts: &mut Parts) -> bool {
        let (context, foresight) = (&*parts.context, &mut self.foresight);
        let Some(workflow) = context.workflow().filter(|_| foresight.version != context.store.version())
        else {
            return true;
        };
        // A start that is ready to go must not wait for this.
        if !parts.poll.output.directives.is_empty() {
            parts.poll.wake_at(parts.poll.now);
            return false;
        }
        let world = World {
            now: parts.poll.now,
            config: &parts.poll.shared_state.config,
            attempts: &context.observations,
            answers: &BTreeMap::new(),
            grants: parts.grants,
            queued: None,
            has_services: true,
        };
        let (count, next) = catch_unwind(AssertUnwindSafe(|| foresee(workflow, &world))).unwrap_or_default();
        // An output that was unknown may be known by now.
        foresight.fallbacks.retain(|id, fallback| {
            workflow.awaits(id)
                || (*fallback != Fallback::DependsOnStep && next.iter().any(|it| it.id == *id))
        });
        (foresight.version, foresight.is_crowded) = (context.store.version(), is_crowded(workflow));
        self.foresight.attempts =
            next.into_iter().filter(|it| self.can_be_warm(parts, it)).take(count).collect();
        true
    }

    fn can_be_warm(&mut self, parts: &mut Parts, attempt: &Attempt) -> bool {
        if attempt.fallback.is_some() || attempt.reuse.is_some() || self.foresight.has_given_up(&attempt.id) {
            return false;
        }
        if self.pod_of.contains_key(&attempt.id) {
            return true;
        }
        match parts.split(attempt) {
            Ok(_) | Err(Unprepared::Wait(_)) => true,
            Err(Unprepared::Fallback(fallback)) => {
                self.foresight.fallbacks.insert(attempt.id.clone(), fallback);
                false
            }
        }
    }

    fn keep_or_close(&mut self, parts: &mut Parts, uid: &str, id: &AttemptId, is_fresh: bool) {
        let (pod, Some(workflow)) = (&self.pods[uid], parts.context.workflow()) else { return };
        let node = workflow.status.nodes.get(&id.node);
        if !pod.active.is_empty() {
            return;
        }
        // An earlier leader has run the attempt in it. A step can end before the watch has shown its pod's host.
        let is_used = parts.pods.condition(uid).is_some_and(|it| it.any_taken);
        if node.is_some_and(|node| node.phase.is_finished() && (is_used || node.has_had_pod()))
            && !parts.pods.has_attempt(id)
        {
            return self.bind(parts, uid, id);
        }
        if pod.is_closed && pod.items.is_empty() {
            return;
        }
        let is_next = !is_fresh || self.foresight.attempts.iter().any(|attempt| attempt.id == *id);
        let is_taken = parts.pods.has_attempt(id)
            || self.pod_of.get(id).is_some_and(|other| other != uid)
            || pod.withdrawn.contains(id)
            || node.is_some_and(|node| node.has_had_pod())
            || (parts.context.observations.get(id))
                .is_some_and(|seen| !seen.alive || !self.launches.contains_key(id));
        let is_due =
            workflow.awaits(id) || parts.context.store.saving.as_ref().is_some_and(|it| it.0.awaits(id));
        if is_taken || !(is_due || is_next) || (!is_due && self.is_giving_way(parts.poll.now)) {
            self.close(parts, uid, Fallback::GaveWay);
        } else if pod.items.is_empty() {
            parts.context.dirty |= is_due;
            self.assign(uid, id, BTreeMap::new(), Stage::Queued);
            self.foresight.fallbacks.remove(id);
            // Its start may be due already.
            parts.poll.wake_at(is_due.then_some(parts.poll.now));
        }
    }

    /// `made` has the UID and the attempt of each pod that has been made ahead and is not bound.
    fn create_ahead(&mut self, parts: &mut Parts, made: &[(String, AttemptId)]) {
        let Some(workflow) = parts.context.workflow().filter(|_| !self.foresight.is_unheard) else { return };
        let is_wanted = |id: &AttemptId| {
            !self.foresight.has_given_up(id)
                && !self.is_being_made_for(id)
                && made.iter().all(|(_, other)| other != id)
        };
        let wanted = self.foresight.attempts.iter().enumerate().filter(|(_, attempt)| is_wanted(&attempt.id));
        let is_spare = |(uid, id): &&(String, AttemptId)| {
            !workflow.awaits(id) && parts.pods.get(uid).is_some_and(|pod| !pod.is_over())
        };
        let creating = self.creations.values().filter(|it| matches!(it, Creation::Ahead(_))).count();
        let room = warm_pods(workflow).saturating_sub(made.iter().filter(is_spare).count() + creating);
        let wanted: Vec<_> = wanted.map(|(index, _)| index).take(room).collect();
        if wanted.is_empty()
            || self.foresight.is_crowded
            || parts.context.store.saving.is_some()
            || !parts.launcher.is_empty()
            || !self.is_up_to_date(&mut parts.context.store)
            || !parts.poll.has_come(self.give_way_until.max(self.foresight.backoff.until))
            || self.foresight.has_unscheduled(&parts.context.observations)
        {
            return;
        }
        for attempt in wanted.into_iter().map(|index| &self.foresight.attempts[index]) {
            if !parts.context.requests.has_room_to_launch() {
                return;
            }
            match parts.split(attempt) {
                Ok(split) => {
                    let request = parts.create(attempt, split, &attempt.pod_name);
                    self.creations.insert(request, Creation::Ahead(attempt.id.clone()));
                }
                Err(Unprepared::Wait(_)) => {}
                Err(Unprepared::Fallback(fallback)) => {
                    self.foresight.fallbacks.insert(attempt.id.clone(), fallback);
                }
            }
        }
    }
}

impl Foresight {
    fn has_given_up(&self, id: &AttemptId) -> bool {
        self.fallbacks.get(id).is_some_and(|fallback| *fallback != Fallback::GaveWay)
    }

    /// Whether a step that is due still needs a node. It must not have to compete for one.
    fn has_unscheduled(&mut self, observations: &BTreeMap<AttemptId, Observation>) -> bool {
        let needs_node = |seen: &Observation| matches!(&seen.state, State::Waiting(it) if matches!(it.wait.reason(), Reason::Scheduling | Reason::Quota));
        if !self.unscheduled.as_ref().and_then(|id| observations.get(id)).is_some_and(needs_node) {
            self.unscheduled =
                observations.iter().rfind(|(_, seen)| needs_node(seen)).map(|(id, _)| id.clone());
        }
        self.unscheduled.is_some()
    }
}

fn is_crowded(workflow: &Workflow) -> bool {
    let is_short = |code: &str| ["Unschedulable", "FailedAttachVolume"].contains(&code);
    workflow
        .status
        .nodes
        .values()
        .any(|node| matches!(&node.wait, Some(Wait::Kubernetes { code }) if is_short(code)))
}
