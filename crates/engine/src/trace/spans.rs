//! What the span of a workflow, a node or a stage says. None holds a parameter or an output.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{Node, NodeType, Phase, Workflow, has_pod, names, node_name};

use super::{SpanId, Trace};
use crate::diagnosis::Facts;
use crate::diagnosis::warm::PodKind;
use crate::pod::Pod;
use crate::timeline;

/// A node's name or message can be many kilobytes long.
const TEXT_LIMIT: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Span {
    pub trace: [u8; 16],
    pub id: SpanId,
    pub parent: Option<SpanId>,
    pub name: String,
    pub start: Timestamp,
    pub end: Timestamp,
    pub attributes: Vec<(&'static str, String)>,
    /// The message, if it has failed.
    pub error: Option<String>,
}

impl Span {
    /// The span of a workflow as far as it is known at the start.
    pub(super) fn of_workflow(trace: Trace, workflow: &Workflow) -> Self {
        let (metadata, parent) = (&workflow.metadata, trace.workflow_parent());
        // Tools group spans by name, so the name leaves out what differs from one run to the next.
        let names = [
            metadata.labels.get(names::CRON_WORKFLOW).map_or("", String::as_str),
            metadata.generate_name.trim_end_matches('-'),
        ];
        let created = metadata.creation_timestamp.filter(|_| parent.is_none());
        let mut span = Self {
            trace: trace.id,
            id: trace.workflow_span(),
            parent,
            name: names.into_iter().find(|name| !name.is_empty()).unwrap_or(workflow.name()).into(),
            start: created.or(workflow.status.started_at).or(metadata.creation_timestamp).unwrap_or_default(),
            ..Self::default()
        };
        span.set_workflow(workflow);
        span.set("podreeve.workflow.uid", &metadata.uid);
        span
    }

    /// The span of a node as far as it is known at the start.
    pub(super) fn of_node(trace: Trace, workflow: &Workflow, node: &Node) -> Self {
        let holder = workflow.tree().holders(node).next();
        let name = match node_name::without_item_or_attempt(&node.display_name) {
            name if name.starts_with(workflow.name()) && node.boundary.is_empty() => node.template(),
            name => name,
        };
        let mut span = Self {
            trace: trace.id,
            id: trace.node_span(&node.id),
            parent: Some(holder.map_or_else(|| trace.workflow_span(), |holder| trace.node_span(&holder.id))),
            name: abridged(if name.is_empty() { &node.display_name } else { name }),
            start: node.started_at.unwrap_or_default(),
            ..Self::default()
        };
        span.set_workflow(workflow);
        span.set("podreeve.node.id", &node.id);
        span.set("podreeve.node.name", &node.name);
        span.set("podreeve.node.type", serde_json::json!(node.kind).as_str().unwrap_or_default());
        span.set("podreeve.node.template", node.template());
        span
    }

    /// The span of a finished node, after those of its stages.
    pub(super) fn of_finished(
        trace: Trace,
        workflow: &Workflow,
        node: &Node,
        pod: Option<&Pod>,
        facts: &Facts,
    ) -> Vec<Self> {
        let mut span = Self::of_node(trace, workflow, node);
        span.finish(node.phase, &node.message, node.finished_at, facts.now);
        span.set("podreeve.cause", node.own_cause().map_or("", |cause| cause.label()));
        let reused = facts.items.get(&node.id).map_or("", |item| &item.pod);
        span.set("k8s.pod.name", pod.map_or(reused, |pod| &pod.metadata.name));
        let kind = PodKind::of_node(node, pod, facts);
        span.set("podreeve.warm", kind.label().unwrap_or_default());
        span.set("podreeve.fallback", kind.fallback().unwrap_or_default());
        span.set("k8s.node.name", &node.host_node_name);
        let has_stages = has_pod(node) || node.kind == NodeType::Suspend;
        let stages = if has_stages { timeline::stages::spans(node, pod, facts) } else { Vec::new() };
        span.end = stages.iter().map(|stage| stage.to).fold(span.end, Timestamp::max);
        let stages = stages.iter().enumerate().map(|(index, stage)| Self {
            trace: trace.id,
            id: trace.stage_span(&node.id, index),
            parent: Some(span.id),
            name: stage.stage.label().into(),
            start: stage.from,
            end: stage.to,
            ..Self::default()
        });
        let mut spans: Vec<_> = stages.collect();
        spans.push(span);
        spans
    }

    /// A stored time has lost its fraction, and would end a span before those inside it. An end is seen as soon as it
    /// is stored, so `now` stands in for the fraction.
    pub(super) fn finish(&mut self, phase: Phase, message: &str, stored: Option<Timestamp>, now: Timestamp) {
        let stored = stored.unwrap_or(now);
        let latest = stored.checked_add(SignedDuration::from_secs(1)).unwrap_or(stored);
        self.end = now.clamp(stored, latest).max(self.start);
        self.error = phase.is_failure().then(|| abridged(message));
        self.set("podreeve.phase", &phase.to_string());
    }

    fn set_workflow(&mut self, workflow: &Workflow) {
        self.set("k8s.namespace.name", &workflow.metadata.namespace);
        self.set("podreeve.workflow.name", workflow.name());
    }

    fn set(&mut self, key: &'static str, value: &str) {
        self.attributes.extend((!value.is_empty()).then(|| (key, abridged(value))));
    }
}

fn abridged(text: &str) -> String {
    match text.len() > TEXT_LIMIT {
        true => format!("{}…", &text[..text.floor_char_boundary(TEXT_LIMIT)]),
        false => text.to_owned(),
    }
}
