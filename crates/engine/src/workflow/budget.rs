//! Counts what one pass costs, and names the limit that a workflow has gone past.

use std::cell::Cell;
use std::io;

use podreeve_model::status::NODES_SIZE_LIMIT;
use serde::Serialize;
use serde_json::Value;

const MIB: usize = 1 << 20;

/// How deep templates may nest, as in Argo.
pub const MAX_DEPTH: usize = 100;
/// More than a status of 1 MiB can hold.
const MAX_NODES: usize = 50_000;
/// In the unit of expressions, of which a core does some tens of millions a second.
const MAX_PASS_STEPS: usize = 100_000_000;
/// Passes repeat, so a loop that starts one costly item in each would never meet the limit on one.
const MAX_RUN_STEPS: usize = 200_000_000;
/// Expressions that take fewer steps cost less than the pod that they are for.
pub const COSTLY_STEPS: usize = 100_000;
const MAX_RENDERED: usize = 32 * MIB;
/// Room for as many plain attempts as a status has room for.
const MAX_PREPARED: usize = 128 * MIB;
/// Copying or reading this much text counts as one step.
const BYTES_PER_STEP: usize = 16;

/// A bound that a workflow went past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("the workflow has grown past the limit of {MAX_NODES} nodes; split it, or end its recursion")]
    Nodes,
    #[error(
        "the workflow's nodes have grown past the limit of {} MiB before compression; pass large values as artifacts",
        NODES_SIZE_LIMIT / MIB
    )]
    NodesSize,
    #[error(
        "the loop items and pods that are to start together have grown past the limit of {} MiB; \
         set `parallelism`, or pass large values as artifacts",
        MAX_PREPARED / MIB
    )]
    Prepared,
    #[error(
        "the fields of one step have grown past the limit of {} MiB with their tags replaced; pass large values as artifacts",
        MAX_RENDERED / MIB
    )]
    Rendered,
    #[error(
        "one pass over the workflow has gone past the limit of {MAX_PASS_STEPS} evaluation steps; \
         compute large values once, or in a container"
    )]
    PassSteps,
    #[error(
        "the workflow's costly expressions have gone past the limit of {MAX_RUN_STEPS} evaluation steps in one run; \
         compute large values once, or in a container"
    )]
    RunSteps,
}

/// Counting a cost never fails. The budget remembers the first limit that was exceeded, and each loop of the
/// walk checks for that.
#[derive(Debug, Default)]
pub struct Budget {
    steps: Cell<usize>,
    /// The bytes, outside the nodes, that last until the pass ends: items, attempts, object requests and samples.
    prepared: Cell<usize>,
    /// The bytes rendered for the current workflow step.
    rendered: Cell<usize>,
    /// The evaluation steps of that workflow step's expressions.
    evaluated: Cell<usize>,
    exceeded: Cell<Option<Limit>>,
    /// The steps that were counted before [`Self::reset`].
    earlier_steps: Cell<usize>,
}

fn add(count: &Cell<usize>, amount: usize) -> usize {
    count.set(count.get().saturating_add(amount));
    count.get()
}

impl Budget {
    pub fn exceeded(&self) -> Option<Limit> {
        self.exceeded.get()
    }

    pub fn steps(&self) -> usize {
        self.steps.get()
    }

    /// What the whole pass has cost, also before a reset.
    pub fn total_steps(&self) -> usize {
        self.earlier_steps.get() + self.steps()
    }

    /// Starts again from zero, so that a workflow which has exceeded a limit can still be ended.
    pub fn reset(&self) {
        add(&self.earlier_steps, self.steps.take());
        self.prepared.set(0);
        self.exceeded.set(None);
        self.next_step();
    }

    pub fn rendered(&self) -> usize {
        self.rendered.get()
    }

    fn require(&self, limit: Limit, within: bool) {
        if !within && self.exceeded().is_none() {
            self.exceeded.set(Some(limit));
        }
    }

    pub fn step(&self, steps: usize) {
        self.require(Limit::PassSteps, add(&self.steps, steps) <= MAX_PASS_STEPS);
    }

    pub fn scan(&self, bytes: usize) {
        self.step(1 + bytes / BYTES_PER_STEP);
    }

    pub fn evaluate(&self, steps: usize) {
        add(&self.evaluated, steps);
        self.step(steps);
    }

    pub fn render(&self, bytes: usize) {
        self.require(Limit::Rendered, add(&self.rendered, bytes) <= MAX_RENDERED);
        self.scan(bytes);
    }

    pub fn prepare(&self, bytes: usize) {
        self.require(Limit::Prepared, add(&self.prepared, bytes) <= MAX_PREPARED);
    }

    pub fn check_nodes(&self, count: usize, bytes: usize) {
        self.require(Limit::Nodes, count <= MAX_NODES);
        self.require(Limit::NodesSize, bytes <= NODES_SIZE_LIMIT);
    }

    /// Adds the current workflow step's expressions to the run's `total`, if they were costly.
    pub fn add_to_run(&self, total: &mut usize) {
        let steps = self.evaluated.take();
        if steps >= COSTLY_STEPS {
            *total = total.saturating_add(steps);
            self.require(Limit::RunSteps, *total <= MAX_RUN_STEPS);
        }
    }

    /// Moves on to another workflow step. What was rendered for the last one has been dropped by now, or
    /// is counted where it is kept.
    pub fn next_step(&self) {
        self.rendered.set(0);
        self.evaluated.set(0);
    }
}

/// A driver keeps each attempt until its pod is created, so those of many passes can add up. Given their
/// sizes, this says why the workflow must be [aborted](super::abort), if it must.
pub fn check_waiting(sizes: impl Iterator<Item = usize>) -> Result<(), String> {
    if sizes.sum::<usize>() <= MAX_PREPARED { Ok(()) } else { Err(Limit::Prepared.to_string()) }
}

/// Roughly the bytes that `value` takes in memory.
pub fn size_in_memory(value: &Value) -> usize {
    /// The first node of a `BTreeMap`.
    const MAP: usize = 640;
    let field = |(key, value): (&String, &Value)| size_of::<String>() + key.len() + size_in_memory(value);
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(size_in_memory).sum(),
            Value::Object(fields) if !fields.is_empty() => MAP + fields.iter().map(field).sum::<usize>(),
            Value::Object(_) | Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        }
}

/// The length of `value` as JSON, which is not built.
pub fn size_as_json(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    _ = serde_json::to_writer(&mut counter, value);
    counter.0
}
