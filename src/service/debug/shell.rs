//! Chooses the pod and the container in which a debugging shell opens.

use podreeve_engine::diagnosis::outline::Outline;
use podreeve_engine::pod::{self, Pod};
use podreeve_model::status::{Node, Phase, Workflow, short_name};

use super::DebugError;
use super::steps::{name_list, unfinished_attempts};
use crate::service::Cluster;

pub struct ShellTarget<'w> {
    pub node: &'w Node,
    pub pod: Pod,
    pub container: String,
}

/// The one attempt of `step` that is held or, if none is, the one that runs. With no `container`, the
/// shell opens in the step's own.
pub async fn shell_target<'w>(
    cluster: &Cluster,
    workflow: &'w Workflow,
    step: &str,
    container: Option<&str>,
) -> Result<ShellTarget<'w>, DebugError> {
    let (held, mut running): (Vec<_>, Vec<_>) =
        unfinished_attempts(workflow, step).partition(|node| node.held_at().is_some());
    running.retain(|node| node.phase == Phase::Running);
    let node = match (&held[..], &running[..]) {
        ([node], _) | ([], [node]) => *node,
        ([], []) => return Err(DebugError::NothingToEnter),
        ([], several) | (several, _) => return Err(DebugError::SeveralSteps(name_list(several))),
    };

    let pods = cluster.pods(workflow).await?;
    let pod = Outline::new(workflow, &pods).pod(node).cloned();
    let pod = pod.ok_or_else(|| DebugError::PodGone(short_name(node)))?;

    let default = pod.metadata.annotations.get(pod::DEFAULT_CONTAINER).map_or(pod::MAIN, String::as_str);
    let container = container.unwrap_or(default).to_owned();
    // The executor starts the shell, so only a container that runs under it can be entered.
    let with_executor = pod.attempt_info().unwrap_or_default().roles;
    if !with_executor.contains_key(&container) {
        let choices = with_executor.into_keys().collect::<Vec<_>>().join(", ");
        return Err(DebugError::NoSuchContainer { container, choices });
    }
    Ok(ShellTarget { node, pod, container })
}
