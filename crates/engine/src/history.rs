//! Sums up each step over several runs of a template: how often it fails and why, how long it takes, and what it uses.

use std::collections::{BTreeMap, HashMap};

use podreeve_model::status::{Cause, Node, NodeId, Phase, RunningOrder, Workflow, has_pod};
use serde::{Deserialize, Serialize};

use crate::timeline::{AttemptRecord, Span, Stage};

/// The most causes that are given for one step.
const MAX_CAUSES: usize = 3;

/// Scripts rely on these fields, so they may only be added to.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepHistory {
    pub name: String,
    /// A loop's items and a step's retries each count. Those that the workflow cut short do not.
    pub attempts: usize,
    pub success_rate: f64,
    /// The commonest first.
    pub causes: Vec<CauseCount>,
    /// Of the attempts that succeeded.
    pub median_seconds: Option<f64>,
    pub p95_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    /// That of the latest run.
    pub memory_request_bytes: Option<u64>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct CauseCount {
    pub cause: String,
    pub count: usize,
}

#[derive(Default)]
pub struct History {
    /// In the order in which they were first seen.
    steps: Vec<Attempts>,
    indexes: HashMap<String, usize>,
}

#[derive(Default)]
struct Attempts {
    name: String,
    /// How long each success took.
    seconds: Vec<f64>,
    failures: BTreeMap<String, usize>,
    peak_memory_bytes: Option<u64>,
    memory_request_bytes: Option<u64>,
}

impl History {
    /// Takes the runs one at a time, the latest first.
    pub fn add(&mut self, workflow: &Workflow, records: &HashMap<NodeId, AttemptRecord>) {
        let order = RunningOrder::of(&workflow.status.nodes);
        let has_ended = |node: &&Node| has_pod(node) && node.phase.is_finished() && !node.was_stopped();
        let mut nodes: Vec<_> = workflow.status.nodes.values().filter(has_ended).collect();
        nodes.sort_by_key(|node| (node.started_at, order.rank(node)));
        for node in nodes {
            let name = step_path(workflow, node);
            let index = *self.indexes.entry(name.clone()).or_insert_with(|| {
                self.steps.push(Attempts { name, ..Attempts::default() });
                self.steps.len() - 1
            });
            self.steps[index].add(node, records.get(&node.id).filter(|record| record.is_of(node)));
        }
    }

    pub fn steps(self) -> Vec<StepHistory> {
        self.steps.into_iter().map(Attempts::summary).collect()
    }
}

/// The names of the steps that lead to a node, without items and attempts. The entrypoint has its template's.
fn step_path(workflow: &Workflow, node: &Node) -> String {
    let tree = workflow.tree();
    let steps = std::iter::once(node).chain(tree.boundaries(&node.boundary));
    let mut names: Vec<_> = steps.filter_map(|node| tree.step_name(node)).collect();
    // A template that calls itself is one step, however deep it went.
    names.dedup();
    names.reverse();
    // A hook has the name of the step that it belongs to.
    if names.is_empty() || node.node_flag.hooked {
        names.push(node.template());
    }
    names.join("/")
}

impl Attempts {
    fn add(&mut self, node: &Node, record: Option<&AttemptRecord>) {
        self.peak_memory_bytes =
            self.peak_memory_bytes.max(record.and_then(|it| Some(it.usage?.peak_memory_bytes)));
        self.memory_request_bytes =
            self.memory_request_bytes.or(record.and_then(|it| it.memory_request_bytes));
        if node.phase == Phase::Succeeded {
            // The command's own time if that is known, and else the node's, which includes its pod's start.
            let running = record.and_then(|it| it.stages.iter().find(|span| span.stage == Stage::Running));
            let whole = node.finished_at.zip(node.started_at).map(|(end, start)| end.duration_since(start));
            self.seconds.push(running.map(Span::duration).or(whole).unwrap_or_default().as_secs_f64());
            return;
        }
        let cause = match node.cause.clone().unwrap_or_default() {
            Cause::Exited { code, .. } => format!("exited {code}"),
            cause => cause.label().into(),
        };
        *self.failures.entry(cause).or_default() += 1;
    }

    fn summary(mut self) -> StepHistory {
        self.seconds.sort_by(f64::total_cmp);
        let percentile = |rank: usize| {
            self.seconds.get((self.seconds.len() * rank).div_ceil(100).checked_sub(1)?).copied()
        };
        let attempts = self.seconds.len() + self.failures.values().sum::<usize>();
        let mut causes: Vec<_> =
            self.failures.into_iter().map(|(cause, count)| CauseCount { cause, count }).collect();
        causes.sort_by_key(|it| std::cmp::Reverse(it.count));
        causes.truncate(MAX_CAUSES);
        StepHistory {
            name: self.name,
            attempts,
            success_rate: self.seconds.len() as f64 / attempts as f64,
            causes,
            median_seconds: percentile(50),
            p95_seconds: percentile(95),
            peak_memory_bytes: self.peak_memory_bytes,
            memory_request_bytes: self.memory_request_bytes,
        }
    }
}
