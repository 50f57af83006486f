//! Warm pods: pods that start with no command, and are told which attempt to run.
//!
//! A pod is either made ahead for one attempt, or reused by the items of a loop. For both, three rules keep an
//! attempt from running twice:
//!
//! 1. The attempt is stored with its pod's UID, with a resource version check, before its start is sent.
//! 2. An executor takes one start for an attempt, ever, so a start can be sent until it shows in a report.
//! 3. An attempt leaves its pod only if it has certainly not started there, and goes elsewhere only once
//!    that is stored too.

mod ahead;
mod assignments;
mod create;
mod fallback;
mod items;
mod pod;
mod reuse;
mod start;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::Fallback;
use podreeve_model::status::{AttemptId, Cause, StatedWait, Wait};

use self::ahead::Foresight;
use self::create::Creation;
use self::fallback::Fallbacks;
use self::pod::{Stage, WarmPod};
pub use self::reuse::MAX_UNSTORED_ITEMS;
use self::reuse::Pool;
use super::context::{Context, Poll};
use super::launch::Launcher;
use super::pods::TrackedPods;
use crate::pod::{Reuse, Starts};
use crate::workflow::{Attempt, Grants, Observation, warm_pods};

/// A create that a quota refuses is tried again within half of this.
const GIVE_WAY_TIME: SignedDuration = SignedDuration::from_secs(10);

#[derive(Default)]
pub(super) struct WarmPods {
    /// By UID.
    pods: BTreeMap<String, WarmPod>,
    /// The UID of the pod that each attempt is assigned to, whether or not that is stored yet.
    pod_of: BTreeMap<AttemptId, String>,
    /// The attempts that the engine has asked for, and that are this part's to observe.
    launches: BTreeMap<AttemptId, Launch>,
    /// The creates under way, each under an id that holds its pod's name.
    creations: BTreeMap<AttemptId, Creation>,
    pools: BTreeMap<Reuse, Pool>,
    foresight: Foresight,
    fallbacks: Fallbacks,
    /// Until then, no pod is kept that has nothing to run.
    give_way_until: Timestamp,
    /// Whether this reconciler has acted on its copy of the workflow. Until then the copy may be out of date.
    is_current: bool,
    /// The number of the live read that stands in for that, before a pod is created.
    first_read: Option<u64>,
    /// The attempts that are still to come, and whose pod's name a warm pod has had.
    named: BTreeSet<AttemptId>,
    /// Set when the stored workflow, or the set of attempts to stop, has changed.
    needs_review: bool,
}

#[derive(Default)]
struct Launch {
    /// `None` if the attempt is not to be started.
    attempt: Option<Box<Attempt>>,
    /// Worked out from the attempt when its turn is near.
    starts: Option<Box<Starts>>,
}

/// The rest of the reconciler, during one poll.
pub(super) struct Parts<'a, 'p> {
    pub context: &'a mut Context,
    pub pods: &'a mut TrackedPods,
    pub launcher: &'a mut Launcher,
    pub grants: &'a Grants,
    pub poll: &'a mut Poll<'p>,
}

impl WarmPods {
    /// The size of each attempt that has not started.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.launches.values().filter_map(|launch| Some(launch.attempt.as_ref()?.size))
    }

    /// Takes on an attempt that the engine wants started. Gives it back if it is to have an ordinary pod.
    pub fn add(&mut self, context: &mut Context, mut attempt: Attempt) -> Option<Attempt> {
        let (id, Some(workflow)) = (attempt.id.clone(), context.workflow()) else { return Some(attempt) };
        if context.observations.contains_key(&id) {
            return None;
        }
        let is_pooled = attempt.reuse.is_some() && !workflow.state.ordinary_items.contains(&id.node);
        let has_pod = self.pod_of.contains_key(&id) || self.is_being_made_for(&id);
        match &attempt.reuse {
            Some((reuse, size)) if is_pooled => {
                self.pool(reuse, *size).queue.extend((!has_pod).then(|| id.clone()))
            }
            _ if has_pod => {}
            _ if workflow.state.warm_pod(&id.node).is_some() => self.fall_back(&id, Fallback::Lost),
            _ => {
                if attempt.fallback.is_none() && (attempt.reuse.is_some() || warm_pods(workflow) > 0) {
                    attempt.fallback = Some(self.fallback_of(&attempt));
                }
                return Some(attempt);
            }
        }
        let wait = if is_pooled { waiting_for_turn() } else { Wait::Uncreated.into() };
        context.observations.insert(id.clone(), Observation::waiting(wait));
        self.launches.insert(id, Launch { attempt: Some(attempt.into()), starts: None });
        self.needs_review = true;
        None
    }

    /// For an attempt that is not to be started. Returns whether its fate is this part's to find out.
    pub fn add_search(&mut self, context: &mut Context, id: &AttemptId) -> bool {
        let is_ours = self.pod_of.contains_key(id);
        if is_ours && !context.observations.contains_key(id) {
            context.observations.insert(id.clone(), Observation::waiting(Wait::Uncreated));
            self.launches.insert(id.clone(), Launch::default());
            self.needs_review = true;
        }
        is_ours
    }

    pub fn is_in_use(&self, context: &Context) -> bool {
        let is_empty = self.pods.is_empty() && self.launches.is_empty() && self.pools.is_empty();
        context.workflow().is_some_and(|workflow| !is_empty || warm_pods(workflow) > 0)
    }

    pub fn stops_changed(&mut self) {
        self.needs_review = true;
    }

    /// A quota has refused the pod of a step that is due.
    pub fn give_way(&mut self, now: Timestamp) {
        self.give_way_until = now + GIVE_WAY_TIME;
    }

    /// Takes every pod and attempt as far as it can go now. It costs as much as there are pods, except after a write.
    pub fn sync(&mut self, parts: &mut Parts) {
        if !self.is_in_use(parts.context) {
            return;
        }
        if std::mem::take(&mut self.needs_review) {
            self.review(parts);
            self.end_stopped(parts.context);
        }
        self.sync_pods(parts);
        self.sync_pools(parts);
        self.sync_ahead(parts);
        self.sync_fallbacks(parts);
        self.retire_closed(parts);
        // A pod that has been bound has an observation of its own now.
        parts.pods.observe(parts.context, parts.poll);
    }

    /// Whether pods with nothing to run are to go.
    fn is_giving_way(&self, now: Timestamp) -> bool {
        now < self.give_way_until || self.foresight.is_crowded
    }

    /// Ends the attempts that are to stop and have certainly not started.
    fn end_stopped(&mut self, context: &mut Context) {
        let is_unstarted = |id: &&AttemptId| match self.pod_of.get(*id) {
            Some(uid) => self.pods.get(uid).and_then(|pod| pod.stage(id)) == Some(Stage::Queued),
            None => context.observations.get(*id).is_some_and(|seen| seen.alive),
        };
        let stopped = context.stops.iter().filter(|id| self.launches.contains_key(*id)).filter(is_unstarted);
        for id in stopped.cloned().collect::<BTreeSet<_>>() {
            self.end_unstarted(context, &id, Cause::Stopped);
        }
    }

    fn end_unstarted(&mut self, context: &mut Context, id: &AttemptId, cause: Cause) {
        self.unassign(context, id);
        self.launches.insert(id.clone(), Launch::default());
        context.observe(id, Observation::ended(cause, false));
    }

    /// The attempt, if it is still to be started.
    fn attempt(&self, id: &AttemptId) -> Option<&Attempt> {
        self.launches.get(id)?.attempt.as_deref()
    }
}

/// [`Wait::Uncreated`] is the one wait that costs the state annotation nothing, and thousands of items have this one.
fn waiting_for_turn() -> StatedWait {
    Wait::Uncreated.with_message("waiting for its turn in a reused pod".into())
}
