//! Which attempt is assigned to which pod: here, and in the stored workflow.

use std::collections::BTreeMap;

use podreeve_model::status::{self, AttemptId, Workflow};
use podreeve_protocol::Directive;

use super::pod::{Kind, Stage};
use super::{Launch, Parts, WarmPods};
use crate::reconciler::context::Context;
use crate::reconciler::launch::Launcher;
use crate::reconciler::pods::TrackedPods;

impl WarmPods {
    /// Takes in a pod that has just been seen for the first time, if it is a warm one.
    pub fn see(&mut self, pods: &TrackedPods, uid: &str) {
        let (Some(seen), Some(info)) =
            (pods.get(uid), pods.info(uid).filter(|_| pods.condition(uid).is_some()))
        else {
            return;
        };
        let pod = self.pods.entry(uid.to_owned()).or_default();
        pod.name.clone_from(&seen.metadata.name);
        self.named.extend(info.reuse.is_none().then(|| seen.attempt(info)));
        pod.kind = Some(info.reuse.clone().map_or_else(|| Kind::Ahead(seen.attempt(info)), Kind::Reused));
    }

    /// Puts the assignments in the workflow that is about to be written. Returns whether a start waits for that.
    ///
    /// A pod that is made ahead is assigned its attempt long before that is due. The write that adds the
    /// attempt's node therefore stores the pod's UID too, and the start needs no write of its own.
    pub fn write_into(&self, next: &mut Workflow) -> bool {
        let mut warm_pods = BTreeMap::new();
        for (uid, pod) in &self.pods {
            let awaited = pod.items.iter().filter(|(id, _)| next.awaits(id));
            let attempts: BTreeMap<_, _> =
                awaited.filter_map(|(id, item)| Some((id.node.clone(), item.keys.clone()?))).collect();
            if !attempts.is_empty() {
                warm_pods.insert(uid.clone(), status::WarmPod { name: pod.name.clone(), attempts });
            }
        }
        let ordinary = self.fallbacks.ordinary_items(next);
        let is_urgent = warm_pods != next.state.warm_pods || !ordinary.is_subset(&next.state.ordinary_items);
        (next.state.warm_pods, next.state.ordinary_items) = (warm_pods, ordinary);
        is_urgent
    }

    /// Our own write has been stored.
    pub fn saved(&mut self) {
        (self.is_current, self.needs_review) = (true, true);
    }

    /// Takes over the assignments in a version of the workflow that someone else has written.
    pub fn adopt(&mut self, context: &mut Context, pods: &TrackedPods, launcher: &mut Launcher) {
        self.needs_review = true;
        if !self.is_current {
            self.start_over(context, pods);
        }
        let Some(workflow) = context.workflow() else { return };
        self.fallbacks.adopt(workflow);
        let mut adopted = Vec::new();
        for (uid, stored) in &workflow.state.warm_pods {
            for (node, keys) in &stored.attempts {
                let id = workflow.state.attempt(node);
                let is_known = self.pod_of.contains_key(&id) || pods.has_attempt(&id);
                let pod = self.pods.entry(uid.clone()).or_default();
                pod.name.clone_from(&stored.name);
                if workflow.awaits(&id) && !is_known && !pod.withdrawn.contains(&id) {
                    let has_reports = pod.items.get(&id).is_some_and(|item| !item.reports.is_empty());
                    let stage = if has_reports { Stage::Started } else { Stage::InDoubt };
                    self.assign(uid, &id, keys.clone(), stage);
                    adopted.push(id);
                }
            }
        }
        for id in adopted.iter().filter(|id| !self.launches.contains_key(id)) {
            // The engine asks again for an attempt that has no observation.
            launcher.pod_exists(id);
            context.observations.remove(id);
        }
    }

    /// Forgets all that was concluded from an earlier version. Nothing has been done on it.
    fn start_over(&mut self, context: &mut Context, pods: &TrackedPods) {
        for id in std::mem::take(&mut self.launches).keys().filter(|id| !pods.has_attempt(id)) {
            context.observations.remove(id);
        }
        for (id, uid) in self.pod_of.extract_if(.., |id, _| !pods.has_attempt(id)) {
            let Some(pod) = self.pods.get_mut(&uid) else { continue };
            match pod.items.get_mut(&id).filter(|item| !item.reports.is_empty()) {
                Some(item) => item.keys = None,
                None => _ = pod.remove(&id),
            }
        }
        self.pods.values_mut().for_each(|pod| pod.withdrawn.clear());
        self.pools.values_mut().for_each(|pool| pool.queue.clear());
        self.fallbacks = Default::default();
    }

    pub(super) fn assign(&mut self, uid: &str, id: &AttemptId, keys: BTreeMap<String, String>, stage: Stage) {
        let Some(pod) = self.pods.get_mut(uid) else { return };
        pod.set_stage(id, stage);
        pod.items.entry(id.clone()).or_default().keys = Some(keys);
        pod.withdrawn.remove(id);
        self.pod_of.insert(id.clone(), uid.to_owned());
    }

    /// Only for an attempt that has certainly not started.
    pub(super) fn unassign(&mut self, context: &mut Context, id: &AttemptId) {
        if let Some(pod) = self.pod_of.remove(id).and_then(|uid| self.pods.get_mut(&uid)) {
            pod.remove(id);
            pod.withdrawn.insert(id.clone());
            context.dirty = true;
        }
    }

    /// Lets go of the attempts whose outcome is stored, and tells their executors so.
    pub(super) fn review(&mut self, parts: &mut Parts) {
        let Context { store, observations, dirty, .. } = &mut *parts.context;
        let Some(workflow) = store.workflow() else { return };
        self.fallbacks.review(workflow);
        self.named.retain(|id| !workflow.is_past(id));
        for (uid, pod) in &mut self.pods {
            let is_saving = store.saving.is_some();
            pod.withdrawn.retain(|id| is_saving || is_assigned(workflow, uid, id));
            let past: Vec<_> = pod.items.keys().filter(|id| pod.is_past(workflow, id)).cloned().collect();
            for id in past {
                let item = &pod.items[&id];
                let has_ended =
                    !item.reports.is_empty() && item.reports.values().all(|it| it.record.is_some());
                if pod.active.contains(&id) && !has_ended {
                    continue;
                }
                let is_whole =
                    has_ended && parts.pods.info(uid).is_some_and(|it| it.roles.len() == item.reports.len());
                self.pod_of.remove(&id);
                for container in pod.remove(&id).unwrap_or_default().reports.keys() {
                    parts.poll.tell_item(uid, container, &id, Directive::Stored);
                }
                if is_whole {
                    pod.note_ended(id);
                }
            }
        }
        let is_done = |id: &AttemptId, _: &mut Launch| {
            parts.pods.has_attempt(id) || (!workflow.awaits(id) && !self.pod_of.contains_key(id))
        };
        for (id, _) in self.launches.extract_if(.., is_done).filter(|(id, _)| !parts.pods.has_attempt(id)) {
            *dirty |= observations.remove(&id).is_some_and(|seen| seen.alive);
        }
    }
}

/// Whether this version of the workflow assigns the attempt to the pod.
pub(super) fn is_assigned(workflow: &Workflow, uid: &str, id: &AttemptId) -> bool {
    workflow.awaits(id)
        && workflow.state.warm_pods.get(uid).is_some_and(|pod| pod.attempts.contains_key(&id.node))
}
