//! What a task's dependants need to know of it, and what each word of a `depends` reads from that.

use std::cell::OnceCell;

use podreeve_model::status::{Node, NodeId, NodeType, Phase, StatedWait};
use podreeve_template::TaskResult;

/// As in Argo, each node that comes last in a task gets an edge to each task that depends on it. Where that
/// makes more than this many edges, to more than this many tasks, the task's own node gets the edges.
const MAX_EDGES: usize = 10_000;
const FEW_DEPENDANTS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskState {
    /// Set once the task and its hooks have ended or are up, so that its dependants may be decided.
    pub settled: Option<SettledTask>,
    /// The task's own failure or, if it did not run, that of a task before it.
    pub failure: Option<Phase>,
    /// A daemon at or before the task is being replaced.
    pub daemon_down: Option<StatedWait>,
}

#[derive(Clone, Debug)]
pub struct SettledTask {
    pub id: NodeId,
    pub phase: Phase,
    daemoned: bool,
    is_task_group: bool,
    // These two cost as much as a loop is wide, so they are worked out once for all dependants.
    item_results: OnceCell<ItemResults>,
    parents: OnceCell<Vec<NodeId>>,
}

#[derive(Clone, Copy, Debug)]
struct ItemResults {
    any_succeeded: bool,
    all_failed: bool,
}

impl PartialEq for SettledTask {
    fn eq(&self, other: &Self) -> bool {
        (&self.id, self.phase, self.daemoned) == (&other.id, other.phase, other.daemoned)
    }
}

impl SettledTask {
    pub fn of(node: &Node) -> Self {
        Self {
            id: node.id.clone(),
            phase: node.phase,
            daemoned: node.daemoned,
            is_task_group: node.kind == NodeType::TaskGroup,
            item_results: OnceCell::new(),
            parents: OnceCell::new(),
        }
    }

    /// Whether the task has `result`. `item_phases` gives the phases of the items in a TaskGroup node.
    pub fn has(&self, result: TaskResult, item_phases: impl Fn(&str) -> Vec<Phase>) -> bool {
        let items = || {
            self.item_results.get_or_init(|| {
                let phases = item_phases(&self.id);
                ItemResults {
                    any_succeeded: phases.contains(&Phase::Succeeded),
                    all_failed: phases.iter().all(|phase| *phase == Phase::Failed),
                }
            })
        };
        match result {
            TaskResult::Succeeded => self.phase == Phase::Succeeded,
            TaskResult::Failed => self.phase == Phase::Failed,
            TaskResult::Errored => self.phase == Phase::Error,
            TaskResult::Skipped => self.phase == Phase::Skipped,
            TaskResult::Omitted => self.phase == Phase::Omitted,
            TaskResult::Daemoned => self.daemoned,
            TaskResult::AnySucceeded => self.is_task_group && items().any_succeeded,
            TaskResult::AllFailed => self.is_task_group && items().all_failed,
        }
    }

    /// The nodes that get the task's dependants as children. `outbound` gives the nodes that come last in a node.
    pub fn parents(&self, dependants: usize, outbound: impl Fn(&str) -> Vec<NodeId>) -> &[NodeId] {
        self.parents.get_or_init(|| {
            let last = outbound(&self.id);
            let too_many =
                last.len() > 1 && dependants > FEW_DEPENDANTS && last.len() * dependants > MAX_EDGES;
            if too_many { vec![self.id.clone()] } else { last }
        })
    }
}
