//! Finds containers that outlast their node, for which exit handlers, locks and the workflow's end must wait.

use podreeve_model::status::{Nodes, StatedWait, Wait, node_name};

use crate::workflow::interface::world::World;

/// The wait to show, if a finished node within the one named `outer` has a container that may still run.
pub fn wait_for_containers(world: &World, nodes: &Nodes, outer: &str) -> Option<StatedWait> {
    let alive = world.attempts.iter().filter(|(_, observation)| observation.alive);
    let mut pods = alive.filter_map(|(attempt, _)| nodes.get(&attempt.node));
    let pod = pods.find(|node| node.phase.is_finished() && node_name::is_within(&node.name, outer))?;
    Some(Wait::Containers { step: pod.display_name.clone() }.into())
}
