//! Prunes a finished workflow for a retry: removes the nodes that must run again, and reopens their holders.

use std::collections::BTreeSet;

use super::names::mentions_address;
use super::{Node, NodeId, NodeTree, NodeType, Phase, Workflow};

type Ids<'w> = BTreeSet<&'w str>;

pub struct Pruning {
    removed: BTreeSet<NodeId>,
    reopened: BTreeSet<NodeId>,
}

impl Pruning {
    /// Works out which nodes to remove and to reopen, so that the nodes in `again` run anew and `holders`
    /// continue.
    pub fn plan<'w>(workflow: &'w Workflow, again: Vec<&'w Node>, holders: Vec<&'w Node>) -> Self {
        let tree = workflow.tree();
        let all = || workflow.status.nodes.values();
        let mut again: Vec<_> = again.into_iter().map(|node| whole_step(tree, node)).collect();
        let mut reopened: Ids = holders.iter().map(|node| node.id.as_str()).collect();
        reopened.extend(again.iter().flat_map(|node| holders_of(tree, node)));

        // The steps that run again need their daemons, which will have new addresses. A template that was
        // given an old one keeps its inputs, so it must start over.
        let daemons = all().filter(|node| reopened.contains(&*node.boundary) && is_daemon(workflow, node));
        let daemons: Vec<_> = daemons.collect();
        let addresses: Vec<_> =
            daemons.iter().map(|daemon| &*daemon.pod_ip).filter(|ip| !ip.is_empty()).collect();
        again.extend(all().filter(|node| reopened.contains(&*node.id) && is_given_any(node, &addresses)));
        reopened.extend(daemons.iter().flat_map(|daemon| holders_of(tree, daemon)));
        again.extend(daemons);

        // A hook depends on how its node ends, so a reopened node's hooks run again. The workflow's own hooks
        // always do.
        let is_open = |anchor: &Node| reopened.contains(&*anchor.id) || anchor.name == workflow.name();
        again.extend(all().filter(|node| is_hook(node) && tree.holders(node).next().is_none_or(is_open)));

        let again: Ids = again.iter().map(|node| node.id.as_str()).collect();
        let removed = all().filter(|node| tree.ancestors(node).any(|it| again.contains(&*it.id)));
        Self {
            removed: removed.map(|node| node.id.clone()).collect(),
            reopened: reopened.into_iter().map(Into::into).collect(),
        }
    }

    /// Returns the ids of the nodes that it has removed.
    pub fn apply(self, workflow: &mut Workflow) -> BTreeSet<NodeId> {
        let Self { removed, reopened } = self;
        let nodes = &mut workflow.status.nodes;
        let mut orphans: BTreeSet<_> =
            removed.iter().filter_map(|id| nodes.remove(id)).flat_map(|node| node.children).collect();
        for node in nodes.values_mut() {
            node.children.retain(|child| !removed.contains(child));
            node.outbound_nodes.retain(|last| !removed.contains(last));
            node.children.iter().for_each(|child| _ = orphans.remove(child));
            if reopened.contains(&node.id) {
                (node.phase, node.finished_at) = (Phase::Running, None);
                node.set_wait(None);
            }
        }
        // Clients draw only what an edge leads to.
        for orphan in orphans {
            let boundary = nodes.get(&orphan).map(|node| node.boundary.clone()).unwrap_or_default();
            nodes.entry(boundary).and_modify(|boundary| boundary.children.push(orphan));
        }
        removed
    }
}

/// A container cannot run without its pod, and a pod that runs again gets all its attempts anew.
fn whole_step<'w>(tree: NodeTree<'w>, node: &'w Node) -> &'w Node {
    let is_part = |node: &Node| node.kind == NodeType::Container || node.node_flag.retried;
    tree.ancestors(node).find(|node| !is_part(node)).unwrap_or(node)
}

/// The nodes that cannot end before this one has. The node that a hook belongs to is not one, since it ends
/// first.
fn holders_of<'w>(tree: NodeTree<'w>, node: &'w Node) -> impl Iterator<Item = &'w str> {
    let pairs = tree.ancestors(node).zip(tree.holders(node));
    pairs.filter(|(inner, outer)| !is_hook(inner) && outer.holds_others()).map(|(_, outer)| outer.id.as_str())
}

fn is_hook(node: &Node) -> bool {
    node.node_flag.hooked && !node.node_flag.retried
}

/// A daemon that was stopped before it was up has no address, so its template is checked too.
fn is_daemon(workflow: &Workflow, node: &Node) -> bool {
    !node.pod_ip.is_empty() || workflow.template_of(node).is_some_and(|it| it.daemon == Some(true))
}

fn is_given_any(node: &Node, texts: &[&str]) -> bool {
    let inputs = node.inputs.iter().flat_map(|inputs| &inputs.parameters);
    inputs
        .filter_map(|input| input.value.as_deref())
        .any(|value| texts.iter().any(|it| mentions_address(value, it)))
}
