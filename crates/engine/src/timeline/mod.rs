//! Where a workflow's time went, attempt by attempt, with no I/O or clock.

mod critical;
mod record;
pub(crate) mod stages;

use std::collections::{BTreeMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{Cause, Node, NodeId, NodeType, Phase, Restart, RunningOrder, Workflow};
use podreeve_model::text::{brief_list, printable};

pub use self::record::{AttemptRecord, ItemContainer, ItemRecord, Usage};
pub use self::stages::{Span, Stage};
use crate::diagnosis::Facts;
use crate::diagnosis::outline::Outline;
use crate::diagnosis::warm::PodKind;
use crate::pod::Pod;

pub struct Timeline {
    pub name: String,
    pub phase: Phase,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Ordered by start time.
    pub attempts: Vec<Attempt>,
}

/// One pod of a step, or a suspend step.
pub struct Attempt {
    pub node: NodeId,
    pub label: String,
    pub phase: Phase,
    /// The label of why it ended or, until then, of what it waits for.
    pub cause: &'static str,
    pub message: String,
    /// In order, with no gaps.
    pub spans: Vec<Span>,
    /// Known once its containers have ended, and for as long as its pod is there or the archive has it.
    pub usage: Option<Usage>,
    /// Whether the workflow's end waited for it.
    pub critical: bool,
    /// Known for as long as its pod is there.
    pub pod: PodKind,
}

impl Timeline {
    pub fn of(workflow: &Workflow, pods: &[Pod], facts: &Facts) -> Self {
        let outline = Outline::new(workflow, pods);
        let nodes: Vec<_> = outline.in_order().into_iter().filter(|node| is_attempt(node)).collect();
        let mut attempts: Vec<_> = nodes.iter().map(|node| Attempt::of(node, &outline, facts)).collect();
        let ends = nodes.iter().zip(&attempts).map(|(node, attempt)| (*node, attempt.work_ended()));
        let critical: HashSet<_> = critical::path(workflow, ends.collect());
        for (node, attempt) in nodes.iter().zip(&mut attempts) {
            attempt.critical = critical.contains(node.id.as_str());
        }
        let mut order: Vec<_> = nodes.iter().zip(attempts).collect();
        // Stored times are whole seconds, and within one, what follows a step must not come above it.
        let running_order = RunningOrder::of(&workflow.status.nodes);
        order.sort_by_key(|(node, _)| (node.started_at, running_order.rank(node)));
        let with_restarted = |(node, attempt): (&&Node, Attempt)| {
            let restarts = workflow.state.restarts.get(&node.id).into_iter().flatten();
            let mut all: Vec<_> = restarts.map(|restart| attempt.before(restart)).collect();
            all.push(attempt);
            all
        };
        let attempts: Vec<_> = order.into_iter().flat_map(with_restarted).collect();

        let status = &workflow.status;
        let spans = || attempts.iter().flat_map(|attempt| &attempt.spans);
        let starts = [workflow.metadata.creation_timestamp, status.started_at].into_iter().flatten();
        let first = spans().map(|span| span.from).min();
        let start = starts.chain(first).min().unwrap_or(facts.now);
        let start = first.map_or(start, |first| stages::refined(start, first));
        let end = status.finished_at.filter(|_| status.is_finished()).unwrap_or(facts.now);
        let end = spans().map(|span| span.to).fold(end.max(start), Timestamp::max);
        Self { name: workflow.name().into(), phase: status.phase.unwrap_or_default(), start, end, attempts }
    }

    pub fn duration(&self) -> SignedDuration {
        self.end.duration_since(self.start)
    }

    /// What the whole time went to, along the critical path. `None` is the time between its attempts.
    pub fn critical_shares(&self) -> Vec<(Option<Stage>, SignedDuration)> {
        let mut shares = Stage::ALL.map(|stage| (Some(stage), SignedDuration::ZERO)).to_vec();
        // Walking back, so that where a pod's stopping overlaps the next step, the time is that step's.
        let mut reached = self.end;
        let path = self.attempts.iter().filter(|attempt| attempt.critical);
        for span in path.flat_map(|attempt| &attempt.spans).rev() {
            shares[span.stage as usize].1 +=
                span.to.min(reached).duration_since(span.from).max(SignedDuration::ZERO);
            reached = reached.min(span.from);
        }
        shares.push((None, self.duration() - shares.iter().map(|(_, share)| *share).sum()));
        shares.retain(|(_, share)| share.is_positive());
        shares
    }

    /// A sentence for each reason why steps ran in ordinary pods where warm ones were asked for.
    pub fn fallbacks(&self) -> Vec<String> {
        let mut steps = BTreeMap::<_, Vec<_>>::new();
        for attempt in &self.attempts {
            if let Some(reason) = attempt.pod.fallback() {
                steps.entry(reason).or_default().push(attempt.label.clone());
            }
        }
        let sentence = |(reason, steps): (&str, Vec<String>)| {
            format!("{}: an ordinary pod, because {}", brief_list(&steps), printable(reason))
        };
        steps.into_iter().map(sentence).collect()
    }
}

fn is_attempt(node: &Node) -> bool {
    matches!(node.kind, NodeType::Pod | NodeType::Suspend) && node.started_at.is_some()
}

impl Attempt {
    fn of(node: &Node, outline: &Outline, facts: &Facts) -> Self {
        let pod = outline.pod(node);
        let usage = pod.map_or_else(|| facts.record_of(node)?.usage, Usage::of);
        let wait = node.wait.as_ref().map_or("", |wait| wait.reason().label());
        Self {
            node: node.id.clone(),
            label: outline.label(node),
            phase: node.phase,
            cause: node.own_cause().map_or(wait, Cause::label),
            message: node.message.clone(),
            spans: stages::spans(node, pod, facts),
            usage: usage.filter(|_| node.phase.is_finished()),
            critical: false,
            pod: PodKind::of_node(node, pod, facts),
        }
    }

    /// The earlier attempt of the same node that a restart ended. Its pod has had to give up its name.
    fn before(&self, restart: &Restart) -> Self {
        Self {
            node: self.node.clone(),
            label: self.label.clone(),
            phase: Phase::Failed,
            cause: "restarted",
            message: "ended by `podreeve restart`".into(),
            spans: vec![Span { stage: Stage::Unknown, from: restart.started_at, to: restart.finished_at }],
            usage: None,
            critical: self.critical,
            pod: PodKind::Ordinary,
        }
    }

    /// `None` if it has not been through that stage.
    pub fn time_in(&self, stage: Stage) -> Option<SignedDuration> {
        let spans = self.spans.iter().filter(|span| span.stage == stage);
        spans.map(Span::duration).reduce(|sum, next| sum + next)
    }

    pub fn duration(&self) -> SignedDuration {
        self.spans.iter().map(Span::duration).sum()
    }

    fn work_ended(&self) -> Timestamp {
        self.spans.last().map(|span| span.to).unwrap_or_default()
    }
}

/// A duration as text, with milliseconds or tenths of a second if it is short.
pub fn format_duration(duration: SignedDuration) -> String {
    match duration.as_millis() {
        ..=0 => "0s".into(),
        millis @ ..1000 => format!("{millis}ms"),
        millis @ ..10_000 if millis % 1000 >= 100 => format!("{}.{}s", millis / 1000, millis % 1000 / 100),
        _ => podreeve_model::text::duration(
            Timestamp::UNIX_EPOCH,
            Timestamp::UNIX_EPOCH.checked_add(duration).unwrap_or(Timestamp::MAX),
        ),
    }
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod warm_tests;
