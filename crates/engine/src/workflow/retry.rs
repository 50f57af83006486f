//! A Retry node: runs attempts of its template until one succeeds or its strategy gives up.

use std::slice;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{Backoff, RetryPolicy, RetryStrategy, Template};
use podreeve_model::status::{Node, NodeFlag, NodeId, NodeType, Outcome, Phase, Wait};
use serde_json::Value;

use super::call::{BoundCall, Call, DEPTH_LIMIT, Progress, RetryContext};
use super::variables::{Env, Locals, Scope};
use super::{Pass, WaitOrError, after};

/// After this many attempts, one that failed at once is followed by a pause.
const UNPAUSED: usize = 100;
/// What `OnTransientError` takes for passing, apart from a disruption. That policy is about what others have
/// said, such as a network library or the API server, so none of these words is ours.
const TRANSIENT: [&str; 8] = [
    "exceeded quota",
    "too many requests",
    "connection refused",
    "connection reset by peer",
    "connection timed out",
    "i/o timeout",
    "tls handshake timeout",
    "service unavailable",
];

enum Decision {
    Retry,
    Backoff(SignedDuration, Timestamp),
    GiveUp(Outcome),
}

/// `retries` and `lastRetry.*`.
pub(super) fn variables(retries: usize, last: Option<&Node>) -> Locals {
    let mut locals = Locals::default();
    let exit_code = |last: &Node| last.outputs.as_ref().and_then(|outputs| outputs.exit_code.clone());
    let seconds = |last: &Node| Some(last.finished_at?.duration_since(last.started_at?).as_secs());
    locals.set("retries", retries.to_string());
    locals.set("lastRetry.exitCode", last.map_or("0".into(), |last| exit_code(last).unwrap_or("-1".into())));
    locals.set("lastRetry.status", last.map(|last| last.phase.to_string()).unwrap_or_default());
    locals.set("lastRetry.duration", last.and_then(seconds).unwrap_or(0).to_string());
    locals.set("lastRetry.message", last.map_or("", |last| &last.message));
    locals
}

impl Pass<'_> {
    pub(super) fn retry_strategy<'t>(&'t self, template: &'t Template) -> Option<&'t RetryStrategy> {
        template.retry_strategy.as_ref().or(self.spec.retry_strategy.as_ref())
    }

    pub(super) fn retry(&mut self, id: &NodeId, call: Call, bound: &BoundCall) -> Result<(), WaitOrError> {
        let strategy = self.retry_strategy(&bound.template).cloned().unwrap_or_default();
        let name_of = |number: usize| format!("{}({number})", call.name);
        let mut attempts: Vec<NodeId> = (0..).map_while(|number| self.find_id(&name_of(number))).collect();
        let env = call.body_env(bound);
        let limit = strategy.backoff.as_ref().and_then(|backoff| backoff.max_duration.as_deref());
        let limit =
            self.variables(Some(&env), call.name).duration("retryStrategy.backoff.maxDuration", limit)?;
        let deadline = limit.map(|limit| after(self.node(id).started_at, limit));
        // Every turn of the loop looks at one attempt: the last if it is unfinished, or else a new one.
        loop {
            let current = attempts.pop_if(|last| !self.node(last).phase.is_finished());
            if let (None, Some(last)) = (&current, attempts.last()) {
                let last = self.node(last);
                let decision = match (last.phase.is_failure(), call.control.stop_reason) {
                    (false, _) => Decision::GiveUp(Outcome::new(last.phase, "")),
                    // A daemon was being replaced when it was asked to end, and that end is no failure.
                    (true, Some(_)) if !self.node(id).pod_ip.is_empty() => {
                        self.finish(id, Outcome::SUCCESS);
                        return Ok(());
                    }
                    (true, Some(_)) => Decision::GiveUp(last.verdict()),
                    (true, None) => {
                        let locals = variables(attempts.len() - 1, Some(last));
                        let env = Env::values(&locals, Some(&env));
                        let scope = self.variables(Some(&env), call.name);
                        decide(
                            &strategy,
                            &scope,
                            last,
                            self.fell_to_disruption(last),
                            attempts.len(),
                            deadline,
                        )
                        .map_err(|snag| snag.within("retryStrategy"))?
                    }
                };
                match decision {
                    Decision::GiveUp(verdict) => {
                        self.give_up(id, &last.id.clone(), verdict);
                        return Ok(());
                    }
                    Decision::Backoff(wait, until) if !self.has_come(until) => {
                        self.explain(id, Some(Wait::Backoff { pause: wait }.into()));
                        return self.serve(id, call, bound, None);
                    }
                    Decision::Backoff(..) | Decision::Retry => {}
                }
            }
            let hosts = attempts.iter().map(|attempt| self.node(attempt).host_node_name.clone());
            let avoid =
                strategy.affinity.as_ref().is_some_and(|affinity| affinity.node_anti_affinity.is_some());
            let retry_context = RetryContext {
                variables: variables(attempts.len(), attempts.last().map(|last| self.node(last))),
                avoid_hosts: hosts.filter(|host| avoid && !host.is_empty()).collect(),
                deadline,
            };
            let name = name_of(attempts.len());
            let flag = NodeFlag { retried: true, ..call.flag };
            let progress = self.call(Call {
                name: &name,
                parents: slice::from_ref(id),
                flag,
                retry: Some(&retry_context),
                ..call
            });

            match progress {
                Progress::Finished(_) => {
                    attempts.push(self.id_for(&name));
                    continue;
                }

                Progress::Dropped(verdict) => self.finish(id, verdict),
                Progress::Held(reason) => self.explain(id, Some(reason)),
                Progress::Running | Progress::Serving => self.explain(id, None),
            }
            return self.serve(id, call, bound, self.find_id(&name));
        }
    }

    /// Whether a failed attempt was disrupted or, if it is steps or a DAG, holds a pod whose disruption
    /// failed it. A pod with a strategy of its own has had its retries.
    fn fell_to_disruption(&self, attempt: &Node) -> bool {
        let nodes = &self.workflow.status.nodes;
        let passes_on = |node: &Node| node.phase.is_failure() && node.node_flag == NodeFlag::default();
        let reaches = |pod| {
            let mut around = std::iter::successors(Some(pod), |node: &&Node| {
                nodes.get(&node.boundary).filter(|_| passes_on(node))
            })
            .take(DEPTH_LIMIT);
            around.any(|node| node.id == attempt.id)
        };
        match attempt.kind {
            NodeType::Steps | NodeType::Dag => {
                self.index.disrupted.iter().filter_map(|id| nodes.get(id)).any(reaches)
            }
            _ => attempt.was_disrupted(),
        }
    }

    /// Ends a Retry node as its last attempt ended.
    fn give_up(&mut self, id: &str, last: &str, verdict: Outcome) {
        let last = self.node(last);
        let (outputs, host) = (last.outputs.clone(), last.host_node_name.clone());
        let node = self.node_mut(id);
        (node.outputs, node.host_node_name) = (outputs, host);
        self.finish(id, verdict);
    }

    /// A daemon's Retry node is up while its attempt is.
    fn serve(
        &mut self,
        id: &str,
        call: Call,
        bound: &BoundCall,
        attempt: Option<NodeId>,
    ) -> Result<(), WaitOrError> {
        let up = attempt.filter(|attempt| self.node(attempt).daemoned);
        if call.replica {
            self.show_address(id, up.map(|attempt| self.node(&attempt).pod_ip.clone()));
        } else if bound.template.daemon == Some(true) && call.control.stop_reason.is_none() {
            self.front(id, &bound.template, up.as_slice())?;
        }
        Ok(())
    }
}

/// What follows the failure of `last`, the newest of `tried` attempts.
fn decide(
    strategy: &RetryStrategy,
    scope: &Scope,
    last: &Node,
    disrupted: bool,
    tried: usize,
    deadline: Option<Timestamp>,
) -> Result<Decision, WaitOrError> {
    let policy = match scope.render(&strategy.retry_policy)?.as_str() {
        "" if strategy.expression.is_empty() => RetryPolicy::OnFailure,
        "" => RetryPolicy::Always,
        name => serde_json::from_value(Value::from(name))
            .map_err(|error| WaitOrError::from(error).within("retryPolicy"))?,
    };
    let covered = match policy {
        RetryPolicy::Always => true,
        RetryPolicy::OnFailure => last.phase == Phase::Failed,
        RetryPolicy::OnError => last.phase == Phase::Error,
        RetryPolicy::OnTransientError => {
            TRANSIENT.iter().any(|words| last.message.to_lowercase().contains(words))
        }
    };
    let give_up = |message: &str| Decision::GiveUp(Outcome::new(last.phase, message));
    // Unlike Argo, every policy covers a disruption: the step did nothing wrong.
    if !covered && !disrupted {
        return Ok(Decision::GiveUp(last.verdict()));
    }
    if scope.number::<usize>("limit", strategy.limit.as_deref())?.is_some_and(|limit| tried > limit) {
        return Ok(give_up("No more retries left"));
    }
    if !strategy.expression.is_empty() && !scope.holds(&strategy.expression)? {
        return Ok(give_up("retryStrategy.expression evaluated to false"));
    }
    let wait =
        strategy.backoff.as_ref().map(|backoff| wait(backoff, scope, tried)).transpose()?.unwrap_or_default();
    // An attempt can fail with no pod, as when a tag cannot be resolved. With no limit, a pass would never end.
    let is_spinning = tried >= UNPAUSED && !last.has_had_pod() && last.started_at == last.finished_at;
    let wait = wait.max(SignedDuration::from_secs(is_spinning.into()));
    let until = after(last.finished_at, wait);
    Ok(match deadline {
        Some(deadline) if scope.context().now >= deadline => give_up("Max duration limit exceeded"),
        Some(deadline) if until > deadline => give_up("Backoff would exceed max duration limit"),
        _ if wait.is_zero() => Decision::Retry,
        _ => Decision::Backoff(wait, until),
    })
}

fn wait(backoff: &Backoff, scope: &Scope, tried: usize) -> Result<SignedDuration, WaitOrError> {
    let base = scope.duration("backoff.duration", backoff.duration.as_deref())?.unwrap_or_default();
    let factor =
        scope.number::<f64>("backoff.factor", backoff.factor.as_deref())?.filter(|factor| *factor > 0.0);
    let cap = scope.duration("backoff.cap", backoff.cap.as_deref())?.unwrap_or(SignedDuration::MAX);
    let seconds = base.as_secs_f64() * factor.unwrap_or(1.0).powf((tried - 1) as f64);
    Ok(if base.is_zero() {
        base
    } else {
        SignedDuration::try_from_secs_f64(seconds).map_or(cap, |wait| wait.min(cap))
    })
}
