//! What one pass leaves for the next, so that a pass costs only as much as is under way.

use std::collections::HashMap;

use podreeve_model::manifest::{Step, Template};
use podreeve_model::status::NodeId;

use crate::workflow::budget::Budget;
use crate::workflow::dag::Schedule;
use crate::workflow::nodes::Index;
use crate::workflow::steps::{GroupCursor, Members};
use crate::workflow::templates::{StepIndex, TemplateCache};

/// Roughly the bytes that a [`ScopeCache`] holds for each step.
const STEP_BYTES: usize = 400;

/// What earlier passes have worked out from a workflow. A driver may drop it at any time.
#[derive(Debug, Default)]
pub struct Cache {
    pub(super) index: Option<Index>,
    pub(super) templates: TemplateCache,
    pub(super) groups: HashMap<NodeId, Members>,
    pub(super) scopes: HashMap<NodeId, ScopeCache>,
}

/// What earlier walks have worked out about one running steps or DAG node.
#[derive(Debug)]
pub(super) struct ScopeCache {
    pub step_index: StepIndex,
    pub cursor: GroupCursor,
    pub schedule: Option<Schedule>,
}

impl ScopeCache {
    pub fn new(template: &Template, budget: &Budget) -> Self {
        let size = |step: &Step| STEP_BYTES + 8 * step.depends.len() + 16 * step.dependencies.len();
        let bytes = template.calls().map(size).sum();
        budget.prepare(bytes);
        budget.scan(bytes);
        Self { step_index: StepIndex::new(template), cursor: GroupCursor::default(), schedule: None }
    }
}
