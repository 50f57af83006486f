//! Follows one workflow and its pods, and gives out each span once it is complete.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use podreeve_model::status::{AttemptId, Node, NodeId, Phase, Workflow};
use podreeve_protocol::{Record, Report};

use super::{Span, Trace};
use crate::diagnosis::{Event, Facts, warm};
use crate::pod::Pod;
use crate::timeline::{ItemContainer, ItemRecord};

/// Two for each container. Anyone in the namespace can write Events, so there has to be a bound.
const MAX_EVENTS_PER_POD: usize = 64;

#[derive(Default)]
pub struct TraceRecorder {
    /// The run, and the resource version of it that was last seen.
    seen: Option<(Trace, String)>,
    /// The span of the unfinished workflow, and those of its unfinished nodes, in case it is deleted.
    open_workflow: Option<Span>,
    open_nodes: BTreeMap<NodeId, Span>,
    /// The nodes whose span has been given out, each with its end. A node that is reopened gets another.
    sent: BTreeMap<NodeId, Option<Timestamp>>,
    /// The latest pod of each node whose span is still to come.
    pods: BTreeMap<NodeId, Arc<Pod>>,
    /// The nodes whose pod has ended since the last poll.
    ended: BTreeSet<NodeId>,
    /// The reused pods, by UID.
    reused: BTreeMap<String, Arc<Pod>>,
    /// What they have reported of each item whose span is still to come.
    items: BTreeMap<NodeId, ReportedItem>,
    /// The Events of all those pods' image pulls.
    facts: Facts,
}

struct ReportedItem {
    attempt: AttemptId,
    pod_uid: String,
    containers: BTreeMap<String, ItemContainer>,
}

impl TraceRecorder {
    pub fn see_pod(&mut self, pod: &Arc<Pod>) {
        if warm::reuse_of(pod).is_some() {
            self.facts.events.entry(pod.metadata.uid.clone()).or_default();
            self.reused.insert(pod.metadata.uid.clone(), pod.clone());
            return;
        }
        let Some(node) = pod.node_id().filter(|node| !self.sent.contains_key(*node)) else { return };
        let created = |pod: &Pod| pod.metadata.creation_timestamp;
        if self.pods.get(node).is_some_and(|known| created(known) > created(pod)) {
            return;
        }
        self.ended.extend(pod.is_over().then(|| node.to_owned()));
        let replaced = self.pods.insert(node.to_owned(), pod.clone());
        if let Some(replaced) = replaced.filter(|replaced| replaced.metadata.uid != pod.metadata.uid) {
            self.facts.events.remove(&replaced.metadata.uid);
        }
        self.facts.events.entry(pod.metadata.uid.clone()).or_default();
    }

    /// An item's times are in its reports, since its pod has no termination message for it.
    pub fn see_report(&mut self, pod_uid: &str, report: &Report) {
        let (Some(attempt), Some(record)) =
            (report.attempt.as_deref().and_then(AttemptId::parse), &report.record)
        else {
            return;
        };
        // A step can write what it likes to the channel, so only names that the controller knows are kept.
        let has_container = |pod: &Arc<Pod>| pod.spec.containers.iter().any(|it| it.name == report.container);
        if !self.open_nodes.contains_key(&attempt.node)
            || !self.reused.get(pod_uid).is_some_and(has_container)
        {
            return;
        }
        let new = || ReportedItem {
            attempt: attempt.clone(),
            pod_uid: pod_uid.into(),
            containers: BTreeMap::new(),
        };
        let item = self.items.entry(attempt.node.clone()).or_insert_with(new);
        if item.attempt < attempt {
            *item = new();
        }
        if item.attempt == attempt {
            let record = Record { message: None, result: None, outputs: BTreeMap::new(), ..record.clone() };
            item.containers
                .insert(report.container.clone(), ItemContainer { began: None, record: Some(record) });
        }
    }

    /// Takes a `Pulling` or a `Pulled` Event.
    pub fn see_pull(&mut self, pod_uid: &str, event: Event) {
        let is_same =
            |known: &Event| (&known.reason, &known.field_path) == (&event.reason, &event.field_path);
        if let Some(events) = self.facts.events.get_mut(pod_uid)
            && events.len() < MAX_EVENTS_PER_POD
            && !events.iter().any(is_same)
        {
            events.push(event);
        }
    }

    /// Takes the workflow as it is stored, or `None` if it has gone. An unchanged resource version costs nothing.
    pub fn poll(&mut self, workflow: Option<&Workflow>, now: Timestamp, send: &mut impl FnMut(Span)) {
        let Some(workflow) = workflow else { return self.abandon(now, send) };
        self.facts.now = now;
        let (status, version) = (&workflow.status, &workflow.metadata.resource_version);
        // A workflow's completion begins the next epoch.
        let epoch = workflow.state.epoch.saturating_sub(status.is_finished().into());
        let trace = Trace::new(&workflow.metadata.uid, epoch);
        let ended = std::mem::take(&mut self.ended);
        if self.seen.as_ref().is_some_and(|seen| (seen.0, &seen.1) == (trace, version)) {
            let nodes = ended.iter().filter_map(|id| status.nodes.get(id));
            return nodes.for_each(|node| self.update(trace, workflow, node, send));
        }
        if self.seen.replace((trace, version.clone())).is_none_or(|(before, _)| before != trace) {
            self.take_over(trace, workflow);
        }
        self.sent.retain(|id, _| status.nodes.contains_key(id));
        self.open_nodes.retain(|id, _| status.nodes.contains_key(id));
        status.nodes.values().for_each(|node| self.update(trace, workflow, node, send));
        if let Some(mut span) = self.open_workflow.take_if(|_| status.is_finished()) {
            span.finish(status.phase.unwrap_or_default(), &status.message, status.finished_at, now);
            send(span);
        }
    }

    /// What had ended before this recorder saw the run was sent by an earlier leader, or belongs to an earlier run.
    fn take_over(&mut self, trace: Trace, workflow: &Workflow) {
        let status = &workflow.status;
        let complete = status.nodes.values().filter(|node| self.is_complete(workflow, node));
        self.sent = complete.map(|node| (node.id.clone(), node.finished_at)).collect();
        self.open_workflow = (!status.is_finished()).then(|| Span::of_workflow(trace, workflow));
        self.open_nodes.clear();
    }

    /// A node can end before its pod does, and the pod has the times of its stages.
    fn is_complete(&self, workflow: &Workflow, node: &Node) -> bool {
        let has_ended = |pod: &Arc<Pod>| pod.is_over() || warm::is_unused(workflow, pod);
        node.phase.is_finished()
            && (workflow.status.is_finished() || self.pods.get(&node.id).is_none_or(has_ended))
    }

    fn update(&mut self, trace: Trace, workflow: &Workflow, node: &Node, send: &mut impl FnMut(Span)) {
        if !self.is_complete(workflow, node) {
            if !self.open_nodes.contains_key(&node.id) {
                self.sent.remove(&node.id);
                self.open_nodes.insert(node.id.clone(), Span::of_node(trace, workflow, node));
            }
        } else if self.sent.get(&node.id) != Some(&node.finished_at) {
            self.sent.insert(node.id.clone(), node.finished_at);
            self.open_nodes.remove(&node.id);
            let pod = self.pods.remove(&node.id);
            // A pod that was lost with its node never ends, so the node's own times have to do.
            let ended = pod.as_deref().filter(|pod| pod.is_over() || !node.was_disrupted());
            let ended = ended.filter(|pod| !warm::is_unused(workflow, pod));
            let item = self.items.remove(&node.id).and_then(|item| {
                Some(ItemRecord::new(self.reused.get(&item.pod_uid)?, &item.containers, &self.facts))
            });
            self.facts.items = item.map(|item| (node.id.clone(), item)).into_iter().collect();
            Span::of_finished(trace, workflow, node, ended, &self.facts).into_iter().for_each(send);
            pod.inspect(|pod| _ = self.facts.events.remove(&pod.metadata.uid));
        }
    }

    /// Ends the open spans, since those that have been sent need their parents.
    fn abandon(&mut self, now: Timestamp, send: &mut impl FnMut(Span)) {
        for mut span in std::mem::take(&mut self.open_nodes).into_values().chain(self.open_workflow.take()) {
            span.finish(Phase::Error, "the workflow was deleted", None, now);
            send(span);
        }
    }
}
