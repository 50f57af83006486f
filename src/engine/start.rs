//! Before the first step: settling the spec that runs, validating it, and creating what all steps share.

use std::sync::Arc;

use serde_json::{Value, json};

use super::library::Origin;
use super::{ObjectKind, Pass, Snag, Verb};
use crate::manifest::{self, Object, Problem, WorkflowSpec};
use crate::status::names;
use crate::template;

/// More would make a message that nobody reads; `podreeve lint` shows them all.
const PROBLEMS_SHOWN: usize = 5;

impl Pass<'_> {
    /// Joins the spec with its template and the defaults, and stores whatever could change under it.
    pub(super) fn settle_spec(&mut self) -> Result<(), Snag> {
        let (status, ledger) = (&self.workflow.status, &self.workflow.ledger);
        let retried = ledger.epoch > 0 && !status.nodes.is_empty();
        if retried || status.stored_workflow_template_spec.is_some() || !ledger.claims.is_empty() {
            return Ok(());
        }
        let (_, problems) = manifest::decode_spec(self.workflow.written_spec());
        refuse(&problems)?;
        let own = self.workflow.spec.clone().map_err(Snag::Fault)?;
        if !problems.is_empty() {
            self.workflow.status.set_condition("SpecWarning", true, list(&problems));
        }

        let mut base = None;
        if let Some(reference) = &own.workflow_template_ref {
            let origin = Origin::named(&reference.name, reference.cluster_scope);
            base = Some(
                self.fetch(&origin)?
                    .ok_or_else(|| Snag::Fault(format!("{} not found", origin.describe())))?,
            );
        }
        let defaults = self.world.config.workflow_defaults.as_ref();
        let spec = match (&base, defaults) {
            (None, None) => WorkflowSpec::clone(&own),
            _ => manifest::join_specs(&own, base.as_ref(), defaults.map(|defaults| &defaults.spec))
                .map_err(Snag::Fault)?,
        };
        self.spec = Arc::new(spec);
        self.settle_parameters()?;
        let spec = self.spec.clone();
        let reached = self.reach(&spec)?;
        refuse(&manifest::validate_submitted(&spec, &reached.objects))?;
        self.settle_metadata(&own)?;

        self.store(reached);
        if spec.suspend == Some(true) && own.suspend.is_none() {
            self.workflow.edit_spec("suspend", true.into()); // where `argo resume` will clear it
        }
        self.workflow.status.stored_workflow_template_spec = Some(spec).filter(|spec| *spec != own);
        Ok(())
    }

    /// Gives each of the workflow's parameters the value that it keeps for the whole run.
    fn settle_parameters(&mut self) -> Result<(), Snag> {
        for index in 0..self.spec.arguments.parameters.len() {
            let parameter = self.spec.arguments.parameters[index].clone();
            let scope = self.variables(None, &parameter.name);
            let source = parameter.value_from.as_deref().filter(|source| source.config_map_key_ref.is_some());
            let value = match (&parameter.value, source, &parameter.default) {
                (Some(text), ..) | (None, None, Some(text)) => {
                    // A tag that has no value yet is taken as text: the parameter may be a template for something else.
                    let mut value = String::new();
                    let mut copied = 0;
                    for tag in template::tags(text) {
                        if let Ok(rendered) = scope.render(&text[tag.range.clone()]) {
                            value.extend([&text[copied..tag.range.start], &rendered]);
                            copied = tag.range.end;
                        }
                    }
                    value + &text[copied..]
                }
                (None, Some(source), _) => {
                    let source = scope.render_all(source)?;
                    self.config_map_value(&source)
                        .map_err(|snag| snag.within(&format!("parameter {}", parameter.name)))?
                }
                (None, None, None) => continue,
            };
            if parameter.value.as_deref() != Some(&value) {
                Arc::make_mut(&mut self.spec).arguments.parameters[index].value = Some(value.into());
            }
        }
        Ok(())
    }

    fn settle_metadata(&mut self, own: &WorkflowSpec) -> Result<(), Snag> {
        let metadata = &mut self.workflow.metadata;
        if let Some(defaults) = &self.world.config.workflow_defaults {
            let (labels, annotations) =
                (defaults.metadata.labels.clone(), defaults.metadata.annotations.clone());
            metadata.labels = labels.into_iter().chain(std::mem::take(&mut metadata.labels)).collect();
            metadata.annotations =
                annotations.into_iter().chain(std::mem::take(&mut metadata.annotations)).collect();
        }
        if let Some(reference) = &own.workflow_template_ref {
            let label = if reference.cluster_scope {
                names::CLUSTER_WORKFLOW_TEMPLATE
            } else {
                names::WORKFLOW_TEMPLATE
            };
            // A name can be longer than a label may.
            if is_label_value(&reference.name) {
                metadata.labels.insert(label.into(), reference.name.clone());
            }
        }
        let Some(extra) = self.spec.workflow_metadata.clone() else { return Ok(()) };
        let scope = self.variables(None, "workflowMetadata");
        let within = |snag: Snag| snag.within("workflowMetadata");
        let mut labels = scope.render_all(&extra.labels).map_err(within)?;
        let annotations = scope.render_all(&extra.annotations).map_err(within)?;
        for (key, from) in extra.labels_from {
            let value = scope.evaluate(&from.expression).map_err(|error| within(error.into()))?;
            labels.insert(key, value.as_str().map_or_else(|| template::go_json(&value), str::to_owned));
        }
        if let Some((key, value)) = labels.iter().find(|(_, value)| !is_label_value(value)) {
            return Err(within(Snag::Fault(format!("label {key} cannot have the value {value:?}"))));
        }
        self.workflow.metadata.labels.extend(labels);
        self.workflow.metadata.annotations.extend(annotations);
        Ok(())
    }

    /// Creates the workflow's claims and its disruption budget.
    pub(super) fn create_shared_objects(&mut self) -> Result<(), Snag> {
        let workflow = self.workflow.name().to_owned();
        let scope = self.variables(None, &workflow);
        let claims = scope
            .render_all(&self.spec.volume_claim_templates)
            .map_err(|snag| snag.within("volumeClaimTemplates"))?;
        let budget = scope
            .render_all(&self.spec.pod_disruption_budget)
            .map_err(|snag| snag.within("podDisruptionBudget"))?;
        let (mut objects, mut volumes) = (Vec::new(), Vec::new());
        for claim in claims {
            let mut claim = Value::Object(claim);
            let volume = claim["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            let name = format!("{workflow}-{volume}");
            let own = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": self.owned_metadata(&name)});
            manifest::strategic_merge(&mut claim, &own);
            let claimed = [
                ("name".into(), volume.into()),
                ("persistentVolumeClaim".into(), json!({"claimName": name})),
            ];
            volumes.push(Object::from_iter(claimed));
            objects.push((ObjectKind::PersistentVolumeClaim, name, claim));
        }
        if let Some(mut spec) = budget {
            spec.entry("selector").or_insert_with(|| json!({"matchLabels": {names::WORKFLOW: workflow}}));
            let metadata = self.owned_metadata(&workflow);
            let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec});
            objects.push((ObjectKind::PodDisruptionBudget, workflow, budget));
        }
        self.all_errands(objects.into_iter().map(|(kind, name, body)| (Verb::Create, kind, name, body)))?;
        self.workflow.status.persistent_volume_claims = volumes;
        Ok(())
    }

    /// Asks for several errands side by side.
    pub(super) fn all_errands(
        &mut self,
        errands: impl Iterator<Item = (Verb, ObjectKind, String, Value)>,
    ) -> Result<(), Snag> {
        let snags: Vec<_> = errands
            .filter_map(|(verb, kind, name, body)| self.errand(verb, kind, &name, body).err())
            .collect();
        snags.into_iter().min_by_key(|snag| matches!(snag, Snag::Wait(_))).map_or(Ok(()), Err)
    }

    /// The metadata of an object that goes when the workflow does.
    pub(super) fn owned_metadata(&self, name: &str) -> Value {
        let owner = self.workflow.owner_reference();
        json!({"name": name, "labels": {names::WORKFLOW: self.workflow.name()}, "ownerReferences": [owner]})
    }

    /// A workflow's name becomes the value of its pods' label.
    pub(super) fn check_name(&self) -> Result<(), Snag> {
        match is_label_value(self.workflow.name()) {
            true => Ok(()),
            false => Err(Snag::Fault(format!(
                "metadata.name: {:?} is not a workflow's name, which has at most 63 of a-z, 0-9, - and ., and a letter or a digit at each end",
                self.workflow.name()
            ))),
        }
    }
}

fn is_label_value(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let inside = text.chars().all(|c| alphanumeric(c) || "-_.".contains(c));
    text.is_empty()
        || (text.len() <= 63 && inside && text.starts_with(alphanumeric) && text.ends_with(alphanumeric))
}

fn refuse(problems: &[Problem]) -> Result<(), Snag> {
    let fatal: Vec<_> = problems.iter().filter(|problem| problem.kind.refuses_run()).cloned().collect();
    if fatal.is_empty() { Ok(()) } else { Err(Snag::Fault(list(&fatal))) }
}

fn list(problems: &[Problem]) -> String {
    let mut lines: Vec<_> = problems.iter().take(PROBLEMS_SHOWN).map(ToString::to_string).collect();
    if problems.len() > PROBLEMS_SHOWN {
        lines.push(format!("and {} more, which `podreeve lint` shows", problems.len() - PROBLEMS_SHOWN));
    }
    lines.join("; ")
}
