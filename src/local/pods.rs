//! The run's pods: those that wait for their turn, those that run, and what the engine is told of each.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use podreeve_engine::pod::{self, BuildError, Delivery, Pod, PodEnvironment};
use podreeve_engine::workflow::{Attempt, Observation, Plan};
use podreeve_model::config::Config;
use podreeve_model::status::{AttemptId, Cause, Outcome, Wait, Workflow, short_name};
use podreeve_protocol::Channel;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use super::capacity::{Capacity, Shortage};
use super::kubelet::{self, DesiredState, Event, Machine, PodChange, PodWorker, Reporter};
use super::pulls::Pulls;
use super::status::PodState;

struct Queued {
    id: AttemptId,
    label: String,
    manifest: Value,
    pod: Pod,
    size: usize,
}

/// Why an attempt has no pod.
enum Obstacle {
    /// This image must be pulled first.
    Image(String),
    Fault(String),
}

struct Started {
    state: PodState,
    desired: watch::Sender<DesiredState>,
}

pub struct Pods {
    machine: Arc<Machine>,
    events: mpsc::UnboundedSender<Event>,
    pub pulls: Pulls,
    capacity: Capacity,
    queue: VecDeque<Queued>,
    /// Why the queued pods wait.
    shortage: Option<Shortage>,
    started: BTreeMap<AttemptId, Started>,
    /// How many pods have been started, which names their folders.
    count: u64,
    observations: BTreeMap<AttemptId, Observation>,
    /// One for each change that the engine has yet to see. Dropping it tells the pod that the engine has.
    receipts: Vec<oneshot::Sender<()>>,
}

impl Pods {
    pub fn new(machine: Arc<Machine>, events: mpsc::UnboundedSender<Event>) -> Self {
        Self {
            pulls: Pulls::new(machine.images.clone()),
            machine,
            events,
            capacity: Capacity::for_this_machine(),
            queue: VecDeque::new(),
            shortage: None,
            started: BTreeMap::new(),
            count: 0,
            observations: BTreeMap::new(),
            receipts: Vec::new(),
        }
    }

    pub fn observations(&self) -> &BTreeMap<AttemptId, Observation> {
        &self.observations
    }

    /// Acts on a plan that the engine made after seeing every change so far. Returns whether an attempt has
    /// ended without a pod, which the engine must then be told at once.
    pub fn apply_plan(&mut self, plan: Plan, workflow: &Workflow, config: &Config) -> bool {
        self.receipts.clear();
        self.observations.retain(|id, observation| observation.alive || workflow.awaits(id));

        let unwanted = |id: &AttemptId| plan.stop.contains(id) || !workflow.awaits(id);
        for (_, pod) in self.started.iter_mut().filter(|(id, _)| unwanted(id)) {
            pod.state.stopping = true;
            kubelet::escalate(&pod.desired, DesiredState::Stop);
        }
        // The engine seeks only attempts that have no observation, and here such an attempt was never started.
        let mut dropped: BTreeSet<AttemptId> = plan.seek.iter().cloned().collect();
        dropped.append(&mut self.pulls.abandon(unwanted));
        self.queue.retain(|queued| !(unwanted(&queued.id) && dropped.insert(queued.id.clone())));
        let mut ended: Vec<(_, Outcome)> =
            dropped.into_iter().map(|id| (id, Cause::Stopped.into())).collect();

        let new = plan.launch.into_iter().map(|attempt| (attempt, Ok(())));
        for (attempt, pulled) in self.pulls.take_settled().into_iter().chain(new) {
            match pulled
                .map_err(Obstacle::Fault)
                .and_then(|()| queued(&attempt, workflow, config, &self.pulls))
            {
                Ok(pod) => {
                    let reason = self.shortage.map_or(Wait::Uncreated, Shortage::wait);
                    self.observations.insert(pod.id.clone(), Observation::waiting(reason));
                    self.queue.push_back(pod);
                }
                Err(Obstacle::Image(image)) => {
                    let wait = Wait::LocalPull { image: image.clone() };
                    self.observations.insert(attempt.id.clone(), Observation::waiting(wait));
                    self.pulls.wait_for(image, attempt);
                }
                Err(Obstacle::Fault(reason)) => ended.push((attempt.id, Outcome::error(reason))),
            }
        }
        let any = !ended.is_empty();
        self.observations
            .extend(ended.into_iter().map(|(id, outcome)| (id, Observation::ended(outcome, false))));
        any
    }

    /// Starts as many pods as the machine has room for.
    pub fn start_queued(&mut self) {
        while let Some(next) = self.queue.pop_front() {
            if let Err(shortage) = self.capacity.admit(&next.id, Instant::now()) {
                self.queue.push_front(next);
                return self.report_shortage(shortage);
            }
            self.start(next);
        }
        self.shortage = None;
    }

    /// The size of each attempt that waits for its turn.
    pub fn queued_sizes(&self) -> impl Iterator<Item = usize> {
        self.queue.iter().map(|queued| queued.size)
    }

    /// Whether pods have had to wait for room, and still do.
    pub fn has_queue(&self) -> bool {
        self.shortage.is_some()
    }

    /// When a queued pod might start, though none has ended.
    pub fn next_chance(&self) -> Option<Instant> {
        self.shortage.map(|_| self.capacity.next_chance(Instant::now()))
    }

    fn report_shortage(&mut self, shortage: Shortage) {
        if self.shortage.replace(shortage) != Some(shortage) {
            self.machine.console.note_once(format!("some steps are {}", shortage.wait()));
            let waiting = Observation::waiting(shortage.wait());
            self.observations.extend(self.queue.iter().map(|queued| (queued.id.clone(), waiting.clone())));
        }
    }

    fn start(&mut self, Queued { id, label, manifest, pod, .. }: Queued) {
        self.count += 1;
        let pod_name = pod.metadata.name.clone();
        let (state, desired) = (PodState::admitted(pod, &manifest), watch::Sender::new(DesiredState::Run));
        self.machine.recorder.pod(&state.to_json());
        let worker = PodWorker {
            machine: self.machine.clone(),
            folder: self.machine.folder.join(self.count.to_string()),
            pod_name,
            label,
            reporter: Reporter { attempt: id.clone(), events: self.events.clone() },
            desired: desired.clone(),
        };
        tokio::spawn(worker.run(manifest));
        self.observations.insert(id.clone(), state.observation());
        self.started.insert(id, Started { state, desired });
    }

    pub fn apply(&mut self, Event { attempt, change, receipt }: Event) {
        let Some(pod) = self.started.get_mut(&attempt) else { return };
        let (ended, is_report) =
            (matches!(change, PodChange::Ended), matches!(change, PodChange::Reported(_)));
        pod.state.apply(change);
        if !is_report {
            self.machine.recorder.pod(&pod.state.to_json());
        }
        self.observations.insert(attempt.clone(), pod.state.observation());
        self.receipts.push(receipt);
        if ended {
            self.started.remove(&attempt);
            self.capacity.release(&attempt);
        }
    }

    pub fn kill_all(&self) {
        self.started.values().for_each(|pod| kubelet::escalate(&pod.desired, DesiredState::Kill));
    }
}

fn queued(
    attempt: &Attempt,
    workflow: &Workflow,
    config: &Config,
    pulls: &Pulls,
) -> Result<Queued, Obstacle> {
    let channel = Channel::Socket { path: kubelet::SOCKET.into() };
    let environment = PodEnvironment {
        config,
        delivery: &Delivery::Provided,
        own_image: kubelet::OWN_IMAGE,
        channel: &channel,
        images: &pulls.known,
    };
    let manifest = pod::build(attempt, workflow, &environment).map_err(|error| match error {
        BuildError::UnknownImage { image, .. } if pulls.is_used() => Obstacle::Image(image),
        BuildError::UnknownImage { .. } => Obstacle::Fault(format!(
            "{error}, since this run uses no images; pass --pull, set its `command`, \
             or list the image under `images` in --config"
        )),
        BuildError::Invalid(reason) => Obstacle::Fault(reason),
    })?;
    if let Some(image) = pulls.lacking(&manifest) {
        return Err(Obstacle::Image(image));
    }
    let pod = Pod::deserialize(&manifest)
        .map_err(|error| Obstacle::Fault(format!("the pod is not valid: {error}")))?;
    if let Some(container) = pod.attempt_info().unwrap_or_default().kubelet_probed.first() {
        return Err(Obstacle::Fault(format!(
            "the readinessProbe of {container} cannot be used in a local run: it needs gRPC, a host's name or `$(VAR)`"
        )));
    }
    let label = workflow.status.nodes.get(&attempt.id.node).map(short_name).unwrap_or_default();
    Ok(Queued { id: attempt.id.clone(), label, manifest, pod, size: attempt.size })
}
