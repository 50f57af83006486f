//! Gives a Pod node a new attempt in place of one that was disrupted before it ran, or that a user has restarted.

use podreeve_model::manifest::Template;
use podreeve_model::status::{AttemptId, NodeProgress, Phase, Restart, Wait, whole_seconds};

use super::container_set;
use crate::workflow::daemon::set_ip;
use crate::workflow::nodes::NodeStore;

pub fn replace(nodes: &mut NodeStore, attempt: &AttemptId, message: String) {
    let id = &attempt.node;
    nodes.workflow.state.replaced.insert(id.clone(), attempt.replacement + 1);
    nodes.workflow.state.restarting.remove(id);
    let node = nodes.get_mut(id);
    (node.phase, node.host_node_name) = (Phase::Pending, String::new());
    nodes.set_wait(id, Some(Wait::Replacing.with_message(message)));
    nodes.mark_changed();
}

/// The new attempt keeps nothing of the old one's, and its time limits count from now.
pub fn restart(nodes: &mut NodeStore, attempt: &AttemptId, template: &Template) {
    let (id, now) = (&attempt.node, whole_seconds(nodes.now));
    let node = nodes.get_mut(id);
    let started_at = node.started_at.replace(now).unwrap_or(now);
    node.outputs = None;
    nodes
        .workflow
        .state
        .restarts
        .entry(id.clone())
        .or_default()
        .push(Restart { started_at, finished_at: now });
    nodes.set_progress(id, NodeProgress { done: 0, total: 1 });
    set_ip(nodes, id, None);
    if let Some(set) = &template.container_set {
        container_set::reopen(nodes, id, set);
    }
    replace(nodes, attempt, "restarted: waiting for its new pod".into());
}
