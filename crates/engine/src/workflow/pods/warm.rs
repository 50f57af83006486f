//! What a workflow and its templates ask for in the way of warm pods.

use std::collections::BTreeSet;

use podreeve_model::json::items;
use podreeve_model::manifest::{Fallback, REUSE_PODS, Template, WARM_PODS, pod_count};
use podreeve_model::status::Workflow;

use crate::pod::Reuse;
use crate::workflow::call::Call;
use crate::workflow::error::WaitOrError;
use crate::workflow::nodes::NodeStore;

/// How many pods the workflow wants made ahead.
pub fn warm_pods(workflow: &Workflow) -> usize {
    workflow.metadata.annotations.get(WARM_PODS).and_then(|text| pod_count(text).ok()).unwrap_or(0)
}

/// The warm parts of an [`Attempt`](crate::workflow::Attempt).
#[derive(Default)]
pub struct WarmOptions {
    pub reuse: Option<(Reuse, usize)>,
    pub fallback: Option<Fallback>,
    pub tagged_variables: BTreeSet<String>,
}

impl WarmOptions {
    pub fn of(
        call: Call,
        written: &Template,
        rendered: &Template,
        nodes: &NodeStore,
    ) -> Result<Self, WaitOrError> {
        let count = rendered.annotation(REUSE_PODS).map_or(Ok(0), pod_count);
        let count = count.map_err(|reason| WaitOrError::Error(format!("{REUSE_PODS}: {reason}")))?;
        let is_made_ahead = warm_pods(nodes.workflow) > 0;
        if count == 0 && !is_made_ahead {
            return Ok(Self::default());
        }
        let reuse = (count > 0).then(|| loop_of(call, nodes)).flatten().map(|reuse| (reuse, count));
        let no_loop = (reuse.is_none() && !is_made_ahead).then_some(Fallback::NoLoop);
        Ok(match no_loop.or_else(|| written.fallback()) {
            Some(fallback) => Self { fallback: Some(fallback), ..Self::default() },
            None => Self { reuse, fallback: None, tagged_variables: tagged_variables(written) },
        })
    }
}

fn loop_of(call: Call, nodes: &NodeStore) -> Option<Reuse> {
    let (frame, name) = call.caller.filter(|_| !call.flag.hooked)?;
    let (_, own_node) = frame.step(name).filter(|(step, _)| step.loops())?;
    Some(Reuse { group: nodes.find_id(&frame.group_name(name).unwrap_or(own_node))?, step: name.into() })
}

fn tagged_variables(template: &Template) -> BTreeSet<String> {
    let members = template.container_set.iter().flat_map(|set| &set.containers);
    let containers =
        template.container.iter().chain(&template.script).chain(members).chain(&template.sidecars);
    let variables = containers.filter_map(|container| container.get("env")).flat_map(items);
    let tagged =
        variables.filter(|variable| variable["value"].as_str().is_some_and(|value| value.contains("{{")));
    tagged.filter_map(|variable| Some(variable["name"].as_str()?.to_owned())).collect()
}
