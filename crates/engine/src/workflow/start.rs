//! Before the first step: settling the spec that runs, and validating it.

use std::sync::Arc;

use podreeve_model::manifest::{
    Problem, WorkflowSpec, {self},
};
use podreeve_model::status::names;
use podreeve_template;

use super::library::TemplateOwner;
use super::{Pass, WaitOrError};

/// More would make a message that nobody reads; `podreeve lint` shows them all.
const PROBLEMS_SHOWN: usize = 5;

impl Pass<'_> {
    /// Joins the spec with its template and the defaults, and stores whatever could change under it.
    pub(super) fn settle_spec(&mut self) -> Result<(), WaitOrError> {
        let (status, state) = (&self.workflow.status, &self.workflow.state);
        let retried = state.epoch > 0 && !status.nodes.is_empty();
        if retried || status.stored_workflow_template_spec.is_some() || !state.claims.is_empty() {
            return Ok(());
        }
        let (_, problems) = manifest::decode_spec(self.workflow.written_spec());
        refuse(&problems)?;
        let own = self.workflow.spec.clone().map_err(WaitOrError::Fault)?;

        let mut base = None;
        if let Some(reference) = &own.workflow_template_ref {
            let origin = TemplateOwner::named(&reference.name, reference.cluster_scope);
            base = Some(
                self.fetch(&origin)?
                    .ok_or_else(|| WaitOrError::Fault(format!("{} not found", origin.describe())))?,
            );
        }
        let defaults = self.world.config.workflow_defaults.as_ref();
        let spec = match (&base, defaults) {
            (None, None) => WorkflowSpec::clone(&own),
            _ => manifest::join_specs(&own, base.as_ref(), defaults.map(|defaults| &defaults.spec))
                .map_err(WaitOrError::Fault)?,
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
    fn settle_parameters(&mut self) -> Result<(), WaitOrError> {
        for index in 0..self.spec.arguments.parameters.len() {
            let parameter = self.spec.arguments.parameters[index].clone();
            let scope = self.variables(None, &parameter.name);
            let source = parameter.value_from.as_deref().filter(|source| source.config_map_key_ref.is_some());
            let value = match (&parameter.value, source, &parameter.default) {
                (Some(text), ..) | (None, None, Some(text)) => {
                    // A tag that has no value yet is taken as text: the parameter may be a template for something else.
                    let mut value = String::new();
                    let mut copied = 0;
                    for tag in podreeve_template::tags(text) {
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

    fn settle_metadata(&mut self, own: &WorkflowSpec) -> Result<(), WaitOrError> {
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
        let within = |snag: WaitOrError| snag.within("workflowMetadata");
        let mut labels = scope.render_all(&extra.labels).map_err(within)?;
        let annotations = scope.render_all(&extra.annotations).map_err(within)?;
        for (key, from) in extra.labels_from {
            let value = scope.evaluate(&from.expression).map_err(|error| within(error.into()))?;
            labels.insert(
                key,
                value.as_str().map_or_else(|| podreeve_template::go_json(&value), str::to_owned),
            );
        }
        if let Some((key, value)) = labels.iter().find(|(_, value)| !is_label_value(value)) {
            return Err(within(WaitOrError::Fault(format!("label {key} cannot have the value {value:?}"))));
        }
        if labels.get(names::INSTANCE_ID).is_some_and(|id| *id != self.world.config.instance_id) {
            let reason = format!("label {} would hand it to another controller", names::INSTANCE_ID);
            return Err(within(WaitOrError::Fault(reason)));
        }
        self.workflow.metadata.labels.extend(labels);
        self.workflow.metadata.annotations.extend(annotations);
        Ok(())
    }

    /// A workflow's name becomes the value of its pods' label.
    pub(super) fn check_name(&self) -> Result<(), WaitOrError> {
        match is_label_value(self.workflow.name()) {
            true => Ok(()),
            false => Err(WaitOrError::Fault(format!(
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

pub(super) fn refuse(problems: &[Problem]) -> Result<(), WaitOrError> {
    let fatal: Vec<_> = problems.iter().filter(|problem| problem.kind.refuses_run()).cloned().collect();
    if fatal.is_empty() { Ok(()) } else { Err(WaitOrError::Fault(list(&fatal))) }
}

fn list(problems: &[Problem]) -> String {
    let mut lines: Vec<_> = problems.iter().take(PROBLEMS_SHOWN).map(ToString::to_string).collect();
    if problems.len() > PROBLEMS_SHOWN {
        lines.push(format!("and {} more, which `podreeve lint` shows", problems.len() - PROBLEMS_SHOWN));
    }
    lines.join("; ")
}
