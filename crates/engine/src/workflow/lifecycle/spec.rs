//! Works out the spec that a workflow runs, and validates it.

use std::collections::HashMap;
use std::sync::Arc;

use podreeve_model::config::Config;
use podreeve_model::manifest::{self, WorkflowSpec};

use super::{metadata, parameters};
use crate::workflow::error::{WaitOrError, check_problems};
use crate::workflow::interface::requests::ObjectRequests;
use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::{Library, TemplateOwner, references};
use crate::workflow::variables::parameters::tagged_value;

/// Joins the spec with its WorkflowTemplate and the defaults, and stores whatever could change during the run.
pub fn resolve(
    nodes: &mut NodeStore,
    library: &mut Library,
    requests: &mut ObjectRequests,
    config: &Config,
) -> Result<(), WaitOrError> {
    let (status, state) = (&nodes.workflow.status, &nodes.workflow.state);
    let retried = state.epoch > 0 && !status.nodes.is_empty();
    if !state.lock_requests.is_empty() {
        return Ok(());
    }
    if retried || status.stored_workflow_template_spec.is_some() {
        return if state.epoch > 0 { refresh_parameters(nodes, library, requests, config) } else { Ok(()) };
    }
    let (_, problems) = manifest::decode_spec(nodes.workflow.written_spec());
    check_problems(&problems)?;
    let own = nodes.workflow.spec.clone().map_err(WaitOrError::Error)?;

    let missing = || {
        let owner = template_of(&own).unwrap_or(TemplateOwner::Workflow);
        WaitOrError::Error(format!("{} not found", owner.describe()))
    };
    library.spec = Arc::new(join(&own, requests, config)?.ok_or_else(missing)?);
    parameters::resolve(nodes, library, requests)?;
    let spec = library.spec.clone();
    let referenced = references::follow(&spec, requests)?;
    check_problems(&manifest::validate_submitted(&spec, &referenced.objects))?;
    metadata::apply(&own, nodes, library, config)?;

    referenced.store(&mut nodes.workflow.status);
    if spec.suspend == Some(true) && own.suspend.is_none() {
        nodes.workflow.edit_spec("suspend", true.into()); // where `argo resume` will clear it
    }
    nodes.workflow.status.stored_workflow_template_spec = Some(spec).filter(|spec| *spec != own);
    Ok(())
}

/// The workflow's own spec over its WorkflowTemplate and the defaults. `None` if that template does not exist.
fn join(
    own: &WorkflowSpec,
    requests: &mut ObjectRequests,
    config: &Config,
) -> Result<Option<WorkflowSpec>, WaitOrError> {
    let mut base = None;
    if let Some(owner) = template_of(own) {
        let Some(found) = references::fetch(&owner, requests)? else { return Ok(None) };
        base = Some(found);
    }
    let defaults = config.workflow_defaults.as_ref().map(|defaults| &defaults.spec);
    manifest::join_specs(own, base.as_ref(), defaults).map(Some).map_err(WaitOrError::Error)
}

fn template_of(own: &WorkflowSpec) -> Option<TemplateOwner> {
    let reference = own.workflow_template_ref.as_ref()?;
    Some(TemplateOwner::named(&reference.name, reference.cluster_scope))
}

/// Brings the stored spec's parameters up to date with a retry that has changed those of the workflow's own spec.
fn refresh_parameters(
    nodes: &mut NodeStore,
    library: &mut Library,
    requests: &mut ObjectRequests,
    config: &Config,
) -> Result<(), WaitOrError> {
    let own = nodes.workflow.spec.clone().map_err(WaitOrError::Error)?;
    let mut spec = WorkflowSpec::clone(&library.spec);
    let stored = &mut spec.arguments.parameters;
    // `argo retry -p` overwrites the stored list with the workflow's own, which lacks the inherited parameters.
    if *stored == own.arguments.parameters && !stored.is_empty() {
        match join(&own, requests, config) {
            Ok(Some(joined)) => *stored = joined.arguments.parameters,
            Err(wait @ WaitOrError::Wait(_)) => return Err(wait),
            // The stored spec lets a retry go on after its template has been deleted or spoilt.
            Ok(None) | Err(WaitOrError::Error(_)) => {}
        }
    }
    // A value with tags is left alone, since the stored one has what they gave in the first run.
    let given = own.arguments.parameters.iter().filter(|it| it.value.is_some() && tagged_value(it).is_none());
    let given: HashMap<_, _> = given.map(|parameter| (&parameter.name, parameter)).collect();
    for parameter in stored {
        if let Some(&given) = given.get(&parameter.name) {
            parameter.clone_from(given);
        }
    }
    library.spec = Arc::new(spec);
    parameters::resolve(nodes, library, requests)?;
    let spec = Some(library.spec.clone());
    nodes.workflow.status.stored_workflow_template_spec = spec.filter(|spec| *spec != own);
    Ok(())
}
