//! The rules for parameters: as arguments, as inputs and as outputs.

use super::collector::Problems;
use super::names::NameKind;
use super::scope::VisibleNames;
use super::{SubmitState, artifacts, has_tag, names, tags};
use crate::manifest::problem::Quoted;
use crate::manifest::{Arguments, Parameter, Path, Template, TemplateKind, ValueFrom};

/// Checks a call's arguments. `submit_state` says whether a missing value may still be supplied.
pub(super) fn check_arguments(
    problems: &mut Problems,
    arguments: &Arguments,
    path: &Path,
    submit_state: SubmitState,
) {
    artifacts::check_arguments(problems, &arguments.artifacts, &path.field("artifacts"));
    let path = path.field("parameters");
    check_names(problems, &arguments.parameters, &path);
    for (index, argument) in arguments.parameters.iter().enumerate() {
        let path = path.item(index, &argument.name);
        match (&argument.value, argument.value_from.as_deref()) {
            (None, None) => report_missing_value(problems, argument, path.clone(), submit_state),
            (_, Some(from)) => check_argument_source(problems, from, path.field("valueFrom")),
            (Some(_), None) => {}
        }
        check_enum(problems, argument, path.field("value"));
    }
}

pub(super) fn check_inputs(problems: &mut Problems, template: &Template, path: &Path) {
    check_names(problems, &template.inputs.parameters, &path.field("parameters"));
    artifacts::check_inputs(problems, template, &path.field("artifacts"));
}

pub(super) fn check_outputs(problems: &mut Problems, template: &Template, path: &Path, scope: &VisibleNames) {
    artifacts::check_outputs(problems, template, &path.field("artifacts"), scope);
    let path = path.field("parameters");
    check_names(problems, &template.outputs.parameters, &path);
    for (index, output) in template.outputs.parameters.iter().enumerate() {
        let path = path.item(index, &output.name);
        names::check_global_name(problems, &path, &output.global_name);
        match (&output.value, output.value_from.as_deref()) {
            (None, None) => _ = problems.invalid(path, "an output needs `value` or `valueFrom`"),
            (Some(_), Some(_)) => {
                _ = problems.invalid(path, "an output cannot have both `value` and `valueFrom`")
            }
            (Some(_), None) => {}
            (None, Some(from)) => {
                let path = path.field("valueFrom");
                tags::check_expression(problems, &from.expression, &path.field("expression"), scope);
                check_output_source(problems, from, template.kind(), path);
            }
        }
    }
}

fn report_missing_value(
    problems: &mut Problems,
    argument: &Parameter,
    path: Path,
    submit_state: SubmitState,
) {
    let message = format!("the parameter {} has no value", Quoted(&argument.name));
    let help = if argument.default.is_some() {
        "`default` is for a template's inputs; write `value`"
    } else {
        "give it `value` or `valueFrom`"
    };
    match submit_state {
        SubmitState::Template => {}
        SubmitState::Unsubmitted => {
            _ = problems.doubtful(path, message).help(format!("{help}, or pass it with -p"))
        }
        SubmitState::Submitted => _ = problems.invalid(path, message).help(help),
    }
}

fn check_argument_source(problems: &mut Problems, from: &ValueFrom, path: Path) {
    let has_source = from.config_map_key_ref.is_some() || from.supplied.is_some() || !from.event.is_empty();
    let of_outputs = [&from.path, &from.json_path, &from.parameter, &from.expression];
    if !has_source || of_outputs.iter().any(|source| !source.is_empty()) {
        problems
            .invalid(path, "an argument can come only from `configMapKeyRef` or `supplied`")
            .help("to pass on another value, write `value` with a tag");
    }
}

fn check_enum(problems: &mut Problems, argument: &Parameter, path: Path) {
    let Some(value) = &argument.value else { return };
    let choices = || argument.choices.iter().map(|choice| &**choice);
    if choices().next().is_some() && !has_tag(value) && !choices().any(|it| it == &**value || has_tag(it)) {
        let listed: Vec<_> = choices().take(20).map(|choice| Quoted(choice).to_string()).collect();
        let more = if argument.choices.len() > listed.len() { " and more" } else { "" };
        problems
            .invalid(path, format!("{} is not in the parameter's enum", Quoted(value)))
            .help(format!("it allows {}{more}", listed.join(", ")))
            .suggest(value, choices());
    }
}

fn check_names(problems: &mut Problems, parameters: &[Parameter], path: &Path) {
    names::check_list(problems, path, NameKind::Value, parameters.iter().map(|parameter| &*parameter.name));
}

fn check_output_source(problems: &mut Problems, from: &ValueFrom, kind: Option<TemplateKind>, path: Path) {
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
    let given: Vec<_> = sources.iter().filter(|(_, is_given)| *is_given).map(|(source, _)| *source).collect();
    let message = match given[..] {
        [source] if allowed.contains(&source) => return,
        [first, second, ..] => format!("an output cannot come from both `{first}` and `{second}`"),
        _ => format!("an output of a {} template must come from `{}`", kind.field(), allowed.join("` or `")),
    };
    problems.invalid(path, message);
}
