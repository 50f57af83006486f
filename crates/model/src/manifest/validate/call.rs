//! The rules for a step, a task and a hook, each of which calls a template.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::callee::CallKind;
use super::collector::Problems;
use super::library::Resolution;
use super::scope::{Names, VisibleNames};
use super::tags::{OutputReference, Scan};
use super::{
    RuleContext, SubmitState, callee, has_tag, items, json, loops, parameters, tags, template, text,
};
use crate::manifest::{Arguments, EXIT_HOOK, Hook, Path, Step, Template};

/// Checks a step or a task. Returns its references to other steps or tasks, whose order the caller checks.
pub(super) fn check_step(
    problems: &mut Problems,
    context: RuleContext,
    step: &Step,
    path: &Path,
    scope: &VisibleNames,
) -> Vec<OutputReference> {
    let mut of_loop = Names::default();
    of_loop.add_items(step);
    let scope = scope.with(&of_loop);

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
    check_call_tags(problems, context, &json(step), callee, path, &mut scan);
    let before_hooks = scan.references.len();
    for (name, hook) in &step.hooks {
        let callee = match context.find(&hook.template, hook.template_ref.as_ref()) {
            Resolution::Found(callee) => Some(callee.template),
            Resolution::Dynamic | Resolution::NoObject | Resolution::NoTemplate(_) => None,
        };
        check_call_tags(problems, context, &json(hook), callee, &path.field("hooks").field(name), &mut scan);
    }
    scan.references[before_hooks..].iter_mut().for_each(|reference| reference.is_in_hook = true);
    scan.references
}

/// Checks the tags of a step, a task or a hook, apart from those of its inline template and its hooks.
fn check_call_tags(
    problems: &mut Problems,
    context: RuleContext,
    call: &Value,
    callee: Option<&Template>,
    path: &Path,
    scan: &mut Scan,
) {
    for (field, value) in call.as_object().into_iter().flatten() {
        if !matches!(field.as_str(), "inline" | "hooks" | "arguments") {
            tags::check_json(problems, value, &mut path.field(field), scan);
        }
    }
    let inputs = || context.library.defaults(None).chain(callee).map(|layer| &layer.inputs);
    let sides: [(_, HashSet<_>); 2] = [
        ("parameters", inputs().flat_map(|it| &it.parameters).map(|input| &*input.name).collect()),
        ("artifacts", inputs().flat_map(|it| &it.artifacts).map(|input| &*input.name).collect()),
    ];
    for (side, inputs) in sides {
        let are_known = callee.is_some() && !inputs.iter().any(|name| has_tag(name));
        for (index, argument) in items(call["arguments"].get(side)) {
            let name = text(argument.get("name"));
            scan.is_unused = are_known && !has_tag(name) && !inputs.contains(name);
            tags::check_json(
                problems,
                argument,
                &mut path.field("arguments").field(side).item(index, name),
                scan,
            );
        }
    }
    scan.is_unused = false;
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
