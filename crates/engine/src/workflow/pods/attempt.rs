//! Renders what a driver needs to start a Pod node's attempt.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podreeve_model::config::Config;
use podreeve_model::manifest::{
    Arguments, Artifact, CHECKPOINT, Object, StepAnnotations, Template, WorkflowSpec,
};
use podreeve_model::status::names;
use serde_json::Value;

use super::deadlines::active_deadline;
use super::warm::WarmOptions;
use crate::workflow::artifacts::{ArtifactRepository, pod_artifacts};
use crate::workflow::call::{BoundCall, Call};
use crate::workflow::daemon::addresses_in;
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::plan::Attempt;
use crate::workflow::variables::{Env, Renderer, Resolver};

/// About what an attempt takes with an empty template and spec. Taking it from the types would let a new field push a
/// workflow that used to fit past the limit.
const FIXED_SIZE: usize = 3_900;

pub fn wants_result(call: Call, template: &Template) -> bool {
    let read = call.caller.is_some_and(|(frame, step)| !call.flag.hooked && frame.reads_result(step));
    // A later run may find it in the cache, and want the result.
    (read || template.memoize.is_some()) && template.daemon != Some(true)
}

/// The part of a template that is rendered for its pod. The inputs are values already, the Retry node reads
/// the strategy, and metrics are rendered after the pod has ended.
pub fn body(template: &Template) -> Template {
    let mut body =
        Template { inputs: Arguments::default(), retry_strategy: None, metrics: None, ..template.clone() };
    if let Some(from) = body.resource.as_mut().and_then(|resource| resource.manifest_from.as_mut()) {
        let name = from.artifact.get("name").and_then(Value::as_str);
        let input = template.inputs.artifacts.iter().find(|input| Some(&*input.name) == name);
        from.artifact.insert("path".into(), input.map(|input| input.path.clone()).into());
    }
    body
}

/// `deadline` is the earliest of the node's deadlines that apply while its command runs.
pub fn render(
    id: &str,
    call: Call,
    bound: &BoundCall,
    deadline: Option<Timestamp>,
    resolver: Resolver,
    config: &Config,
) -> Result<Attempt, WaitOrError> {
    let (nodes, spec, workflow) = (resolver.nodes, &resolver.library.spec, &*resolver.nodes.workflow);
    let (env, rendered) = (call.body_env(bound), nodes.budget.rendered());
    let renderer = Renderer::new(resolver, Some(&env), call.name);
    let mut template = renderer.render_all(&body(&bound.template))?;
    let repository = ArtifactRepository::new(&workflow.status, spec, config);
    let mut artifacts =
        pod_artifacts(repository, &workflow.metadata.uid, nodes.get(id), &template, &renderer)?;
    let annotations = StepAnnotations::of(&template).map_err(WaitOrError::Error)?;
    if let Some(path) = annotations.checkpoint.clone() {
        let location = repository.location().map_err(|error| error.within(CHECKPOINT))?;
        let checkpoint = Artifact { path, ..workflow.checkpoint(call.step_id(id), location) };
        artifacts.inputs.push(checkpoint.clone());
        artifacts.checkpoint = Some(Box::new(checkpoint));
    }

    // The workflow's settings can read this template's inputs, and the steps before it.
    let outer = Env::values(&bound.locals, call.env);
    let with_callers = outer.with_callers();
    let [outer, for_volumes] =
        [&outer, &with_callers].map(|env| Renderer::new(resolver, Some(env), call.name));
    if let Some(frame) = call.frame() {
        inherit_scheduling(&mut template, frame.template, &outer)?;
    }
    // Of two volumes with one name, the later counts.
    let mut volumes = BTreeMap::new();
    for volume in workflow.status.persistent_volume_claims.iter().chain(&spec.volumes) {
        let rendered = for_volumes.render_all(volume).map_err(WaitOrError::into_message);
        volumes.insert(volume_name(volume, &for_volumes), rendered);
    }
    for volume in &template.volumes {
        let name = volume.get("name").and_then(Value::as_str).unwrap_or_default();
        volumes.insert(name.to_owned(), Ok(volume.clone()));
    }

    let left = [deadline, call.control.deadline].into_iter().flatten().map(|at| at.duration_since(nodes.now));
    let WarmOptions { reuse, fallback, tagged_variables } =
        WarmOptions::of(call, &bound.template, &template, nodes)?;
    Ok(Attempt {
        id: workflow.state.attempt(id),
        node_name: call.name.to_owned(),
        pod_name: names::pod_name(workflow.name(), nodes.get(id)),
        workflow: outer.render_all(&pod_settings(spec))?.into(),
        volumes,
        artifacts,
        annotations,
        out_of_memory: call.retry.map(|retry| retry.out_of_memory.clone()).unwrap_or_default(),
        capture_result: wants_result(call, &template),
        exit_handler: call.control.exit_handler,
        avoid_hosts: call.retry.map(|retry| retry.avoid_hosts.clone()).unwrap_or_default(),
        reachable: addresses_in(&workflow.state.addresses, &(&template, &nodes.get(id).inputs))?,
        time_limit: left.chain(active_deadline(&bound.template, &renderer)?).min(),
        template: template.into(),
        reuse,
        fallback,
        tagged_variables,
        size: FIXED_SIZE + call.name.len() + nodes.budget.rendered() - rendered,
    })
}

/// As in Argo, only these three fields are inherited, and only from the nearest steps or DAG template.
fn inherit_scheduling(own: &mut Template, caller: &Template, renderer: &Renderer) -> Result<(), WaitOrError> {
    if own.node_selector.is_empty() && !caller.node_selector.is_empty() {
        own.node_selector = renderer.render_all(&caller.node_selector)?;
    }
    if own.affinity.is_none() && caller.affinity.is_some() {
        own.affinity = renderer.render_all(&caller.affinity)?;
    }
    if own.tolerations.is_empty() && !caller.tolerations.is_empty() {
        own.tolerations = renderer.render_all(&caller.tolerations)?;
    }
    Ok(())
}

fn volume_name(volume: &Object, renderer: &Renderer) -> String {
    let name = volume.get("name").and_then(Value::as_str).unwrap_or_default();
    renderer.render(name).unwrap_or_else(|_| name.to_owned())
}

/// The fields of a spec that shape its pods.
fn pod_settings(spec: &WorkflowSpec) -> WorkflowSpec {
    WorkflowSpec {
        pod_metadata: spec.pod_metadata.clone(),
        pod_spec_patch: spec.pod_spec_patch.clone(),
        pod_resources: spec.pod_resources.clone(),
        resource_claims: spec.resource_claims.clone(),
        pod_priority_class_name: spec.pod_priority_class_name.clone(),
        service_account_name: spec.service_account_name.clone(),
        automount_service_account_token: spec.automount_service_account_token,
        node_selector: spec.node_selector.clone(),
        affinity: spec.affinity.clone(),
        tolerations: spec.tolerations.clone(),
        scheduler_name: spec.scheduler_name.clone(),
        security_context: spec.security_context.clone(),
        image_pull_secrets: spec.image_pull_secrets.clone(),
        host_aliases: spec.host_aliases.clone(),
        host_network: spec.host_network,
        dns_policy: spec.dns_policy.clone(),
        dns_config: spec.dns_config.clone(),
        ..WorkflowSpec::default()
    }
}
