//! Which transitions become Events, and what those say.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::API_VERSION;
use podreeve_model::status::names::{STOPPING, SUSPENDED};
use podreeve_model::status::{Cause, Phase, Reason, Workflow, names};
use serde_json::{Value, json};

use super::transition_log::{Transition, TransitionKind};

/// A workflow may have this many Events at once, and then one for each `REFILL`.
const BURST: i32 = 20;
const REFILL: SignedDuration = SignedDuration::from_secs(60);
/// The API server's limit on the message of an `events.k8s.io` Event.
const MESSAGE_LIMIT: usize = 1024;

/// How many more Events a workflow may have.
#[derive(Default)]
pub struct EventBudget {
    /// When the budget will have refilled completely.
    full_at: Timestamp,
}

impl EventBudget {
    pub(super) fn take(&mut self, now: Timestamp) -> bool {
        let full_at = self.full_at.max(now) + REFILL;
        let granted = full_at <= now + REFILL * BURST;
        if granted {
            self.full_at = full_at;
        }
        granted
    }
}

/// Makes one Event for each group of similar transitions. The workflow's own start, stop and end are exempt from the
/// budget.
pub fn choose(
    workflow: &Workflow,
    transitions: &[Transition],
    event_budget: &mut EventBudget,
    now: Timestamp,
) -> Vec<Value> {
    let mut alike: Vec<(EventKind, &Transition, usize)> = Vec::new();
    for (kind, transition) in transitions.iter().filter_map(|it| Some((EventKind::of(it)?, it))) {
        match alike.iter_mut().find(|(known, ..)| *known == kind) {
            Some((.., others)) => *others += 1,
            None => alike.push((kind, transition, 0)),
        }
    }
    alike.retain(|(_, first, _)| {
        let certain = matches!(
            first.change,
            TransitionKind::Started | TransitionKind::Stopping | TransitionKind::Ended(..)
        );
        (certain && first.node.is_none()) || event_budget.take(now)
    });
    alike.into_iter().map(|(kind, first, others)| event(workflow, &kind, first, others, now)).collect()
}

#[derive(PartialEq)]
struct EventKind {
    /// The same reason as Argo's, where Argo has such an Event.
    reason: &'static str,
    warning: bool,
    cause: Option<&'static str>,
}

impl EventKind {
    /// A step that starts or succeeds gets no Event, since that would add half again to the writes for each step.
    fn of(Transition { node, change, .. }: &Transition) -> Option<Self> {
        let (reason, warning) = match (node, change) {
            (None, TransitionKind::Started) => ("WorkflowRunning", false),
            (None, TransitionKind::Suspended) => (SUSPENDED, false),
            (None, TransitionKind::Resumed) => ("WorkflowResumed", false),
            (None, TransitionKind::Stopping) => (STOPPING, false),
            (None, TransitionKind::Ended(Phase::Succeeded, _)) => ("WorkflowSucceeded", false),
            (None, TransitionKind::Ended(_, Some(Cause::Deadline))) => ("WorkflowTimedOut", true),
            (None, TransitionKind::Ended(..)) => ("WorkflowFailed", true),
            (None, TransitionKind::Waits(reason)) => ("WorkflowWaiting", !is_asked_for(*reason)),
            (Some(_), TransitionKind::Waits(reason)) => ("WorkflowNodeWaiting", !is_asked_for(*reason)),
            (Some(_), TransitionKind::Ended(_, Some(Cause::Halted(_)))) => return None,
            (Some(_), TransitionKind::Ended(Phase::Failed, _)) => ("WorkflowNodeFailed", true),
            (Some(_), TransitionKind::Ended(Phase::Error, _)) => ("WorkflowNodeError", true),
            (Some(_), _) => return None,
        };
        let cause = match change {
            TransitionKind::Waits(reason) => Some(reason.label()),
            TransitionKind::Ended(_, cause) => cause.as_ref().map(Cause::label),
            _ => None,
        };
        Some(Self { reason, warning, cause })
    }
}

/// Whether the manifest or the controller's settings call for such a wait.
fn is_asked_for(reason: Reason) -> bool {
    matches!(reason, Reason::Backoff | Reason::Lock | Reason::Parallelism | Reason::Suspension | Reason::Hold)
}

fn event(workflow: &Workflow, kind: &EventKind, first: &Transition, others: usize, now: Timestamp) -> Value {
    let state = match &first.change {
        TransitionKind::Started => "Running".into(),
        TransitionKind::Waits(_) => "Waiting".into(),
        TransitionKind::Suspended => "Suspended".into(),
        TransitionKind::Resumed => "Resumed".into(),
        TransitionKind::Stopping => "Stopping".into(),
        TransitionKind::Ended(phase, _) => phase.to_string(),
    };
    let mut message = match (first.node, others) {
        (None, _) => format!("Workflow {state}"),
        (Some(node), 0) => format!("{state} node {}", truncate(&node.name, MESSAGE_LIMIT / 4)),
        (Some(node), _) => {
            format!("{state} node {} and {others} more", truncate(&node.name, MESSAGE_LIMIT / 4))
        }
    };
    if matches!(first.change, TransitionKind::Waits(_) | TransitionKind::Ended(..))
        && !first.message.is_empty()
    {
        message = format!("{message}: {}", first.message);
    }
    let annotations = first.node.map(|node| {
        json!({
            names::NODE_NAME: truncate(&node.name, MESSAGE_LIMIT),
            names::NODE_ID: node.id,
            "workflows.argoproj.io/node-type": node.kind,
        })
    });
    let metadata = &workflow.metadata;
    let object = json!({
        "apiVersion": API_VERSION,
        "kind": "Workflow",
        "namespace": metadata.namespace,
        "name": metadata.name,
        "uid": metadata.uid,
        "resourceVersion": metadata.resource_version,
    });
    let mut event = event_about(object, kind.reason, kind.warning, &message, now);
    event["metadata"]["annotations"] = annotations.into();
    event
}

/// `object` is an ObjectReference.
pub(super) fn event_about(
    object: Value,
    reason: &str,
    warning: bool,
    message: &str,
    now: Timestamp,
) -> Value {
    let (name, time) = (object["name"].as_str().unwrap_or_default(), format!("{now:.0}"));
    json!({
        "metadata": {"generateName": format!("{}-", truncate(name, 63).trim_end_matches(['-', '.'])), "namespace": object["namespace"]},
        "involvedObject": object,
        "type": if warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": truncate(message, MESSAGE_LIMIT),
        "source": {"component": "podreeve"},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    })
}

fn truncate(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

#[cfg(test)]
mod tests {
    use podreeve_model::status::{Node, Wait};

    use super::super::transition_log::TransitionLog;
    use super::*;

    struct Run {
        workflow: Workflow,
        transition_log: TransitionLog,
        event_budget: EventBudget,
        now: Timestamp,
    }

    impl Run {
        fn new() -> Self {
            let workflow = Workflow::decode(json!({"metadata": {"name": "w"}, "spec": {}})).unwrap();
            let (transition_log, event_budget) = Default::default();
            let mut run = Self { workflow, transition_log, event_budget, now: Timestamp::UNIX_EPOCH };
            run.store();
            run
        }

        fn node(&mut self, number: usize) -> &mut Node {
            let (id, name) = (format!("{number:05}"), format!("w.step({number})"));
            self.workflow.status.nodes.entry(id.clone()).or_insert(Node { id, name, ..Node::default() })
        }

        fn fail(&mut self, number: usize) {
            let now = self.now;
            self.node(number).end(Cause::Exited { container: "main".into(), code: 1 }.into(), now);
        }

        /// Stores a version a second later, and returns its Events.
        fn store(&mut self) -> Vec<String> {
            self.now += SignedDuration::from_secs(1);
            self.workflow.metadata.resource_version = self.now.to_string();
            let transitions = self.transition_log.compare(&self.workflow);
            let events = choose(&self.workflow, &transitions, &mut self.event_budget, self.now);
            let words =
                |event: &Value| ["type", "reason", "message"].map(|it| event[it].as_str().unwrap()).join(" ");
            events.iter().map(words).collect()
        }
    }

    #[test]
    fn a_run_that_goes_well_has_two_events() {
        let mut run = Run::new();
        run.workflow.status.phase = Some(Phase::Running);
        run.node(0).set_wait(Some(Wait::Uncreated.into()));
        assert_eq!(run.store(), ["Normal WorkflowRunning Workflow Running"]);
        run.node(0).phase = Phase::Running;
        assert!(run.store().is_empty());
        run.node(0).end(Cause::Completed.into(), Timestamp::UNIX_EPOCH);
        run.workflow.status.phase = Some(Phase::Succeeded);
        assert_eq!(run.store(), ["Normal WorkflowSucceeded Workflow Succeeded"]);
    }

    #[test]
    fn steps_that_wait_alike_share_an_event_which_new_words_do_not_repeat() {
        let mut run = Run::new();
        (0..3).for_each(|step| run.node(step).set_wait(Some(Wait::kubernetes("ErrImagePull", "no"))));
        assert_eq!(
            run.store(),
            ["Warning WorkflowNodeWaiting Waiting node w.step(0) and 2 more: ErrImagePull: no"]
        );
        run.node(1).set_wait(Some(Wait::kubernetes("ImagePullBackOff", "still no")));
        assert!(run.store().is_empty());
    }

    #[test]
    fn a_new_leader_does_not_tell_again_what_is_stored() {
        let mut run = Run::new();
        run.fail(0);
        run.transition_log = TransitionLog::default();
        assert!(run.store().is_empty() && run.store().is_empty());
    }

    #[test]
    fn ten_thousand_failures_have_few_events_and_the_end_is_still_told() {
        let (mut run, mut events) = (Run::new(), Vec::new());
        for batch in 0..100 {
            (0..100).for_each(|step| run.fail(batch * 100 + step));
            events.extend(run.store());
        }
        assert_eq!(events.len(), 21);
        run.workflow.status.phase = Some(Phase::Failed);
        assert_eq!(run.store(), ["Warning WorkflowFailed Workflow Failed"]);
    }
}
