//! The ConfigMap's `workflowRestrictions`: a workflow must run a WorkflowTemplate, and may set few fields it

use podreeve_model::config::{Config, TemplateReferencing};
use podreeve_model::manifest::{self, Template, WorkflowSpec};
use podreeve_model::status::Workflow;
use serde_json::{Value, json};

use crate::workflow::error::WaitOrError;
use crate::workflow::interface::requests::ObjectRequests;
use crate::workflow::templates::{Library, TemplateOwner, references};

/// The fields that Argo 4 lets such a workflow set.
const ALLOWED: [&str; 14] = [
    "activeDeadlineSeconds",
    "archiveLogs",
    "arguments",
    "artifactGC",
    "entrypoint",
    "metrics",
    "podGC",
    "priority",
    "shutdown",
    "suspend",
    "ttlStrategy",
    "volumeClaimGC",
    "workflowMetadata",
    "workflowTemplateRef",
];
/// The other fields of `artifactGC` shape a pod.
const ALLOWED_IN_ARTIFACT_GC: [&str; 2] = ["forceFinalizerRemoval", "strategy"];

/// Refuses a workflow that is about to start, if it sets what it may not.
pub fn check(workflow: &mut Workflow, library: &mut Library, config: &Config) -> Result<(), WaitOrError> {
    let mode = config.workflow_restrictions.template_referencing;
    if mode == TemplateReferencing::Unrestricted {
        return Ok(());
    }
    let own = workflow.spec.clone().map_err(WaitOrError::Error)?;
    // Whoever creates a workflow can give it a status, but not a state annotation, which must have its UID.
    // So a stored spec is trusted only if the state annotation shows that the controller has been here.
    if workflow.state.epoch == 0 && workflow.state.lock_requests.is_empty() {
        let status = &mut workflow.status;
        (status.stored_workflow_template_spec, status.artifact_repository_ref) = (None, None);
        status.stored_templates.clear();
        library.spec = own.clone();
    }
    let refusal =
        |what| WaitOrError::Error(format!("the controller's templateReferencing is {mode:?}, so {what}"));
    if own.workflow_template_ref.is_none() {
        return Err(refusal("a workflow must use workflowTemplateRef".into()));
    }
    let fields = json!(own);
    let mut forbidden = forbidden_fields(&fields, &ALLOWED, "spec");
    forbidden.extend(forbidden_fields(&fields["artifactGC"], &ALLOWED_IN_ARTIFACT_GC, "spec.artifactGC"));
    match forbidden.is_empty() {
        true => Ok(()),
        false => Err(refusal(format!("only the template may set {}", forbidden.join(", ")))),
    }
}

/// Under `Secure`, fails if the spec that runs is no longer what its template and the defaults give.
pub fn check_unchanged(
    workflow: &Workflow,
    running: &WorkflowSpec,
    requests: &mut ObjectRequests,
    config: &Config,
) -> Result<(), WaitOrError> {
    let own = workflow.spec.clone().unwrap_or_default();
    let (TemplateReferencing::Secure, Some(reference)) =
        (config.workflow_restrictions.template_referencing, &own.workflow_template_ref)
    else {
        return Ok(());
    };
    let owner = TemplateOwner::named(&reference.name, reference.cluster_scope);
    let defaults = config.workflow_defaults.as_ref().map(|defaults| &defaults.spec);
    let joined = references::fetch(&owner, requests)?
        .and_then(|base| manifest::join_specs(&own, Some(&base), defaults).ok());
    match joined.is_some_and(|joined| fixed_part(joined) == fixed_part(running.clone())) {
        true => Ok(()),
        false => Err(WaitOrError::Error(format!(
            "the controller's templateReferencing is Secure, and {}, the workflow's spec or \
                 workflowDefaults has changed since the workflow started",
            owner.describe()
        ))),
    }
}

fn forbidden_fields(fields: &Value, allowed: &[&str], within: &str) -> Vec<String> {
    let set = fields.as_object().into_iter().flat_map(|fields| fields.keys());
    set.filter(|field| !allowed.contains(&field.as_str())).map(|field| format!("{within}.{field}")).collect()
}

/// Without what clients edit while it runs, and the arguments, which were given their values at its start.
///
/// The order of a merged list is left out too, since it depends on the release that did the merge.
fn fixed_part(mut spec: WorkflowSpec) -> (Vec<Template>, Value) {
    let mut templates = std::mem::take(&mut spec.templates);
    templates.sort_by(|a, b| a.name.cmp(&b.name));
    let (arguments, shutdown, suspend, active_deadline_seconds) = Default::default();
    let mut rest = json!(WorkflowSpec { arguments, shutdown, suspend, active_deadline_seconds, ..spec });
    sort_lists_of_objects(&mut rest);
    (templates, rest)
}

fn sort_lists_of_objects(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(sort_lists_of_objects),
        Value::Array(items) if items.iter().all(Value::is_object) => {
            items.iter_mut().for_each(sort_lists_of_objects);
            items.sort_by_cached_key(Value::to_string);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_of_a_merged_list_is_no_change_and_the_order_of_steps_is_one() {
        let fixed = |volumes: [&str; 2], steps: [&str; 2]| {
            let template = json!({"name": "main", "steps": steps.map(|name| [json!({"name": name})])});
            let spec = json!({"volumes": volumes.map(|name| json!({"name": name})), "templates": [template]});
            fixed_part(manifest::read_spec(&spec).unwrap())
        };
        assert_eq!(fixed(["a", "b"], ["a", "b"]), fixed(["b", "a"], ["a", "b"]));
        assert_ne!(fixed(["a", "b"], ["a", "b"]), fixed(["a", "c"], ["a", "b"]));
        assert_ne!(fixed(["a", "b"], ["a", "b"]), fixed(["a", "b"], ["b", "a"]));
    }
}
