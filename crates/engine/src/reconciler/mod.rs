//! Everything that the controller decides about one workflow, with no I/O.
//!
//! Events go in through [`Reconciler::handle`], and [`Reconciler::poll`] says what to ask of the API server
//! and what to tell executors. The simulator in the tests drives this same code.
//!
//! Three rules of order keep a step from running twice:
//!
//! 1. An attempt is stored, with a resource version check, before its pod is created.
//! 2. A pod keeps its finalizer, and so its name, until its outcome is stored.
//! 3. Before it creates the pod of an attempt that it has taken over, as after a restart, the reconciler asks the
//!    API server two things: that no such pod exists, and then that the workflow still waits for the attempt.
//!
//! Warm pods exist before their attempts do, and `warm/` has their rules.

mod context;
mod launch;
mod messages;
mod object_requests;
mod pods;
mod replies;
mod requests;
mod status_writer;
mod store;
mod warm;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{AccessProblem, AttemptId, Baseline, Phase, Workflow};

use self::context::{Context, Poll};
use self::launch::Launcher;
pub use self::launch::{ARCHITECTURES, ResolvedImage};
pub use self::messages::*;
use self::object_requests::ObjectRequests;
use self::pods::TrackedPods;
pub use self::pods::{NodeHealth, UnreadyNodes};
use self::status_writer::{Decision, StatusWriter};
pub use self::warm::MAX_UNSTORED_ITEMS;
use self::warm::{Parts, WarmPods};
use crate::pod::Pod;
use crate::workflow::{Plan, Recovery, Sample, check_waiting};

/// The API server is told to give a request up after this long, so none takes effect later. It is the most that
/// the API server allows a write, so webhooks that are slow but let a user's request through let ours through too.
pub const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_secs(34);
/// Every poll lists the denied requests, and more than this many would tell nothing new.
const MAX_DENIALS: usize = 16;

/// A poll that has not settled after this many passes leaves the rest to the next, so that events get their turn.
const MAX_ROUNDS: usize = 16;

/// Routes each event to the part that it concerns, and passes results from one part to the next.
pub struct Reconciler {
    context: Context,
    writer: StatusWriter,
    launcher: Launcher,
    pods: TrackedPods,
    warm: WarmPods,
    objects: ObjectRequests,
    samples: Vec<Sample>,
    recoveries: Vec<Recovery>,
    has_sought_baseline: bool,
    is_over_quota: bool,
}

impl Reconciler {
    /// `doubt_until` is when the last request of an earlier leader will have timed out.
    pub fn new(workflow_ref: WorkflowRef, doubt_until: Timestamp) -> Self {
        let (store, requests, observations, stops, dirty) = Default::default();
        let (writer, launcher, pods, warm, objects, samples, recoveries) = Default::default();
        let (has_sought_baseline, is_over_quota) = (false, false);
        let earlier_write_until = doubt_until;
        let context = Context {
            workflow_ref,
            store,
            requests,
            observations,
            stops,
            doubt_until,
            earlier_write_until,
            dirty,
        };
        Self {
            context,
            writer,
            launcher,
            pods,
            warm,
            objects,
            samples,
            recoveries,
            has_sought_baseline,
            is_over_quota,
        }
    }

    pub fn handle(&mut self, event: Event, now: Timestamp) {
        let context = &mut self.context;
        match event {
            Event::Workflow(object) => context.store.offer(object),
            Event::WorkflowLeft => context.store.left_watch(),
            Event::Queued(reason) => (self.writer.queued, context.dirty) = (reason, true),
            Event::Grants(grants) => {
                self.objects.forget_caches();
                (self.writer.grants, context.dirty) = (grants, true);
            }
            Event::Pod(pod) => self.track_pod(Some(pod)),
            Event::PodLeft(uid) => self.pods.left_watch(&uid),
            Event::PodsListed(uids) => self.pods.listed(&uids),
            Event::PodSetup { pod_uid, time, obstacle } => self.pods.setup_event(&pod_uid, time, obstacle),
            Event::ObjectChanged { kind, name, resource_version } => {
                self.objects.changed(kind, name, &resource_version)
            }
            Event::ObjectsListed => self.objects.relisted(),
            Event::Report { pod_uid, report } if report.attempt.is_some() => {
                self.warm.item_reported(&self.pods, &pod_uid, *report)
            }
            Event::Report { pod_uid, report } => {
                self.warm.executor_reported(&pod_uid, &report.container);
                self.pods.report(&pod_uid, *report)
            }
            Event::QuotaExceeded => self.warm.give_way(now),
            Event::Disconnected(executor) => self.pods.disconnected(&executor),
            Event::SharedStateChanged => self.pods.nodes_changed(),
            Event::Done(kind, result) => self.handle_reply(&kind, result, now),
        }
    }

    /// Call it after each batch of events, and when its last output's `wake` has come.
    pub fn poll(&mut self, shared_state: &SharedState, now: Timestamp) -> Output {
        let poll = &mut Poll { now, shared_state, output: Output::default() };
        self.context.requests.configure(&shared_state.config);
        self.adopt_newer_workflow(poll);
        for round in 1.. {
            if self.pods.observe(&mut self.context, poll) {
                self.launcher.pod_has_ended(now);
            }
            self.sync_warm(poll);
            self.run_engine(poll);
            let dirty = std::mem::take(&mut self.context.dirty);
            self.launcher.launch(&mut self.context, poll);
            self.sync_warm(poll);
            // An attempt can end with no request, as when its pod cannot be built, and the engine must see that.
            if !self.context.dirty {
                self.context.dirty = dirty;
                break;
            } else if round == MAX_ROUNDS {
                poll.wake_at(now);
                break;
            }
        }
        self.seek_baseline(now);
        let context = &mut self.context;
        self.pods.sync(context, poll);
        self.objects.send(&mut context.requests, poll);
        poll.wake_at(context.store.send_read(&mut context.requests, now));
        Output {
            requests: context.requests.take_unsent(),
            samples: std::mem::take(&mut self.samples),
            recoveries: std::mem::take(&mut self.recoveries),
            overdue: self.pods.overdue_containers(),
            denials: self.denials(),
            is_over_quota: std::mem::take(&mut self.is_over_quota) || poll.output.is_over_quota,
            ..std::mem::take(&mut poll.output)
        }
    }

    /// The workflow as it was last read or written.
    pub fn workflow(&self) -> Option<&Workflow> {
        self.context.workflow()
    }

    /// Whether it has any use for [`Event::QuotaExceeded`].
    pub fn has_warm_pods(&self) -> bool {
        self.warm.is_in_use(&self.context)
    }

    /// Whether a poll may take long.
    pub fn may_be_slow(&self) -> bool {
        self.context.store.may_be_costly()
    }

    /// Whether there is nothing left to do. A later event needs a new reconciler.
    pub fn is_done(&self) -> bool {
        let Context { store, requests, .. } = &self.context;
        store.is_over() && self.pods.is_empty() && self.launcher.is_empty() && requests.is_idle()
    }

    fn track_pod(&mut self, pod: Option<Arc<Pod>>) {
        if let Some(attempt) = pod.and_then(|pod| self.pods.track(pod, &self.context.workflow_ref.uid)) {
            self.launcher.pod_exists(&attempt);
            self.warm.see(&self.pods, &attempt.node);
        }
    }

    fn sync_warm(&mut self, poll: &mut Poll) {
        let Self { context, pods, launcher, writer, .. } = self;
        self.warm.sync(&mut Parts { context, pods, launcher, grants: &writer.grants, poll });
    }

    fn adopt_newer_workflow(&mut self, poll: &Poll) {
        let context = &mut self.context;
        let was_unknown = context.store.is_unknown();
        let Some(damage) = context.store.adopt_offered(&poll.shared_state.config.instance_id) else { return };
        self.writer.start_over(damage);
        context.dirty = true;
        self.pods.enqueue_all();
        self.warm.adopt(context, &self.pods, &mut self.launcher);
        // Another reconciler has had this workflow. Even if its leader left in good order, with every
        // request answered, the answer to one of its creates may have been a time-out.
        let is_new = |workflow: &Workflow| workflow.status.nodes.is_empty() && workflow.state.epoch == 0;
        if was_unknown && !context.workflow().is_some_and(is_new) {
            context.doubt_creates(poll.now);
        }
    }

    fn run_engine(&mut self, poll: &mut Poll) {
        if self.context.workflow().is_none() {
            self.objects.cancel();
            return self.context.requests.reset(&RequestKind::SaveWorkflow);
        }
        match self.writer.decide(&mut self.context, self.objects.answers(), &self.warm, poll) {
            Decision::Wait => {}
            Decision::Stop(attempts) => self.set_stops(attempts),
            Decision::Apply(plan) => self.apply(*plan, None),
        }
    }

    /// An estimate is only a courtesy, so nothing waits for it, and a request that fails is not repeated.
    fn seek_baseline(&mut self, now: Timestamp) {
        let is_due = |it: &&Workflow| !self.has_sought_baseline && it.status.phase == Some(Phase::Running);
        if let Some(selector) = self.context.workflow().filter(is_due).and_then(Baseline::selector) {
            self.has_sought_baseline = true;
            self.context.requests.send(RequestKind::FindBaseline(selector), now, Vec::new);
        }
    }

    fn set_stops(&mut self, attempts: BTreeSet<AttemptId>) {
        attempts.symmetric_difference(&self.context.stops).for_each(|it| self.pods.enqueue_attempt(it));
        if attempts != self.context.stops {
            self.warm.stops_changed();
        }
        (self.context.stops, self.context.store.undecided) = (attempts, false);
    }

    /// Acts on a plan whose workflow is stored. `before` is the version that our write replaced.
    fn apply(&mut self, plan: Plan, before: Option<&Workflow>) {
        self.set_stops(plan.stop);
        let (context, has_launches) = (&mut self.context, !plan.launch.is_empty());
        for attempt in plan.launch.into_iter().filter(|attempt| !self.pods.has_attempt(&attempt.id)) {
            let is_new =
                before.is_some_and(|it| !it.awaits(&attempt.id)) && !self.warm.has_name_of(&attempt.id);
            if let Some(attempt) = self.warm.add(context, attempt) {
                self.launcher.add(context, attempt, is_new);
            }
        }
        if has_launches && let Err(reason) = check_waiting(self.launcher.sizes().chain(self.warm.sizes())) {
            (self.writer.abort, context.dirty) = (Some(reason), true);
        }
        for attempt in plan.seek.iter().filter(|attempt| !self.pods.has_attempt(attempt)) {
            if !self.warm.add_search(context, attempt) {
                self.launcher.add_search(context, attempt);
            }
        }
        self.objects.want(plan.object_requests, plan.kept);
        self.samples.extend(plan.samples);
        self.recoveries.extend(plan.recoveries);
    }

    fn denials(&self) -> Vec<Denial> {
        let denial = |(kind, (problem, said)): (&RequestKind, &(AccessProblem, String))| {
            let (pod, action) = match kind {
                RequestKind::Pod(pod, verb) => (Some(self.pods.get(&pod.uid)?), format!("{verb:?} its pod")),
                RequestKind::SaveWorkflow => (None, "write its status".into()),
                _ => (None, "read it".into()),
            };
            let version = pod.map(|pod| pod.metadata.resource_version.clone());
            Some(Denial {
                pod: pod.map(PodRef::of),
                resource_version: version.unwrap_or_else(|| self.context.store.version().to_string()),
                problem: *problem,
                message: format!("the controller cannot {}: {said}", action.to_lowercase()),
            })
        };
        self.context.requests.denied.iter().filter_map(denial).take(MAX_DENIALS).collect()
    }
}
