//! Sets, lists and releases the holds that keep a step's container alive for debugging.
//!
//! Throughout, `step` is a step's or a template's name, and an empty one means every step.

mod shell;
mod steps;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{
    HOLDS, HoldRule, HoldWhen, Holds, HoldsError, Node, Workflow, short_name, whole_seconds,
};
use serde_json::json;

pub use self::shell::{ShellTarget, shell_target};
pub(super) use self::steps::{check_step, name_list, unfinished_attempts};
use super::{Cluster, Error};

/// The controller writes a busy workflow several times a second, and any of those writes can beat ours.
const MAX_TRIES: usize = 20;
/// Every hold needs an expiry, even in a local run where the user is at the terminal.
const LOCAL_HOLD_DURATION: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Debug, thiserror::Error)]
pub enum DebugError {
    #[error("{workflow} has no step or template {step:?}; the nearest are {nearest}")]
    NoSuchStep { workflow: String, step: String, nearest: String },
    #[error("{0}; correct it or remove it first")]
    UnreadableHolds(HoldsError),
    #[error("{0} changed {MAX_TRIES} times while its holds were being written; try again")]
    Contended(String),
    #[error(transparent)]
    Duration(#[from] jiff::Error),
    #[error("no such step is held or running; --on-failure keeps a step from ending when it fails")]
    NothingToEnter,
    #[error("name one step of these: {0}")]
    SeveralSteps(String),
    #[error("the pod of {0} has gone")]
    PodGone(String),
    #[error("container {container:?} is not one that Podreeve runs in this step; those are {choices}")]
    NoSuchContainer { container: String, choices: String },
    #[error(transparent)]
    Request(#[from] Error),
}

/// Why a hold that has been stored may do nothing.
#[derive(Debug, thiserror::Error)]
pub enum HoldWarning {
    #[error("{0} has ended, so this has an effect only if it is retried")]
    WorkflowFinished(String),
    #[error("--before comes too late for a step that has its pod: {0}")]
    AlreadyStarted(String),
}

pub struct HoldList<'w> {
    /// Every rule of the workflow that has not expired.
    pub rules: Vec<HoldRule>,
    /// The attempts of the step that are held now.
    pub held: Vec<&'w Node>,
}

pub struct HoldsAdded {
    pub rules: Vec<HoldRule>,
    pub warning: Option<HoldWarning>,
}

pub struct Released {
    /// The names of the steps that were held, and now go on.
    pub steps: Vec<String>,
    /// The rules that were removed.
    pub rules: Vec<HoldRule>,
}

/// Reads the workflow, and refuses a step that it does not have: a typo would otherwise hold nothing, silently.
pub async fn workflow_with_step(cluster: &Cluster, name: &str, step: &str) -> Result<Workflow, DebugError> {
    let workflow = cluster.workflow(name).await?;
    check_step(&workflow, step)?;
    Ok(workflow)
}

pub fn list<'w>(workflow: &'w Workflow, step: &str) -> Result<HoldList<'w>, HoldsError> {
    let mut holds = Holds::of(workflow)?;
    holds.remove_expired(workflow, Timestamp::now());
    let held = unfinished_attempts(workflow, step).filter(|node| node.held_at().is_some()).collect();
    Ok(HoldList { rules: holds.holds, held })
}

/// Holds the step in each of `cases`, until `duration` from now.
pub async fn hold(
    cluster: &Cluster,
    workflow: Workflow,
    step: &str,
    cases: &[HoldWhen],
    duration: SignedDuration,
) -> Result<HoldsAdded, DebugError> {
    let until = whole_seconds(Timestamp::now()).checked_add(duration)?;
    let rules = || cases.iter().map(|when| HoldRule { step: step.into(), when: *when, until });
    let add = |holds: &mut Holds, workflow: &Workflow| rules().for_each(|rule| holds.add(workflow, rule));
    let (workflow, ()) = edit_holds(cluster, workflow, add).await?;

    let is_late =
        |node: &&Node| cases.contains(&HoldWhen::Before) && node.held_at().is_none() && node.has_had_pod();
    let late: Vec<_> = unfinished_attempts(&workflow, step).filter(is_late).collect();
    let warning = match workflow.status.is_finished() {
        true => Some(HoldWarning::WorkflowFinished(workflow.name().into())),
        false => (!late.is_empty()).then(|| HoldWarning::AlreadyStarted(name_list(&late))),
    };
    Ok(HoldsAdded { rules: rules().collect(), warning })
}

/// Lets the step go on, and removes its rules for `cases`, or for every case if none is given.
pub async fn release(
    cluster: &Cluster,
    workflow: Workflow,
    step: &str,
    cases: &[HoldWhen],
) -> Result<Released, DebugError> {
    let cases = if cases.is_empty() { &HoldWhen::ALL } else { cases };
    let release = |holds: &mut Holds, workflow: &Workflow| {
        let mut rules = holds.holds.clone();
        let steps = holds.release(workflow, step, cases).into_iter().map(short_name).collect();
        rules.retain(|rule| !holds.holds.contains(rule));
        Released { steps, rules }
    };
    Ok(edit_holds(cluster, workflow, release).await?.1)
}

/// Holds every step that fails, in a workflow that is about to run on this machine.
pub fn hold_failures(workflow: &mut Workflow) -> Result<(), HoldsError> {
    let mut holds = Holds::of(workflow)?;
    let until = whole_seconds(Timestamp::now()) + LOCAL_HOLD_DURATION;
    holds.add(workflow, HoldRule { step: String::new(), when: HoldWhen::OnFailure, until });
    workflow.metadata.annotations.extend(holds.to_annotation().map(|text| (HOLDS.into(), text)));
    Ok(())
}

/// Stores a change of the holds annotation. After a conflict, it makes the change again on the newer workflow.
async fn edit_holds<T>(
    cluster: &Cluster,
    mut workflow: Workflow,
    change: impl Fn(&mut Holds, &Workflow) -> T,
) -> Result<(Workflow, T), DebugError> {
    let cluster = cluster.within(&workflow.metadata.namespace);
    for _ in 0..MAX_TRIES {
        let mut holds = Holds::of(&workflow).map_err(DebugError::UnreadableHolds)?;
        holds.remove_expired(&workflow, Timestamp::now());
        holds.uid.clone_from(&workflow.metadata.uid);
        let result = change(&mut holds, &workflow);
        let (version, annotation) = (&workflow.metadata.resource_version, holds.to_annotation());
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": {HOLDS: annotation}}});
        match cluster.patch_workflow(&workflow, &patch).await {
            Err(Error::Conflict(_)) => workflow = cluster.workflow(workflow.name()).await?,
            stored => return Ok((stored?, result)),
        }
    }
    Err(DebugError::Contended(workflow.name().into()))
}
