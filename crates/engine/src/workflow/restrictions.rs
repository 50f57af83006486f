//! The ConfigMap's `workflowRestrictions`: a workflow runs a template, and may say little of its own.

use podreeve_model::config::TemplateReferencing;
use podreeve_model::manifest::{
    WorkflowSpec, {self},
};
use serde_json::{Value, json};

use super::library::TemplateOwner;
use super::{Pass, WaitOrError};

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

impl Pass<'_> {
    /// Refuses a workflow that is about to start, if it sets what it may not.
    pub(super) fn check_restrictions(&mut self) -> Result<(), WaitOrError> {
        let mode = self.world.config.workflow_restrictions.template_referencing;
        if mode == TemplateReferencing::Unrestricted {
            return Ok(());
        }
        let own = self.workflow.spec.clone().map_err(WaitOrError::Fault)?;
        // Whoever creates a workflow can give it a status, but not a state annotation, which must have its UID.
        if self.workflow.state.epoch == 0 && self.workflow.state.claims.is_empty() {
            let status = &mut self.workflow.status;
            (status.stored_workflow_template_spec, status.artifact_repository_ref) = (None, None);
            status.stored_templates.clear();
            self.spec = own.clone();
        }
        let refusal =
            |what| WaitOrError::Fault(format!("the controller's templateReferencing is {mode:?}, so {what}"));
        if own.workflow_template_ref.is_none() {
            return Err(refusal("a workflow must use workflowTemplateRef".into()));
        }
        let fields = json!(own);
        let mut forbidden = others(&fields, &ALLOWED, "spec");
        forbidden.extend(others(&fields["artifactGC"], &ALLOWED_IN_ARTIFACT_GC, "spec.artifactGC"));
        match forbidden.is_empty() {
            true => Ok(()),
            false => Err(refusal(format!("only the template may set {}", forbidden.join(", ")))),
        }
    }

    /// Under `Secure`, fails if the spec that runs is no longer what its template and the defaults give.
    pub(super) fn check_unchanged(&mut self) -> Result<(), WaitOrError> {
        let config = self.world.config;
        let own = self.workflow.spec.clone().unwrap_or_default();
        let (TemplateReferencing::Secure, Some(reference)) =
            (config.workflow_restrictions.template_referencing, &own.workflow_template_ref)
        else {
            return Ok(());
        };
        let origin = TemplateOwner::named(&reference.name, reference.cluster_scope);
        let defaults = config.workflow_defaults.as_ref().map(|defaults| &defaults.spec);
        let joined =
            self.fetch(&origin)?.and_then(|base| manifest::join_specs(&own, Some(&base), defaults).ok());
        match joined.is_some_and(|joined| fixed_part(joined) == fixed_part(WorkflowSpec::clone(&self.spec))) {
            true => Ok(()),
            false => Err(WaitOrError::Fault(format!(
                "the controller's templateReferencing is Secure, and {}, the workflow's spec or \
                 workflowDefaults has changed since the workflow started",
                origin.describe()
            ))),
        }
    }
}

fn others(fields: &Value, allowed: &[&str], within: &str) -> Vec<String> {
    let set = fields.as_object().into_iter().flat_map(|fields| fields.keys());
    set.filter(|field| !allowed.contains(&field.as_str())).map(|field| format!("{within}.{field}")).collect()
}

/// Without what clients edit while it runs, and the arguments, which were given their values at its start.
fn fixed_part(spec: WorkflowSpec) -> WorkflowSpec {
    let (arguments, shutdown, suspend, active_deadline_seconds) = Default::default();
    WorkflowSpec { arguments, shutdown, suspend, active_deadline_seconds, ..spec }
}
