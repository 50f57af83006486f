//! Works out the spec that a workflow runs, and validates it.

use std::sync::Arc;

use podreeve_model::config::Config;
use podreeve_model::manifest::{self, WorkflowSpec};

use super::metadata;
use crate::workflow::binding::config_map_value;
use crate::workflow::error::{WaitOrError, check_problems};
use crate::workflow::interface::requests::ObjectRequests;
use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::{Library, TemplateOwner, references};
use crate::workflow::variables::{Renderer, Resolver};

/// Joins the spec with its WorkflowTemplate and the defaults, and stores whatever could change during the run.
pub fn resolve(
    nodes: &mut NodeStore,
    library: &mut Library,
    requests: &mut ObjectRequests,
    config: &Config,
) -> Result<(), WaitOrError> {
    let (status, state) = (&nodes.workflow.status, &nodes.workflow.state);
    let retried = state.epoch > 0 && !status.nodes.is_empty();
    if retried || status.stored_workflow_template_spec.is_some() || !state.lock_requests.is_empty() {
        return Ok(());
    }
    let (_, problems) = manifest::decode_spec(nodes.workflow.written_spec());
    check_problems(&problems)?;
    let own = nodes.workflow.spec.clone().map_err(WaitOrError::Error)?;

    let mut base = None;
    if let Some(reference) = &own.workflow_template_ref {
        let owner = TemplateOwner::named(&reference.name, reference.cluster_scope);
        base = Some(
            references::fetch(&owner, requests)?
                .ok_or_else(|| WaitOrError::Error(format!("{} not found", owner.describe())))?,
        );
    }
    let defaults = config.workflow_defaults.as_ref();
    let spec = match (&base, defaults) {
        (None, None) => WorkflowSpec::clone(&own),
        _ => manifest::join_specs(&own, base.as_ref(), defaults.map(|defaults| &defaults.spec))
            .map_err(WaitOrError::Error)?,
    };
    library.spec = Arc::new(spec);
    resolve_parameters(nodes, library, requests)?;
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

/// Gives each of the workflow's parameters the value that it keeps for the whole run.
fn resolve_parameters(
    nodes: &NodeStore,
    library: &mut Library,
    requests: &mut ObjectRequests,
) -> Result<(), WaitOrError> {
    for index in 0..library.spec.arguments.parameters.len() {
        let parameter = library.spec.arguments.parameters[index].clone();
        let renderer = Renderer::new(Resolver::new(nodes, library), None, &parameter.name);
        let source = parameter.value_from.as_deref().filter(|source| source.config_map_key_ref.is_some());
        let value = match (&parameter.value, source, &parameter.default) {
            (Some(text), ..) | (None, None, Some(text)) => render_known_tags(text, &renderer),
            (None, Some(source), _) => {
                let source = renderer.render_all(source)?;
                config_map_value(&source, requests)
                    .map_err(|error| error.within(&format!("parameter {}", parameter.name)))?
            }
            (None, None, None) => continue,
        };
        if parameter.value.as_deref() != Some(&value) {
            Arc::make_mut(&mut library.spec).arguments.parameters[index].value = Some(value.into());
        }
    }
    Ok(())
}

/// A tag that has no value yet stays as text, because the parameter may be a template for something else.
fn render_known_tags(text: &str, renderer: &Renderer) -> String {
    let mut value = String::new();
    let mut copied = 0;
    for tag in podreeve_template::tags(text) {
        if let Ok(rendered) = renderer.render(&text[tag.range.clone()]) {
            value.extend([&text[copied..tag.range.start], &rendered]);
            copied = tag.range.end;
        }
    }
    value + &text[copied..]
}
