//! The critical path: from the attempt that ended last, back through what each one waited for.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{Node, NodeTree, RunningOrder, Workflow};

use super::is_attempt;

/// An attempt that starts within this time of another's end is taken to have waited for it.
const MAX_GAP: SignedDuration = SignedDuration::from_secs(1);

struct WaitGraph<'a> {
    /// The nodes that have each as a child: those that hold it, and those that it comes after.
    parents: HashMap<&'a str, Vec<&'a Node>>,
    /// Each attempt's end, more exact than its node's.
    ends: HashMap<&'a str, Timestamp>,
    /// Without daemons, whose end nothing waits for.
    by_end: Vec<&'a Node>,
    tree: NodeTree<'a>,
}

/// The ids of the attempts on it.
pub(super) fn path<'a>(workflow: &'a Workflow, attempts: Vec<(&'a Node, Timestamp)>) -> HashSet<&'a str> {
    let mut parents: HashMap<_, Vec<_>> = HashMap::new();
    for node in workflow.status.nodes.values() {
        node.children.iter().for_each(|child| parents.entry(child.as_str()).or_default().push(node));
    }
    let ends = attempts.iter().map(|(node, end)| (node.id.as_str(), *end)).collect();
    let mut graph = WaitGraph { parents, ends, by_end: Vec::new(), tree: workflow.tree() };
    let mut by_end: Vec<_> = attempts.iter().map(|(node, _)| *node).filter(|node| !is_daemon(node)).collect();
    let running_order = RunningOrder::of(&workflow.status.nodes);
    by_end.sort_by_key(|node| (graph.end(node), node.started_at, running_order.rank(node)));
    graph.by_end = by_end;

    let (mut path, mut next) = (HashSet::new(), graph.by_end.last().copied());
    while let Some(node) = next.filter(|node| path.insert(node.id.as_str())) {
        next = graph.awaited_by(node, &path);
    }
    path
}

fn is_daemon(node: &Node) -> bool {
    !node.pod_ip.is_empty()
}

impl<'a> WaitGraph<'a> {
    /// A sort key for when an attempt ended. The stored time comes first, since the next step does not wait
    /// for a pod's last container.
    fn end(&self, node: &Node) -> (Timestamp, Option<Timestamp>) {
        let stored = node.finished_at.filter(|_| node.phase.is_finished());
        (stored.unwrap_or(Timestamp::MAX), self.ends.get(node.id.as_str()).copied())
    }

    fn awaited_by(&self, node: &'a Node, path: &HashSet<&str>) -> Option<&'a Node> {
        let start = node.started_at?;
        let (daemons, steps): (Vec<_>, Vec<_>) =
            self.attempts_before(node).into_iter().partition(|it| is_daemon(it));
        let last = steps.into_iter().max_by_key(|step| self.end(step));
        let follows = |since: Timestamp| start.duration_since(since) <= MAX_GAP;
        let ready_at =
            last.map_or_else(|| self.tree.holders(node).last()?.started_at, |last| Some(self.end(last).0));
        if last.is_some() && (ready_at.is_some_and(follows) || self.previous_attempt(node).is_some()) {
            return last;
        }
        if let Some(daemon) = daemons.into_iter().max_by_key(|daemon| daemon.started_at) {
            return Some(daemon);
        }
        // No edge shows a wait for a parallelism slot, or an exit handler's wait. Assume that it waited for
        // the attempt that ended just before it started.
        let is_late = node.is_in_exit_handler() || !ready_at.is_none_or(follows);
        let ended = &self.by_end[..self.by_end.partition_point(|other| self.end(other).0 <= start)];
        let freed = ended.iter().rfind(|other| !path.contains(other.id.as_str()));
        freed.copied().filter(|freed| is_late && (follows(self.end(freed).0) || last.is_none())).or(last)
    }

    /// The nearest attempts from which edges lead to `node`.
    fn attempts_before(&self, node: &'a Node) -> Vec<&'a Node> {
        let (mut found, mut seen, mut stack) = (Vec::new(), HashSet::new(), vec![node]);
        while let Some(next) = stack.pop() {
            let earlier = self.previous_attempt(next).map(|earlier| self.last_within(earlier));
            let parents = self.parents.get(next.id.as_str()).filter(|_| earlier.is_none());
            for parent in parents.into_iter().flatten().copied().chain(earlier.into_iter().flatten()) {
                if seen.insert(&parent.id) {
                    if is_attempt(parent) { &mut found } else { &mut stack }.push(parent);
                }
            }
        }
        found
    }

    /// The attempt before this one under the same Retry node. No edge joins the two.
    fn previous_attempt(&self, node: &'a Node) -> Option<&'a Node> {
        let retry = self.tree.retry_of(node)?;
        self.tree.attempts(retry).take_while(|attempt| attempt.id != node.id).last()
    }

    fn last_within(&self, node: &'a Node) -> Option<&'a Node> {
        if is_attempt(node) {
            Some(node)
        } else {
            self.by_end.iter().copied().rfind(|inner| node.contains(inner))
        }
    }
}
