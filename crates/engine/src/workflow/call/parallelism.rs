//! Decides whether `parallelism` or `failFast` keeps a call from starting.

use podreeve_model::manifest::WorkflowSpec;
use podreeve_model::status::{Outcome, Wait};

use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::Frame;

/// The limit that a new node in `frame` would exceed, if there is one.
pub fn wait_for_slot(nodes: &NodeStore, spec: &WorkflowSpec, frame: Option<&Frame>) -> Option<Wait> {
    let reached = |limit: Option<i64>, count: usize| limit.filter(|limit| (1..=count as i64).contains(limit));
    if let Some(frame) = frame
        && let Some(limit) = reached(frame.template.parallelism, nodes.counts().scope(frame.id).active)
    {
        return Some(Wait::TemplateSlot { limit });
    }
    // A client may edit the object's own limit while the workflow runs.
    let own = nodes.workflow.spec.as_ref().ok().and_then(|spec| spec.parallelism);
    reached(own.or(spec.parallelism), nodes.counts().pods).map(|limit| Wait::WorkflowSlot { limit })
}

/// The outcome of the steps that have not started, if `failFast` drops them.
pub fn fail_fast(nodes: &NodeStore, frame: &Frame) -> Option<Outcome> {
    let applies = frame.template.fail_fast == Some(true) && nodes.counts().scope(frame.id).failed;
    applies.then(|| Outcome::failed("template has failed or errored children and failFast enabled"))
}
