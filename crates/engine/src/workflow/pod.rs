//! A template that runs in a pod: its node follows what is observed of its one attempt.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{ContainerSet, Outputs, Template};
use podreeve_model::status::{
    Cause, Node, NodeType, Outcome, PENDING_TIMEOUT, Phase, StatedWait, TIMEOUT, Wait,
};
use serde_json::Value;

use super::call::{BoundCall, Call};
use super::outputs::collect_outputs;
use super::tree::NodePosition;
use super::{Collected, Ending, Observation, Pass, State, WaitOrError, after};

/// How often a pod that was disrupted before it ran anything is replaced, with no retry used.
const REPLACEMENTS: u32 = 3;
/// The same for a resource template's pod, whether or not it ran: its replacement finds what it did.
/// It may watch a job for days, on nodes that come and go.
const RESOURCE_REPLACEMENTS: u32 = 20;
const ARTIFACTS_WITHHELD: &str = "the list of stored artifacts is too large for the termination message, \
                                  and the executor could not reach the controller";

/// One of a pod's deadlines, and how it ends if that passes.
struct PodDeadline {
    at: Timestamp,
    verdict: Outcome,
    /// Whether it still holds once the command runs.
    lasts: bool,
}

impl Pass<'_> {
    pub(super) fn pod(&mut self, id: &str, call: Call, bound: &BoundCall) -> Result<(), WaitOrError> {
        let attempt = self.workflow.state.attempt(id);
        let observation = self.world.attempts.get(&attempt);
        let limits = self.limits(id, call, bound, observation)?;
        let limit = limits.iter().min_by_key(|limit| limit.at);
        let daemon = bound.template.daemon == Some(true);
        // The verdict that goes with the wish to end it, if there is such a wish.
        let stop = match (call.control.stop_reason, limit) {
            (Some(_), _) if daemon => Some(Outcome::SUCCESS),
            (Some(stop_reason), _) => Some(stop_reason.verdict()),
            (None, Some(limit)) if self.has_come(limit.at) => Some(limit.verdict.clone()),
            (None, _) => None,
        };
        if let Some(set) = &bound.template.container_set {
            self.members_of_set(id, set, observation);
        }
        let Some(observation) = observation else {
            let node = self.node(id);
            let had_pod = node.has_had_pod();
            if !had_pod && node.wait.is_none() {
                self.explain(id, Some(Wait::Uncreated.into()));
            }
            if had_pod || stop.is_some() {
                self.launches.remove(&attempt);
                self.plan.stop.extend(stop.map(|_| attempt.clone()));
                self.plan.seek.push(attempt);
            } else if !self.launches.contains_key(&attempt) {
                let end = limits.iter().filter(|limit| limit.lasts).map(|limit| limit.at).min();
                let launch = self.attempt(id, call, bound, end)?;
                self.budget.prepare(launch.size);
                self.record_evaluation();
                self.launches.insert(attempt, (self.launches.len(), launch));
            }
            return Ok(());
        };
        if !observation.host.is_empty() {
            self.node_mut(id).host_node_name.clone_from(&observation.host);
        }
        let (phase, reason) = match &observation.state {
            State::Ended(ending) => return self.end(id, call, bound, observation, ending, stop),
            // The kubelet's word can lag behind what an earlier report has told.
            State::Waiting(_) if self.node(id).phase == Phase::Running => (Phase::Running, None),
            State::Waiting(reason) => (Phase::Pending, Some(reason.clone())),
            State::Running { ready } => {
                if daemon && stop.is_none() {
                    // Readiness is needed once: after a restart of ours, its report takes a moment to come again.
                    let up = (*ready || self.node(id).daemoned) && !observation.disrupted;
                    self.show_address(id, Some(observation.ip.clone()).filter(|ip| up && !ip.is_empty()));
                }
                let unready = daemon && !self.node(id).daemoned;
                let watching = bound.template.resource.as_ref().filter(|it| !it.success_condition.is_empty());
                let watching = watching.map(|_| Wait::SuccessCondition);
                let storing = observation.outputs.as_ref().filter(|outputs| outputs.storing);
                let storing = storing.map(|_| Wait::Storing);
                let unheard = observation.unheard.then_some(Wait::Unheard);
                let wait = storing.or(unready.then_some(Wait::Ready)).or(watching).or(unheard);
                (Phase::Running, wait.map(StatedWait::from))
            }
        };
        self.node_mut(id).phase = phase;
        let reason = observation.held.clone().map(StatedWait::from).or(reason);
        let reason = if stop.is_some() { Some(Wait::Stopping.into()) } else { reason };
        self.explain(id, observation.node_wait.clone().map(StatedWait::from).or(reason));
        self.plan.stop.extend(stop.map(|_| attempt));
        // The executor waits for this before it lets the sidecars go.
        if let Some(collected) = &observation.outputs {
            let stored = self.node(id).outputs.clone();
            self.collect(id, call, bound, collected)?;
            self.plan.urgent |= self.node(id).outputs != stored;
        }
        Ok(())
    }

    fn limits(
        &self,
        id: &str,
        call: Call,
        bound: &BoundCall,
        observation: Option<&Observation>,
    ) -> Result<Vec<PodDeadline>, WaitOrError> {
        let (node, template, env) = (self.node(id), &bound.template, call.body_env(bound));
        let scope = self.variables(Some(&env), call.name);
        // A pod that is ended for pending too long has still never started, and its limit must stand.
        let unstarted = |seen: &Observation| match &seen.state {
            State::Waiting(_) => true,
            State::Running { .. } => false,
            State::Ended(ending) => !ending.ran || ending.exit_code.is_none(),
        };
        // A resource template's pod may be replaced long after the step's start.
        let resumed = template.resource.is_some() && self.workflow.state.attempt(id).replacement > 0;
        let pending = node.phase == Phase::Pending && observation.is_none_or(unstarted) && !resumed;
        let limit = |at, message: &str| PodDeadline { at, verdict: Outcome::timed_out(message), lasts: true };
        let too_long = Cause::Deadline.to_string();

        let timeout = scope.duration("timeout", Some(&template.timeout))?;
        let timeout = timeout
            .map(|time| limit(after(node.started_at, time), if pending { TIMEOUT } else { &too_long }));
        let waited = scope.duration("pendingTimeout", Some(&template.pending_timeout))?.filter(|_| pending);
        let waited = waited
            .map(|time| PodDeadline { lasts: false, ..limit(after(node.started_at, time), PENDING_TIMEOUT) });
        let admitted = observation.and_then(|observation| observation.admitted_at);
        let active = active_deadline(template, &scope)?.filter(|_| admitted.is_some());
        let active = active.map(|time| limit(after(admitted, time), &too_long));
        let retried = call.retry.and_then(|retry| retry.deadline).map(|at| limit(at, &too_long));
        Ok([timeout, waited, active, retried].into_iter().flatten().collect())
    }

    fn end(
        &mut self,
        id: &str,
        call: Call,
        bound: &BoundCall,
        observation: &Observation,
        ending: &Ending,
        stop: Option<Outcome>,
    ) -> Result<(), WaitOrError> {
        let never_ran = !ending.ran && self.node(id).phase == Phase::Pending;
        let (allowed, which) = match bound.template.resource {
            Some(_) => (RESOURCE_REPLACEMENTS, "its pod"),
            None => (if never_ran { REPLACEMENTS } else { 0 }, "a pod that never ran"),
        };
        if ending.verdict.cause.is_disruption() && allowed > 0 && stop.is_none() {
            let replaced = self.workflow.state.replaced.entry(id.to_owned()).or_default();
            if *replaced < allowed {
                *replaced += 1;
                let node = self.node_mut(id);
                (node.phase, node.host_node_name) = (Phase::Pending, String::new());
                let message = format!("replacing {which}: {}", ending.verdict.message);
                self.explain(id, Some(Wait::Replacing.worded(message)));
                self.mark_moved();
                return Ok(());
            }
        }
        let daemon = bound.template.daemon == Some(true);
        let lack = match &observation.outputs {
            None if ending.verdict.cause != Cause::Completed => None,
            collected => {
                self.collect(id, call, bound, collected.as_ref().unwrap_or(&Collected::default()))?
            }
        };
        let verdict = match (&ending.verdict.cause, stop, lack) {
            (_, Some(verdict), _) if daemon => verdict,
            (Cause::Completed, _, _) if daemon => {
                Outcome::failed("the daemon exited, with code 0, though it was not asked to")
            }
            (Cause::Completed, _, None) => Outcome::SUCCESS,
            (Cause::Completed, _, Some(lack)) => Outcome::error(lack),
            (Cause::Stopped | Cause::Deadline | Cause::Disrupted(..), Some(verdict), _) => verdict,
            _ => ending.verdict.clone(),
        };
        if let Some(code) = ending.exit_code.filter(|_| !daemon || verdict.phase != Phase::Succeeded) {
            self.node_mut(id).outputs.get_or_insert_default().exit_code = Some(code.to_string());
        }
        for member in bound.template.container_set.iter().flat_map(|set| &set.containers) {
            let name = member.get("name").and_then(Value::as_str).unwrap_or_default();
            if let Some(member) = self.find_id(&format!("{}.{name}", call.name)) {
                self.finish(&member, verdict.clone());
            }
        }
        self.finish(id, verdict);
        Ok(())
    }

    /// Puts the pod's outputs in its node. Returns why they are not complete, if they are not.
    fn collect(
        &mut self,
        id: &str,
        call: Call,
        bound: &BoundCall,
        collected: &Collected,
    ) -> Result<Option<String>, WaitOrError> {
        let env = call.body_env(bound);
        let scope = self.variables(Some(&env), call.name);
        let wants_result = super::attempt::wants_result(call, &bound.template);
        let mut taken = collect_outputs(
            &bound.template,
            &scope,
            wants_result,
            collected,
            self.node(id).outputs.as_deref(),
        )?;
        taken.outputs.artifacts = match self.node(id).outputs.as_deref() {
            // The termination message may hold less than an earlier report did.
            Some(stored) if !stored.artifacts.is_empty() => stored.artifacts.clone(),
            _ if collected.artifacts_withheld => {
                taken.lack.get_or_insert(ARTIFACTS_WITHHELD.into());
                Vec::new()
            }
            _ => self.stored_artifacts(call, bound, &collected.artifacts)?,
        };
        for rule in taken.outputs.artifacts.iter().filter_map(|artifact| artifact.artifact_gc.as_ref()) {
            self.workflow.expect_garbage(rule.strategy);
        }
        self.node_mut(id).outputs =
            Some(taken.outputs).filter(|outputs| *outputs != Outputs::default()).map(Box::new);
        Ok(taken.lack)
    }

    /// Gives each container of a set a node, linked as they depend on one another.
    fn members_of_set(&mut self, pod: &str, set: &ContainerSet, observation: Option<&Observation>) {
        let pod_name = self.node(pod).name.clone();
        let node_name = |container: &Value| format!("{pod_name}.{}", container.as_str().unwrap_or_default());
        let mut links = Vec::new();
        for container in &set.containers {
            if self.is_over_budget() {
                return;
            }
            let own = container.get("name").unwrap_or(&Value::Null);
            let name = node_name(own);
            let id = self.find_id(&name).unwrap_or_else(|| {
                let needs = container.get("dependencies").and_then(Value::as_array).into_iter().flatten();
                let needs: Vec<_> = needs.collect();
                let parents = if needs.is_empty() { vec![pod.to_owned()] } else { Vec::new() };
                let draft = Node { kind: NodeType::Container, ..Node::default() };
                let id = self.add(NodePosition { name: &name, boundary: pod, parents: &parents }, draft);
                links.extend(needs.into_iter().map(|need| (need, id.clone())));
                id
            });
            match observation.and_then(|observation| observation.members.get(own.as_str()?)) {
                Some(State::Ended(ending)) => self.finish(&id, ending.verdict.clone()),
                Some(State::Running { .. }) if self.node(&id).phase == Phase::Pending => {
                    self.node_mut(&id).phase = Phase::Running
                }
                _ => {}
            }
        }
        for (need, id) in links {
            if self.is_over_budget() {
                return;
            }
            if let Some(need) = self.find_id(&node_name(need)) {
                self.index.add_edges(1);
                self.node_mut(&need).children.push(id);
            }
        }
    }
}

pub(super) fn active_deadline(
    template: &Template,
    scope: &super::variables::Scope,
) -> Result<Option<SignedDuration>, WaitOrError> {
    let seconds =
        scope.number::<i64>("activeDeadlineSeconds", template.active_deadline_seconds.as_deref())?;
    Ok(seconds.filter(|seconds| *seconds > 0).map(SignedDuration::from_secs))
}
