//! Finds the template that a call names, and checks that the call supplies its inputs.

use std::collections::BTreeSet;

use super::collector::Problems;
use super::library::{Resolution, missing_object};
use super::{RuleContext, has_tag};
use crate::manifest::problem::{Quoted, closest};
use crate::manifest::{Arguments, Kind, Path, Problem, ProblemKind, Template, TemplateRef};

/// Who makes a call. Argo's validator checks less of a hook's call, so the same fault is only doubtful there.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallKind {
    Always,
    ExitHook,
    Hook,
}

impl CallKind {
    /// What it amounts to if the call names no template that exists.
    fn if_unresolved(self) -> ProblemKind {
        if self == Self::Hook { ProblemKind::Doubtful } else { ProblemKind::Invalid }
    }

    /// What any other fault of the call amounts to.
    fn if_faulty(self) -> ProblemKind {
        if self == Self::Always { ProblemKind::Invalid } else { ProblemKind::Doubtful }
    }
}

/// The template that a call's `template` or `templateRef` names, if it exists and is known before the run.
pub(super) fn resolve<'a>(
    problems: &mut Problems,
    context: RuleContext<'a>,
    name: &str,
    reference: Option<&TemplateRef>,
    call: &Path,
    call_kind: CallKind,
) -> Option<&'a Template> {
    let kind = call_kind.if_unresolved();
    let Some(reference) = reference else {
        if name.is_empty() {
            problems
                .report(kind, call.clone(), "no template is named")
                .help("set `template` or `templateRef`");
        }
        return resolve_name(problems, context, name, &call.field("template"), call_kind);
    };
    let path = call.field("templateRef");
    if !name.is_empty() {
        let kind = call_kind.if_faulty();
        problems.report(kind, call.field("template"), "a call cannot have both `template` and `templateRef`");
    }
    if reference.name.is_empty() || reference.template.is_empty() {
        problems.report(kind, path, "a templateRef needs both `name` and `template`");
        return None;
    }
    let object = Kind::of_template(reference.cluster_scope);
    match context.find(name, Some(reference)) {
        Resolution::Found(callee) => return Some(callee.template),
        Resolution::Dynamic => {}
        Resolution::NoObject => {
            let problem =
                missing_object(object, &reference.name, path.field("name"), context.library.templates);
            problems.push(Problem { kind: call_kind.if_faulty(), ..problem });
        }
        Resolution::NoTemplate(spec) => {
            let (name, others) =
                (&reference.template, spec.templates.iter().take(problems.suggestion_limit()));
            let message =
                format!("{object} {} has no template named {}", Quoted(&reference.name), Quoted(name));
            problems
                .report(kind, path.field("template"), message)
                .suggest(name, others.map(|other| &other.name));
        }
    }
    None
}

/// As [`resolve`], for a template of the same object. An empty name is no call, and no problem.
pub(super) fn resolve_name<'a>(
    problems: &mut Problems,
    context: RuleContext<'a>,
    name: &str,
    path: &Path,
    call_kind: CallKind,
) -> Option<&'a Template> {
    match context.find(name, None) {
        _ if name.is_empty() => {}
        Resolution::Found(callee) => return Some(callee.template),
        Resolution::Dynamic | Resolution::NoObject => {}
        Resolution::NoTemplate(spec) => {
            let others = spec.templates.iter().take(problems.suggestion_limit()).map(|other| &other.name);
            let message = format!("there is no template named {}", Quoted(name));
            problems.report(call_kind.if_unresolved(), path.clone(), message).suggest(name, others);
        }
    }
    None
}

/// Checks that each input without a value of its own gets an argument.
pub(super) fn check_inputs_supplied(
    problems: &mut Problems,
    callee: &Template,
    arguments: &Arguments,
    call: &Path,
    call_kind: CallKind,
) {
    let Arguments { parameters, artifacts } = &callee.inputs;
    let parameters = parameters.iter().filter(|input| {
        let from_map = input.value_from.as_ref().is_some_and(|from| from.config_map_key_ref.is_some());
        input.value.is_none() && input.default.is_none() && !from_map
    });
    let artifacts = artifacts.iter().filter(|input| !input.optional && !input.has_location());
    let sides: [(_, BTreeSet<_>, BTreeSet<_>); 2] = [
        (
            "parameter",
            parameters.map(|input| &*input.name).collect(),
            arguments.parameters.iter().map(|given| &*given.name).collect(),
        ),
        (
            "artifact",
            artifacts.map(|input| &*input.name).collect(),
            arguments.artifacts.iter().map(|given| &*given.name).collect(),
        ),
    ];
    for (noun, needed, given) in sides.iter().filter(|(.., given)| !given.iter().any(|name| has_tag(name))) {
        // Report only the first few, or many calls that each lack many inputs would take quadratic time.
        for name in needed.difference(given).take(20) {
            let spare = given.difference(needed).take(problems.suggestion_limit());
            let help = match closest(name, spare) {
                Some(typo) => {
                    format!("did you mean {} for the argument {}?", Quoted(name), Quoted(&typo))
                }
                None => format!("pass it in `arguments.{noun}s`"),
            };
            let of =
                if callee.name.is_empty() { String::new() } else { format!(" of {}", Quoted(&callee.name)) };
            let message = format!("the input {noun} {}{of} is not supplied", Quoted(name));
            problems.report(call_kind.if_faulty(), call.clone(), message).help(help);
        }
    }
}
