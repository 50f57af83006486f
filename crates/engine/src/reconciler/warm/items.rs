//! A reused pod's running item: its reports, its observation, and what its executors are told about it.

use jiff::SignedDuration;
use podreeve_model::status::AttemptId;
use podreeve_protocol::{Directive, Report};

use super::pod::{Stage, value_bytes};
use super::reuse::MAX_UNSTORED_ITEMS;
use super::{Parts, WarmPods};
use crate::pod::Role;
use crate::reconciler::pods::{Condition, KUBELET_LAG, TrackedPods, hold_directives};
use crate::workflow::State;

/// How long an item's executors have to acknowledge its stop, before their whole pod is stopped. It is long enough
/// for them to find a new leader.
const ACKNOWLEDGE_TIMEOUT: SignedDuration = SignedDuration::from_secs(5);
/// Well above what an executor that waits for its starts can report.
const MAX_REPORTED_BYTES: usize = 32 << 20;

impl WarmPods {
    pub fn item_reported(&mut self, pods: &TrackedPods, uid: &str, report: Report) {
        let is_member =
            pods.info(uid).is_some_and(|it| it.reuse.is_some() && it.roles.contains_key(&report.container));
        let id = report.attempt.as_deref().and_then(AttemptId::parse).filter(|_| is_member);
        let (Some(id), Some(pod)) = (id, self.pods.get_mut(uid)) else { return };
        let stage = pod.stage(&id);
        if stage.is_none() && pod.items.len() >= MAX_UNSTORED_ITEMS || pod.unstored_bytes > MAX_REPORTED_BYTES
        {
            return;
        }
        // One that is late from an earlier connection would be taken for an item that cannot be stopped.
        if report.record.is_none() && !pod.active.contains(&id) && pod.ended.contains(&id) {
            return;
        }
        self.needs_review |= stage.is_none();
        if stage != Some(Stage::Settled) {
            pod.set_stage(&id, Stage::Started);
        }
        let item = pod.items.entry(id).or_default();
        item.told.remove(&report.container);
        // A record is final.
        if item.reports.get(&report.container).is_none_or(|earlier| earlier.record.is_none()) {
            pod.unstored_bytes += value_bytes(&report);
            item.reports.insert(report.container.clone(), report);
        }
    }

    /// Returns whether every executor has the item's start, or none will need it.
    pub(super) fn sync_item(
        &mut self,
        parts: &mut Parts,
        uid: &str,
        id: &AttemptId,
        condition: &Condition,
    ) -> bool {
        let (Some(info), Some(pod)) = (parts.pods.info(uid), self.pods.get_mut(uid)) else { return true };
        let item = &pod.items[id];
        let is_whole = item.reports.len() == info.roles.len();
        if item.reports.is_empty() && condition.is_over {
            self.lose(parts, uid, id);
            return true;
        }
        let is_past = parts.context.workflow().is_some_and(|workflow| pod.is_past(workflow, id));
        // A container that has died takes no start, and the others must not wait for it.
        if !is_whole && condition.has_exited {
            parts.pods.stop_warm(uid);
        }
        let keys = item.keys.clone().unwrap_or_default();
        let seen =
            (is_whole || condition.is_over).then(|| parts.pods.observe_item(uid, &keys, &item.reports));
        let is_offered = self.launches.contains_key(id);
        if let Some(seen) = seen.flatten().filter(|_| is_offered || is_past || item.keys.is_none()) {
            let is_settled = !seen.alive && matches!(seen.state, State::Ended(_));
            if let Some(launch) = self.launches.get_mut(id).filter(|_| item.keys.is_some()) {
                parts.context.observe(id, seen);
                *launch = Default::default();
            }
            if is_settled {
                pod.last_duration =
                    item.started_at.map(|at| parts.poll.now.duration_since(at)).or(pod.last_duration);
                pod.set_stage(id, Stage::Settled);
                self.needs_review |= is_past;
                return true;
            }
        }
        self.direct_item(parts, uid, id, is_past || parts.context.stops.contains(id));
        is_whole
    }

    fn direct_item(&mut self, parts: &mut Parts, uid: &str, id: &AttemptId, must_stop: bool) {
        let item = self.pods.get_mut(uid).and_then(|pod| pod.items.get_mut(id));
        let (Some(item), Some(info), Some(pod)) = (item, parts.pods.info(uid), parts.pods.get(uid)) else {
            return;
        };
        let is_running = |report: &&Report| report.record.is_none() && !report.stopping;
        for report in item.reports.values().filter(is_running) {
            let is_main = info.roles.get(&report.container) == Some(&Role::Main);
            let holds = hold_directives(parts.context, id, is_main, report);
            for directive in must_stop.then_some(Directive::Terminate).into_iter().chain(holds) {
                let told = item.told.entry(report.container.clone()).or_default();
                if !told.contains(&directive) {
                    told.push(directive.clone());
                    parts.poll.tell_item(uid, &report.container, id, directive);
                }
            }
        }
        if must_stop {
            let is_acknowledged =
                item.reports.len() == info.roles.len() && !item.reports.values().any(|it| is_running(&it));
            let grace = SignedDuration::from_secs(pod.grace_seconds().clamp(0, i32::MAX.into()));
            let limit = if is_acknowledged { grace + KUBELET_LAG } else { ACKNOWLEDGE_TIMEOUT };
            if parts.poll.has_come(*item.stopping_since.get_or_insert(parts.poll.now) + limit) {
                parts.pods.stop_warm(uid);
            }
        }
    }
}
