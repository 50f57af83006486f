//! The deadlines that will end a step's wait if nothing else does.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{self, Shutdown};
use podreeve_model::status::{Node, NodeType, Phase, StopReason};

use super::warm::PodKind;
use super::{Deadline, Diagnosis};
use crate::pod::Pod;

impl Diagnosis<'_> {
    /// The first deadline of a node, or with `None` of the workflow.
    pub(super) fn deadline(&self, node: Option<&Node>, pod: Option<&Pod>) -> Deadline {
        // The workflow's deadline does not apply to an exit handler.
        let is_exempt = node.is_some_and(Node::is_in_exit_handler);
        let whole = if is_exempt { Deadline::None } else { self.workflow_deadline() };
        let Some(node) = node.filter(|node| node.kind == NodeType::Pod) else { return whole };
        let Some(template) = self.outline.template(node) else { return whole.min(Deadline::Unknown) };

        let retry = self.workflow.tree().retry_of(node);
        let shared = self.workflow.running_spec().and_then(|spec| spec.retry_strategy.as_ref());
        let backoff = template.retry_strategy.as_ref().or(shared).and_then(|it| it.backoff.as_ref());
        let is_pending = node.phase == Phase::Pending && node.synchronization_status.is_none();
        let pod_start = match pod.map(|pod| (PodKind::of(pod), pod.status.start_time)) {
            // When an item's turn came is not stored.
            Some((PodKind::Reused, _)) if template.active_deadline_seconds.is_some() => {
                return whole.min(Deadline::Unknown);
            }
            Some((PodKind::Ahead, start)) => start.max(node.started_at),
            other => other.and_then(|(_, start)| start),
        };
        let limits = [
            ("timeout", node.started_at, Some(template.timeout.as_str())),
            ("pendingTimeout", node.started_at.filter(|_| is_pending), Some(&template.pending_timeout)),
            ("activeDeadlineSeconds", pod_start, template.active_deadline_seconds.as_deref()),
            (
                "backoff.maxDuration",
                retry.and_then(|retry| retry.started_at),
                backoff.and_then(|it| it.max_duration.as_deref()),
            ),
        ];
        let deadlines = limits.into_iter().filter_map(|(field, start, written)| {
            let (start, written) = (start?, written.filter(|written| !written.is_empty())?);
            // A duration with a tag in it is not known here.
            let duration = manifest::parse_duration(written);
            Some(duration.map_or(Deadline::Unknown, |it| after(start, it, format!("its {field} fails it"))))
        });
        deadlines.fold(whole, Deadline::min)
    }

    fn workflow_deadline(&self) -> Deadline {
        let specs = self.workflow.spec.iter().chain(self.workflow.running_spec());
        match (specs.filter_map(|spec| spec.active_deadline_seconds).next(), self.workflow.status.started_at)
        {
            (None, _) => Deadline::None,
            (Some(_), None) => Deadline::Unknown,
            (Some(seconds), Some(start)) => after(
                start,
                SignedDuration::from_secs(seconds),
                "the workflow's activeDeadlineSeconds fails it",
            ),
        }
    }

    /// What is ending the whole workflow, if anything is.
    pub(super) fn stop_reason(&self) -> Option<StopReason> {
        match self.workflow.spec.as_ref().map_or(Shutdown::None, |spec| spec.shutdown) {
            Shutdown::Stop => Some(StopReason::Stop),
            Shutdown::Terminate => Some(StopReason::Terminate),
            Shutdown::None => {
                matches!(self.workflow_deadline(), Deadline::At(time, _) if time <= self.facts.now)
                    .then_some(StopReason::Deadline)
            }
        }
    }
}

pub(super) fn after(start: Timestamp, duration: SignedDuration, outcome: impl Into<String>) -> Deadline {
    start.checked_add(duration).map_or(Deadline::Unknown, |time| Deadline::At(time, outcome.into()))
}
