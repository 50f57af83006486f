//! The rules for parameters: as arguments, as inputs and as outputs.

use super::names::NameKind;
use super::scope::VisibleNames;
use super::{SubmitState, Validator, has_tag};
use crate::manifest::problem::Quoted;
use crate::manifest::{Arguments, Parameter, Path, Template, TemplateKind, ValueFrom};

impl Validator<'_> {
    /// `stage` says whether a value may still come from elsewhere.
    pub(super) fn arguments(&mut self, arguments: &Arguments, path: &Path, stage: SubmitState) {
        self.artifact_arguments(&arguments.artifacts, &path.field("artifacts"));
        let path = path.field("parameters");
        self.parameter_names(&arguments.parameters, &path);
        for (index, argument) in arguments.parameters.iter().enumerate() {
            let path = path.item(index, &argument.name);
            match (&argument.value, argument.value_from.as_deref()) {
                (None, None) => self.missing_value(argument, path.clone(), stage),
                (_, Some(from)) => self.argument_source(from, path.field("valueFrom")),
                (Some(_), None) => {}
            }
            self.choice(argument, path.field("value"));
        }
    }

    fn missing_value(&mut self, argument: &Parameter, path: Path, stage: SubmitState) {
        let message = format!("the parameter {} has no value", Quoted(&argument.name));
        let help = if argument.default.is_some() {
            "`default` is for a template's inputs; write `value`"
        } else {
            "give it `value` or `valueFrom`"
        };
        match stage {
            SubmitState::Template => {}
            SubmitState::Unsubmitted => {
                _ = self.doubtful(path, message).help(format!("{help}, or pass it with -p"))
            }
            SubmitState::Submitted => _ = self.invalid(path, message).help(help),
        }
    }

    fn argument_source(&mut self, from: &ValueFrom, path: Path) {
        let has_source =
            from.config_map_key_ref.is_some() || from.supplied.is_some() || !from.event.is_empty();
        let of_outputs = [&from.path, &from.json_path, &from.parameter, &from.expression];
        if !has_source || of_outputs.iter().any(|source| !source.is_empty()) {
            self.invalid(path, "an argument can come only from `configMapKeyRef` or `supplied`")
                .help("to pass on another value, write `value` with a tag");
        }
    }

    fn choice(&mut self, argument: &Parameter, path: Path) {
        let Some(value) = &argument.value else { return };
        let choices = || argument.choices.iter().map(|choice| &**choice);
        if choices().next().is_some() && !has_tag(value) && !choices().any(|it| it == &**value || has_tag(it))
        {
            let listed: Vec<_> = choices().take(20).map(|choice| Quoted(choice).to_string()).collect();
            let more = if argument.choices.len() > listed.len() { " and more" } else { "" };
            self.invalid(path, format!("{} is not in the parameter's enum", Quoted(value)))
                .help(format!("it allows {}{more}", listed.join(", ")))
                .suggest(value, choices());
        }
    }

    fn parameter_names(&mut self, parameters: &[Parameter], path: &Path) {
        self.names(path, NameKind::Value, parameters.iter().map(|parameter| &*parameter.name));
    }

    pub(super) fn inputs(&mut self, template: &Template, path: &Path) {
        self.parameter_names(&template.inputs.parameters, &path.field("parameters"));
        self.input_artifacts(template, &path.field("artifacts"));
    }

    pub(super) fn outputs(&mut self, template: &Template, path: &Path, scope: &VisibleNames) {
        self.output_artifacts(template, &path.field("artifacts"), scope);
        let path = path.field("parameters");
        self.parameter_names(&template.outputs.parameters, &path);
        for (index, output) in template.outputs.parameters.iter().enumerate() {
            let path = path.item(index, &output.name);
            self.global_name(&path, &output.global_name);
            match (&output.value, output.value_from.as_deref()) {
                (None, None) => _ = self.invalid(path, "an output needs `value` or `valueFrom`"),
                (Some(_), Some(_)) => {
                    _ = self.invalid(path, "an output cannot have both `value` and `valueFrom`")
                }
                (Some(_), None) => {}
                (None, Some(from)) => {
                    let path = path.field("valueFrom");
                    self.expression(&from.expression, &path.field("expression"), scope);
                    self.output_source(from, template.kind(), path);
                }
            }
        }
    }

    fn output_source(&mut self, from: &ValueFrom, kind: Option<TemplateKind>, path: Path) {
        let sources = [
            ("path", !from.path.is_empty()),
            ("parameter", !from.parameter.is_empty()),
            ("expression", !from.expression.is_empty()),
            ("jsonPath", !from.json_path.is_empty()),
            ("jqFilter", !from.jq_filter.is_empty()),
            ("supplied", from.supplied.is_some()),
        ];
        let Some(kind) = kind else { return };
        let allowed: &[&str] = match kind {
            TemplateKind::Container | TemplateKind::Script | TemplateKind::ContainerSet => &["path"],
            TemplateKind::Steps | TemplateKind::Dag => &["parameter", "expression"],
            TemplateKind::Resource => &["jsonPath", "jqFilter"],
            TemplateKind::Suspend | TemplateKind::Http | TemplateKind::Data | TemplateKind::Plugin => {
                &sources.map(|(source, _)| source)
            }
        };
        let given: Vec<_> =
            sources.iter().filter(|(_, is_given)| *is_given).map(|(source, _)| *source).collect();
        let message = match given[..] {
            [source] if allowed.contains(&source) => return,
            [first, second, ..] => format!("an output cannot come from both `{first}` and `{second}`"),
            _ => format!(
                "an output of a {} template must come from `{}`",
                kind.field(),
                allowed.join("` or `")
            ),
        };
        self.invalid(path, message);
    }
}
