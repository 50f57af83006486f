//! The rules for a step, a task and a hook, each of which calls a template.

use std::collections::BTreeMap;

use super::callee::CallKind;
use super::collector::Problems;
use super::scope::{Names, VisibleNames};
use super::tags::{OutputReference, Scan};
use super::{RuleContext, SubmitState, callee, json, loops, parameters, tags, template};
use crate::manifest::{Arguments, EXIT_HOOK, Hook, Path, Step};

/// Checks a step or a task. Returns its references to other steps or tasks, whose order the caller checks.
pub(super) fn check_step(
    problems: &mut Problems,
    context: RuleContext,
    step: &Step,
    path: &Path,
    scope: &VisibleNames,
) -> Vec<OutputReference> {
    let mut items = Names::default();
    items.add_items(step);
    let scope = scope.with(&items);

    let callee = match &step.inline {
        Some(inline) => {
            template::check(problems, context, inline, &path.field("inline"), &scope);
            Some(&**inline)
        }
        None => callee::resolve(
            problems,
            context,
            &step.template,
            step.template_ref.as_ref(),
            path,
            CallKind::Always,
        ),
    };
    parameters::check_arguments(problems, &step.arguments, &path.field("arguments"), SubmitState::Submitted);
    if let Some(callee) = callee {
        callee::check_inputs_supplied(problems, callee, &step.arguments, path, CallKind::Always);
    }
    loops::check(problems, step, path);
    tags::check_when(problems, &step.when, &path.field("when"));
    check_hooks(problems, context, &step.hooks, &path.field("hooks"), &scope);
    let on_exit = path.field("onExit");
    if let Some(handler) =
        callee::resolve_name(problems, context, &step.on_exit, &on_exit, CallKind::ExitHook)
    {
        callee::check_inputs_supplied(
            problems,
            handler,
            &context.subject.spec.arguments,
            &on_exit,
            CallKind::ExitHook,
        );
    }

    let mut scan = Scan::strict(&scope);
    for (field, value) in json(step).as_object().into_iter().flatten().filter(|(field, _)| *field != "inline")
    {
        let known = scan.references.len();
        tags::check_json(problems, value, &mut path.field(field), &mut scan);
        scan.references[known..].iter_mut().for_each(|reference| reference.is_in_hook = field == "hooks");
    }
    scan.references
}

pub(super) fn check_hooks(
    problems: &mut Problems,
    context: RuleContext,
    hooks: &BTreeMap<String, Hook>,
    path: &Path,
    scope: &VisibleNames,
) {
    for (name, hook) in hooks {
        let path = path.field(name);
        if name != EXIT_HOOK && hook.expression.is_empty() {
            problems
                .invalid(path.clone(), "a hook needs an `expression` that says when it runs")
                .help(format!("only the hook named `{EXIT_HOOK}` can do without"));
        }
        tags::check_expression(problems, &hook.expression, &path.field("expression"), scope);
        let call_kind = if hook.expression.is_empty() { CallKind::ExitHook } else { CallKind::Hook };
        if let Some(callee) =
            callee::resolve(problems, context, &hook.template, hook.template_ref.as_ref(), &path, call_kind)
        {
            let is_inherited = name == EXIT_HOOK && hook.arguments == Arguments::default();
            let arguments = if is_inherited { &context.subject.spec.arguments } else { &hook.arguments };
            callee::check_inputs_supplied(problems, callee, arguments, &path, call_kind);
        }
    }
}
