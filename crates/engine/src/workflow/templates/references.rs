//! Reads the WorkflowTemplates that a spec refers to, and stores their templates in the status so that a run
//! never sees them change.

use std::collections::BTreeSet;
use std::sync::Arc;

use podreeve_model::manifest::{self, Step, Template, TemplateRef, Templates, WorkflowSpec};
use podreeve_model::status::Status;

use super::callee::{Callee, TemplateOwner};
use crate::workflow::error::{WaitOrError, check_problems};
use crate::workflow::interface::requests::ObjectRequests;

/// The objects and the templates that a spec refers to, directly or through others.
#[derive(Default)]
pub struct Referenced {
    pub objects: Templates,
    templates: Vec<(String, Arc<Template>)>,
}

impl Referenced {
    pub fn store(self, status: &mut Status) {
        for (key, template) in self.templates {
            status.stored_templates.entry(key).or_insert(template);
        }
    }
}

/// The spec of a WorkflowTemplate or a ClusterWorkflowTemplate, if it exists.
pub fn fetch(
    owner: &TemplateOwner,
    requests: &mut ObjectRequests,
) -> Result<Option<WorkflowSpec>, WaitOrError> {
    let Some((_, kind, name)) = owner.object() else { return Ok(None) };
    let Some(object) = requests.read(kind, name)? else { return Ok(None) };
    let unreadable = |error| WaitOrError::Error(format!("{} cannot be read: {error}", owner.describe()));
    check_problems(&manifest::unknown_fields::<WorkflowSpec>(&object["spec"], "spec"))
        .map_err(|error| error.within(&owner.describe()))?;
    manifest::read_spec(&object["spec"]).map(Some).map_err(unreadable)
}

/// Follows every reference in `spec` whose object is named outright. What is missing is left
/// for validation to report.
pub fn follow(spec: &WorkflowSpec, requests: &mut ObjectRequests) -> Result<Referenced, WaitOrError> {
    let mut pending = Vec::new();
    spec.templates
        .iter()
        .for_each(|template| Callee::Inline(template).collect_names(&TemplateOwner::Workflow, &mut pending));
    spec.hooks
        .values()
        .for_each(|hook| Callee::of_hook(hook).collect_names(&TemplateOwner::Workflow, &mut pending));
    let (mut referenced, mut seen, mut wait) = (Referenced::default(), BTreeSet::new(), None);
    while let Some((owner, name)) = pending.pop() {
        let Some((kind, _, object)) = owner.object() else { continue };
        let object = (kind, object.to_owned());
        if object.1.contains("{{") || !seen.insert((owner.clone(), name.clone())) {
            continue;
        }
        if !referenced.objects.contains_key(&object) {
            match fetch(&owner, requests) {
                Ok(spec) => referenced.objects.extend(spec.map(|spec| (object.clone(), Arc::new(spec)))),
                // Continue, so that the other objects are read side by side.
                Err(error @ WaitOrError::Wait(_)) => wait = Some(error),
                Err(error) => return Err(error),
            }
        }
        // A name that is worked out later can be any of the object's templates.
        let Some(library) = referenced.objects.get(&object) else { continue };
        for template in library.templates.iter().filter(|it| it.name == name || name.contains("{{")) {
            referenced
                .templates
                .push((owner.key(&template.name), with_pod_metadata(template, library).into()));
            Callee::Inline(template).collect_names(&owner, &mut pending);
        }
    }
    wait.map_or(Ok(referenced), Err)
}

/// Only templates are stored, so each takes along its object's `podMetadata`, below its own `metadata`.
fn with_pod_metadata(template: &Template, library: &WorkflowSpec) -> Template {
    let mut metadata = library.pod_metadata.clone();
    metadata.labels.extend(template.metadata.labels.clone());
    metadata.annotations.extend(template.metadata.annotations.clone());
    Template { metadata, ..template.clone() }
}

/// Stores the templates behind a reference whose object was not known when the workflow started.
pub fn store_late(
    reference: &TemplateRef,
    status: &mut Status,
    requests: &mut ObjectRequests,
) -> Result<(), WaitOrError> {
    let key = TemplateOwner::named(&reference.name, reference.cluster_scope).key(&reference.template);
    if status.stored_templates.contains_key(&key) {
        return Ok(());
    }
    let step = Step { name: "call".into(), template_ref: Some(reference.clone()), ..Step::default() };
    let caller = Template { name: "caller".into(), steps: Some(vec![vec![step]]), ..Template::default() };
    let spec =
        WorkflowSpec { entrypoint: caller.name.clone(), templates: vec![caller], ..WorkflowSpec::default() };
    follow(&spec, requests)?.store(status);
    Ok(())
}
