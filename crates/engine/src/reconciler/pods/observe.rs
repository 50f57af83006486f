//! Turns what is known of each changed pod into an observation for the engine.

use jiff::{SignedDuration, Timestamp};

use super::{Presence, TrackedPod, TrackedPods};
use crate::pod::{self, Evidence, Pod, Role};
use crate::reconciler::context::{Context, Poll};
use crate::workflow::{Observation, State};

/// An executor tries to connect at least every second, so one that is silent for this long cannot reach us.
const MAX_SILENCE: SignedDuration = SignedDuration::from_secs(10);
/// A busy kubelet's first try at a mount often fails, so a younger pod's warning is not shown.
const SETUP_DELAY: SignedDuration = SignedDuration::from_secs(2);

impl TrackedPods {
    /// Returns whether a pod has ended.
    pub fn observe(&mut self, context: &mut Context, poll: &Poll) -> bool {
        while let Some((_, uid)) = self.timers.first().filter(|(time, _)| *time <= poll.now).cloned() {
            self.timers.pop_first();
            self.changed(&uid);
        }
        if std::mem::take(&mut self.nodes_have_changed) {
            let concerned = self.all.iter().filter(|(_, tracked)| {
                poll.shared_state.unready_nodes.contains(&tracked.pod.spec.node_name)
                    || tracked.pod.is_deleted()
                    || tracked.unbound.is_some()
                    || context.observations.get(&tracked.attempt).is_some_and(|seen| seen.node_wait.is_some())
            });
            let concerned: Vec<_> = concerned.map(|(uid, _)| uid.clone()).collect();
            concerned.iter().for_each(|uid| self.changed(uid));
        }
        let mut has_ended = false;
        for uid in std::mem::take(&mut self.to_observe) {
            let Some(tracked) = self.all.get_mut(&uid) else { continue };
            let mut seen = tracked.observe(poll, |time| _ = self.timers.insert((time, uid.clone())));
            if let Some(unbound) = &mut tracked.unbound {
                let brief = Observation { alive: seen.alive, is_warm_pod: true, ..Observation::default() };
                unbound.seen = std::mem::replace(&mut seen, brief);
            }
            has_ended |= !seen.alive && context.observations.get(&tracked.attempt).is_some_and(|it| it.alive);
            context.observe(&tracked.attempt, seen);
        }
        has_ended
    }
}

impl TrackedPod {
    /// `again_at` is given each time at which the observation will change by itself.
    fn observe(&mut self, poll: &Poll, mut again_at: impl FnMut(Timestamp)) -> Observation {
        let now = poll.now;
        let mut has_come = |time: Timestamp| {
            if time > now {
                again_at(time);
            }
            time <= now
        };
        self.disconnected_since = self.connected.is_empty().then(|| self.disconnected_since.unwrap_or(now));
        let node = self.node_loss(poll.shared_state);
        if let Some((_, why)) = node.loss.filter(|(time, _)| *time <= now) {
            self.lost.get_or_insert(why);
        }
        let is_silent = self.info.roles.iter().any(|(name, role)| {
            let is_running = self.pod.container(name).is_some_and(|status| status.state.running.is_some());
            *role == Role::Main && is_running && !self.reports.contains_key(name)
        });
        self.silent_since = is_silent.then(|| self.silent_since.unwrap_or(now));
        let evidence = Evidence {
            reports: &self.reports,
            lost: self.lost.as_deref(),
            vanished: self.presence == Presence::Gone,
            unheard: self.silent_since.is_some_and(|since| has_come(since + MAX_SILENCE)),
        };
        let mut seen = Observation { node_wait: node.wait, ..pod::observe(&self.pod, evidence) };
        if let (State::Waiting(reason), (_, Some(obstacle))) = (&mut seen.state, &self.setup)
            && is_being_set_up(&self.pod)
            && self.pod.status.start_time.is_none_or(|start| has_come(start + SETUP_DELAY))
        {
            reason.clone_from(obstacle);
        }
        seen
    }
}

/// Whether the pod has yet to get its volumes and its sandbox.
fn is_being_set_up(pod: &Pod) -> bool {
    let sandbox = pod.condition("PodReadyToStartContainers");
    !pod.statuses().any(|status| status.was_created() || status.obstacle().is_some())
        && !pod.is_deleted()
        && sandbox.is_none_or(|sandbox| sandbox.status != "True")
}
