//! The pods that a loop's items share: how many there are, and which items each is assigned.
//!
//! A pod is assigned enough items to keep it busy until the next write, so fast items cost few writes, and
//! slow ones are not tied to a pod long before their turn.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::Fallback;
use podreeve_model::status::{AccessProblem, AttemptId, StatedWait, Wait};

use super::create::{Creation, Unprepared};
use super::pod::Stage;
use super::{Parts, WarmPods, waiting_for_turn};
use crate::names::digest;
use crate::pod::Reuse;
use crate::reconciler::RequestError;
use crate::reconciler::requests::Backoff;
use crate::reconciler::status_writer::pause_for_nodes;

/// Each assignment takes room in the state annotation. One with artifacts' keys counts as more than one.
pub(super) const MAX_ASSIGNED: usize = 4096;
const COST_OF_KEY: usize = 4;
/// Also the most items that can be in doubt when a leader and a pod are lost together.
const MAX_QUEUE: usize = 1000;
/// The most items that a pod can have: those that it has run since the last write, and those for the next two.
pub const MAX_UNSTORED_ITEMS: usize = 4 * MAX_QUEUE;
/// About how long a write takes on a busy cluster, besides the pause before it.
const WRITE_TIME: SignedDuration = SignedDuration::from_millis(250);
/// How much longer a pod waits for items that `parallelism`, a lock or a backoff holds back.
const IDLE_TIME: SignedDuration = SignedDuration::from_secs(5);
/// After this many pods in a row that have run nothing, the items get ordinary pods, which say what is wrong.
const MAX_FAILURES: usize = 3;

#[derive(Default)]
pub(super) struct Pool {
    size: usize,
    /// The items that have no pod. One that has been stopped meanwhile is dropped when its turn comes.
    pub queue: VecDeque<AttemptId>,
    /// That of its pods.
    digest: Option<String>,
    backoff: Backoff,
    /// The last create's failure.
    refusal: Option<StatedWait>,
    failures: usize,
    fallback: Option<Fallback>,
    /// Keeps its pods' names apart.
    created: usize,
}

impl Pool {
    pub fn created(&mut self, failure: Option<&RequestError>, now: Timestamp) {
        self.refusal =
            failure.map(|failure| Wait::CreateRefused { problem: failure.problem() }.with(failure));
        match failure {
            None => self.backoff = Backoff::default(),
            Some(RequestError::Refused(_) | RequestError::NotFound) => self.fallback = Some(Fallback::Lost),
            Some(_) => self.backoff.lengthen(now),
        }
    }

    /// One of its pods has been closed before it ran anything.
    pub fn note_failure(&mut self, fallback: &Fallback) {
        self.failures += match fallback {
            Fallback::Unheard => MAX_FAILURES,
            Fallback::Lost => 1,
            _ => 0,
        };
        if self.failures >= MAX_FAILURES {
            self.fallback.get_or_insert(fallback.clone());
        }
    }
}

impl WarmPods {
    pub(super) fn pool(&mut self, reuse: &Reuse, size: usize) -> &mut Pool {
        let pool = self.pools.entry(reuse.clone()).or_default();
        pool.size = size;
        pool
    }

    pub(super) fn sync_pools(&mut self, parts: &mut Parts) {
        for reuse in self.pods.values().filter_map(|pod| pod.reuse()) {
            if !self.pools.contains_key(reuse) {
                self.pools.insert(reuse.clone(), Pool::default());
            }
        }
        for reuse in self.pools.keys().cloned().collect::<Vec<_>>() {
            if let Some(mut pool) = self.pools.remove(&reuse)
                && self.sync_pool(parts, &reuse, &mut pool)
            {
                self.pools.insert(reuse, pool);
            }
        }
    }

    /// Returns whether the pool is still needed.
    fn sync_pool(&mut self, parts: &mut Parts, reuse: &Reuse, pool: &mut Pool) -> bool {
        let members = self.pods.iter().filter(|(_, pod)| pod.reuse() == Some(reuse));
        let alive = members
            .filter_map(|(uid, pod)| Some((uid, pod, parts.pods.condition(uid).filter(|it| !it.is_over)?)));
        let alive: Vec<_> = alive.map(|(uid, pod, it)| (uid.clone(), pod.is_closed, it.is_ready)).collect();
        let mut open: Vec<_> =
            alive.iter().filter(|it| !it.1).map(|(uid, _, is_ready)| (uid.clone(), *is_ready)).collect();
        open.sort_by_key(|(_, is_ready)| !is_ready);
        let creating =
            self.creations.values().filter(|it| matches!(it, Creation::Reused(of) if of == reuse)).count();
        let first = open.first().and_then(|(uid, _)| parts.pods.info(uid));
        pool.digest = first.map(|info| info.warm.clone()).or(pool.digest.take().filter(|_| creating > 0));
        // While one pod works, the others' trouble is their own.
        if open.iter().any(|(uid, is_ready)| *is_ready && self.pods[uid].last_duration.is_some()) {
            (pool.failures, pool.fallback) = (0, None);
        }

        for (uid, _) in &open {
            if self.pods[uid].is_idle() {
                self.fill(parts, pool, uid, 1);
            }
        }
        let missing = pool.size.saturating_sub(alive.len() + creating);
        let is_growing =
            self.grow(parts, reuse, pool, missing.min(pool.queue.len().saturating_sub(creating)));
        if open.is_empty()
            && let Some(id) = self.next_item(parts, pool)
        {
            parts.context.observe_wait(&id, pool.refusal.clone().unwrap_or_else(waiting_for_turn));
            let is_quota = |it: &StatedWait| it.wait == Wait::CreateRefused { problem: AccessProblem::Quota };
            parts.poll.output.is_over_quota |= is_growing && pool.refusal.as_ref().is_some_and(is_quota);
        }
        let until_stored = WRITE_TIME + parts.context.workflow().map(pause_for_nodes).unwrap_or_default();
        for (uid, _) in open.iter().filter(|(_, is_ready)| *is_ready && !is_growing && creating == 0) {
            let each = self.pods[uid].last_duration.map(|time| time.as_micros().max(1));
            let depth = each.map_or(0, |each| 1 + (until_stored * 2).as_micros() / each);
            self.fill(parts, pool, uid, usize::try_from(depth).unwrap_or(0).min(MAX_QUEUE));
        }
        for (uid, _) in &open {
            self.use_idle_time(parts, reuse, uid, &open, until_stored);
        }
        for (uid, ..) in &alive {
            self.stop_with_last_item(parts, pool, uid);
        }
        let group = parts.context.workflow().and_then(|workflow| workflow.status.nodes.get(&reuse.group));
        creating > 0 || !alive.is_empty() || group.is_some_and(|group| !group.phase.is_finished())
    }

    /// The first item that can share the pool's pods. Those before it fall back.
    fn next_item(&mut self, parts: &mut Parts, pool: &mut Pool) -> Option<AttemptId> {
        while let Some(id) = pool.queue.front().cloned() {
            if self.attempt(&id).is_some() && !self.pod_of.contains_key(&id) {
                let prepared = match pool.fallback.clone() {
                    Some(fallback) => Err(Unprepared::Fallback(fallback)),
                    None => self.prepare(parts, &id),
                };
                match prepared {
                    Ok(starts)
                        if *pool.digest.get_or_insert_with(|| starts.digest.clone()) == starts.digest =>
                    {
                        return Some(id);
                    }
                    Ok(_) => self.fall_back(&id, Fallback::DependsOnItem),
                    Err(Unprepared::Fallback(fallback)) => self.fall_back(&id, fallback),
                    Err(Unprepared::Wait(wait)) => {
                        parts.context.observe_wait(&id, wait);
                        return None;
                    }
                }
            }
            pool.queue.pop_front();
        }
        None
    }

    /// Assigns items to the pod until `depth` of them wait there.
    fn fill(&mut self, parts: &mut Parts, pool: &mut Pool, uid: &str, depth: usize) {
        let mut queued: usize = self.pods.values().map(|pod| pod.queue.len()).sum();
        while self.pods[uid].queue.len() < depth
            && let Some(id) = self.next_item(parts, pool)
            && let Some(starts) = &self.launches[&id].starts
            && (queued * (1 + COST_OF_KEY * starts.keys.len()) < MAX_ASSIGNED || self.pods[uid].is_idle())
        {
            self.assign(uid, &id, starts.keys.clone(), Stage::Queued);
            pool.queue.pop_front();
            (parts.context.dirty, queued) = (true, queued + 1);
        }
    }

    /// Creates up to `count` pods. Returns whether it has created any.
    fn grow(&mut self, parts: &mut Parts, reuse: &Reuse, pool: &mut Pool, count: usize) -> bool {
        let before = pool.created;
        while pool.created - before < count.min(if pool.refusal.is_some() { 1 } else { count })
            && parts.context.requests.has_room_to_launch()
            && !parts.context.store.undecided
            && self.is_up_to_date(&mut parts.context.store)
            && parts.poll.has_come(pool.backoff.until)
            && let Some(id) = self.next_item(parts, pool)
            && let Some(attempt) = self.attempt(&id)
            && let Ok(split) = parts.split(attempt)
        {
            pool.created += 1;
            // A step's own pod has a number in this place.
            let prefix = attempt.pod_name.rsplit_once('-').map_or("", |(prefix, _)| prefix);
            let suffix = digest(&format!("{reuse:?} {} {}", pool.created, parts.poll.now), 8);
            let request = parts.create(attempt, split, &format!("{prefix}-{suffix}"));
            self.creations.insert(request, Creation::Reused(reuse.clone()));
        }
        pool.created > before
    }

    /// An injected sidecar's grace period begins only when its pod is stopped. So that a stop does not wait for that
    /// after the steps' own, such a pod is stopped with them if it has nothing else to run.
    fn stop_with_last_item(&mut self, parts: &mut Parts, pool: &mut Pool, uid: &str) {
        let (pod, stops) = (&self.pods[uid], &parts.context.stops);
        let is_done = pod.queue.is_empty() && pod.active.iter().all(|id| stops.contains(id));
        if stops.is_empty() || !is_done || !parts.pods.needs_kubelet(uid) {
            return;
        }
        if self.next_item(parts, pool).is_none() && pool.queue.is_empty() {
            self.close(parts, uid, Fallback::GaveWay);
            if !self.pods[uid].is_idle() {
                parts.pods.stop_warm(uid);
            }
        }
    }

    /// A pod with nothing to do takes items that wait for another, or else ends.
    fn use_idle_time(
        &mut self,
        parts: &mut Parts,
        reuse: &Reuse,
        uid: &str,
        open: &[(String, bool)],
        until_stored: SignedDuration,
    ) {
        let (now, is_giving_way) = (parts.poll.now, self.is_giving_way(parts.poll.now));
        let Some(pod) = self.pods.get_mut(uid) else { return };
        pod.idle_since = pod.is_idle().then(|| pod.idle_since.unwrap_or(now));
        let (Some(since), Some(workflow)) = (pod.idle_since, parts.context.workflow()) else { return };
        let has_ended = workflow.status.nodes.get(&reuse.group).is_none_or(|group| group.phase.is_finished());
        let is_ready = open.iter().any(|(other, is_ready)| other == uid && *is_ready);
        let busy = open.iter().filter(|(other, is_ready)| !is_ready || !self.pods[other].active.is_empty());
        let longest = busy.map(|(other, _)| &self.pods[other].queue).max_by_key(|queue| queue.len());
        match longest.filter(|queue| is_ready && !queue.is_empty()) {
            // Moving an item takes a write, and its own pod may be done with it sooner.
            Some(queue) if is_giving_way || parts.poll.has_come(since + until_stored) => {
                let moved: Vec<_> = queue.iter().skip(queue.len() / 2).cloned().collect();
                for id in moved.iter().rev() {
                    let keys = self.pod_of.get(id).and_then(|from| self.pods[from].items[id].keys.clone());
                    self.unassign(parts.context, id);
                    self.assign(uid, id, keys.unwrap_or_default(), Stage::Queued);
                }
            }
            Some(_) => {}
            None if has_ended || is_giving_way || parts.poll.has_come(since + until_stored + IDLE_TIME) => {
                self.close(parts, uid, Fallback::GaveWay);
            }
            None => {}
        }
    }
}
