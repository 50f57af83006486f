//! Starts a workflow: the checks and preparations before its first step, in their order.

use podreeve_model::manifest::Shutdown;
use podreeve_model::status::{Outcome, Phase, StatedWait, whole_seconds};

use super::control::{shutdown, stopped};
use super::{metadata, restrictions, shared_objects, spec};
use crate::workflow::artifacts::choose_repository;
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::requests::ObjectRequests;
use crate::workflow::interface::world::World;
use crate::workflow::locks::Locks;
use crate::workflow::nodes::NodeStore;
use crate::workflow::reopen::reopen;
use crate::workflow::templates::Library;

/// Why a workflow has not started.
pub enum StartBlocker {
    Wait(StatedWait),
    Refusal(Outcome),
}

impl StartBlocker {
    fn new(error: WaitOrError, outcome: fn(String) -> Outcome) -> Self {
        match error {
            WaitOrError::Wait(reason) => Self::Wait(reason),
            WaitOrError::Error(message) => Self::Refusal(outcome(message)),
        }
    }
}

/// Makes the workflow Running. That may reopen or remove nodes, so the caller must reindex afterwards.
pub fn start<'a>(
    nodes: &mut NodeStore<'a>,
    library: &mut Library<'a>,
    requests: &mut ObjectRequests,
    world: &'a World<'a>,
) -> Result<(), StartBlocker> {
    let (is_stopped, stopped) = (shutdown(nodes.workflow) != Shutdown::None, stopped(nodes.workflow));
    if let Some(reason) = world.queued {
        // A queued workflow may run nothing, so a stop ends it without its exit handler.
        return Err(if is_stopped {
            StartBlocker::Refusal(stopped)
        } else {
            StartBlocker::Wait(reason.clone())
        });
    }

    // A stopped workflow waits for a routine read, but not for access that may never come.
    let blocker = |error, outcome: fn(String) -> Outcome| match error {
        WaitOrError::Wait(stated) if is_stopped && !stated.wait.is_routine() => {
            StartBlocker::Refusal(stopped.clone())
        }
        error => StartBlocker::new(error, outcome),
    };
    restrictions::check(nodes.workflow, library, world.config)
        .map_err(|error| blocker(error, Outcome::error))?;
    metadata::check_name(nodes.workflow.name())
        .and_then(|()| spec::resolve(nodes, library, requests, world.config))
        .map_err(|error| blocker(error, |message| Outcome::failed(format!("invalid spec: {message}"))))?;

    let prepared = choose_repository(nodes, library, requests, world.config)
        .and_then(|()| Locks { nodes, library, world }.acquire_for_workflow())
        .and_then(|()| shared_objects::create(nodes, library, requests));
    match prepared {
        Err(WaitOrError::Wait(_)) if is_stopped => return Err(StartBlocker::Refusal(stopped)),
        prepared => prepared.map_err(|error| StartBlocker::new(error, Outcome::error))?,
    }

    let now = whole_seconds(world.now);
    reopen(nodes.workflow, now);
    let reopened = nodes.workflow.status.nodes.values().filter(|node| !node.phase.is_finished());
    nodes.reopened = reopened.map(|node| node.name.clone()).collect();
    let status = &mut nodes.workflow.status;
    (status.phase, status.finished_at) = (Some(Phase::Running), None);
    status.started_at.get_or_insert(now);
    nodes.mark_changed();
    Ok(())
}
