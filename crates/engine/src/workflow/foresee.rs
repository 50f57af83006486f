//! Finds the attempts that come next, by a pass over a copy of the workflow in which every pod succeeds.
//!
//! So whatever the engine knows of order, conditions, hooks and names is known here too. A wrong guess costs a
//! pod that is never started.

use std::collections::BTreeMap;

use podreeve_model::status::{NodeType, Phase, Wait, Workflow};

use super::budget::Budget;
use super::pass::{Cache, Pass};
use super::{Attempt, World, warm_pods};

/// How many attempts beyond the wanted number are looked at, since some cannot have a warm pod.
const SPARE: usize = 16;

/// How many pods may be made ahead, and the attempts that come next, the soonest first.
pub fn foresee(workflow: &Workflow, world: &World) -> (usize, Vec<Attempt>) {
    let count = room(workflow);
    if count == 0 || workflow.status.phase != Some(Phase::Running) || workflow.state.aborted.is_some() {
        return (0, Vec::new());
    }
    // A daemon goes on serving. No other pod must seem to outlast its node.
    let is_up = |node: &str| workflow.status.nodes.get(node).is_some_and(|node| node.daemoned);
    let daemons = world.attempts.iter().filter(|(attempt, _)| is_up(&attempt.node));
    let daemons: BTreeMap<_, _> = daemons.map(|(attempt, seen)| (attempt.clone(), seen.clone())).collect();
    let (mut copy, world, budget) =
        (workflow.clone(), World { attempts: &daemons, ..*world }, Budget::default());
    (count, Pass::new(&mut copy, &world, &budget, Cache::default(), &|| false).foresee(count + SPARE))
}

/// Warm pods hold no slot, but count against `parallelism` when they are made.
fn room(workflow: &Workflow) -> usize {
    let wanted = warm_pods(workflow);
    let unfinished = || workflow.status.nodes.values().filter(|node| !node.phase.is_finished());
    let is_held = |wait: &Wait| matches!(wait, Wait::WorkflowSlot { .. } | Wait::TemplateSlot { .. });
    if wanted == 0 || unfinished().any(|node| node.wait.as_ref().is_some_and(is_held)) {
        return 0;
    }
    let own = workflow.spec.as_ref().ok().and_then(|spec| spec.parallelism);
    let limit = own.or(workflow.running_spec().and_then(|spec| spec.parallelism));
    let limit = limit.and_then(|limit| usize::try_from(limit).ok()).filter(|limit| *limit > 0);
    let running = unfinished().filter(|node| node.kind == NodeType::Pod && !node.daemoned).count();
    limit.map_or(wanted, |limit| wanted.min(limit.saturating_sub(running)))
}
