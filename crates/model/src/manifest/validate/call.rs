//! The rules for a call of a template: by a step, a task, a hook or the workflow itself.

use std::collections::{BTreeMap, BTreeSet};

use podreeve_template::{Error, tags, when};

use super::library::{Target, missing_object};
use super::scope::{Names, VisibleNames};
use super::tags::{OutputReference, Scan};
use super::{SubmitState, Validator, has_tag, json};
use crate::manifest::problem::{Quoted, closest};
use crate::manifest::{
    Arguments, EXIT_HOOK, Hook, Kind, Path, Problem, ProblemKind, Step, Template, TemplateRef,
};

/// How sure a call is to be made. Argo's validator does not follow hooks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallKind {
    Always,
    ExitHook,
    Hook,
}

impl CallKind {
    fn unless(self, lenient: &[Self]) -> ProblemKind {
        if lenient.contains(&self) { ProblemKind::Doubtful } else { ProblemKind::Invalid }
    }
}

impl<'a> Validator<'a> {
    /// Checks a step or a task, and gives what it reads from its neighbours.
    pub(super) fn call(&mut self, step: &'a Step, path: &Path, scope: &VisibleNames) -> Vec<OutputReference> {
        let mut items = Names::default();
        items.add_items(step);
        let scope = scope.with(&items);

        let callee = match &step.inline {
            Some(inline) => {
                self.template(inline, &path.field("inline"), &scope);
                Some(&**inline)
            }
            None => self.callee(&step.template, step.template_ref.as_ref(), path, CallKind::Always),
        };
        self.arguments(&step.arguments, &path.field("arguments"), SubmitState::Submitted);
        if let Some(callee) = callee {
            self.supplied(callee, &step.arguments, path, CallKind::Always);
        }
        self.loops(step, path);
        self.condition(&step.when, &path.field("when"));
        self.hooks(&step.hooks, &path.field("hooks"), &scope);
        let on_exit = path.field("onExit");
        if let Some(handler) = self.callee_by_name(&step.on_exit, &on_exit, CallKind::ExitHook) {
            self.supplied(handler, &Arguments::default(), &on_exit, CallKind::ExitHook);
        }

        let mut scan = Scan::strict(&scope);
        for (field, value) in
            json(step).as_object().into_iter().flatten().filter(|(field, _)| *field != "inline")
        {
            let known = scan.readings.len();
            self.tags(value, &mut path.field(field), &mut scan);
            scan.readings[known..].iter_mut().for_each(|reading| reading.is_in_hook = field == "hooks");
        }
        scan.readings
    }

    pub(super) fn hooks(&mut self, hooks: &BTreeMap<String, Hook>, path: &Path, scope: &VisibleNames) {
        for (name, hook) in hooks {
            let path = path.field(name);
            if name != EXIT_HOOK && hook.expression.is_empty() {
                self.invalid(path.clone(), "a hook needs an `expression` that says when it runs")
                    .help(format!("only the hook named `{EXIT_HOOK}` can do without"));
            }
            self.expression(&hook.expression, &path.field("expression"), scope);
            let need = if hook.expression.is_empty() { CallKind::ExitHook } else { CallKind::Hook };
            if let Some(callee) = self.callee(&hook.template, hook.template_ref.as_ref(), &path, need) {
                self.supplied(callee, &hook.arguments, &path, need);
            }
        }
    }

    /// The template that a step calls, if it is known. Nothing is reported.
    pub(super) fn callee_of(&self, step: &'a Step) -> Option<&'a Template> {
        match (&step.inline, self.library.find(self.home, &step.template, step.template_ref.as_ref())) {
            (Some(inline), _) => Some(inline),
            (None, Target::Found(callee)) => Some(callee.template),
            (None, Target::Dynamic | Target::NoObject | Target::NoTemplate(_)) => None,
        }
    }

    fn callee(
        &mut self,
        name: &str,
        reference: Option<&TemplateRef>,
        call: &Path,
        need: CallKind,
    ) -> Option<&'a Template> {
        let kind = need.unless(&[CallKind::Hook]);
        let Some(reference) = reference else {
            if name.is_empty() {
                self.report(kind, call.clone(), "no template is named")
                    .help("set `template` or `templateRef`");
            }
            return self.callee_by_name(name, &call.field("template"), need);
        };
        let path = call.field("templateRef");
        if !name.is_empty() {
            let kind = need.unless(&[CallKind::Hook, CallKind::ExitHook]);
            self.report(kind, call.field("template"), "a call cannot have both `template` and `templateRef`");
        }
        if reference.name.is_empty() || reference.template.is_empty() {
            self.report(kind, path, "a templateRef needs both `name` and `template`");
            return None;
        }
        let object = Kind::of_template(reference.cluster_scope);
        match self.library.find(self.home, name, Some(reference)) {
            Target::Found(callee) => return Some(callee.template),
            Target::Dynamic => {}
            Target::NoObject => {
                let (templates, kind) =
                    (self.library.templates, need.unless(&[CallKind::Hook, CallKind::ExitHook]));
                let problem = missing_object(object, &reference.name, path.field("name"), templates);
                self.problems.push(Problem { kind, object: self.home.cloned(), ..problem });
            }
            Target::NoTemplate(spec) => {
                let (name, others) = (&reference.template, spec.templates.iter().take(self.patience()));
                let message =
                    format!("{object} {} has no template named {}", Quoted(&reference.name), Quoted(name));
                self.report(kind, path.field("template"), message)
                    .suggest(name, others.map(|other| &other.name));
            }
        }
        None
    }

    pub(super) fn callee_by_name(&mut self, name: &str, path: &Path, need: CallKind) -> Option<&'a Template> {
        match self.library.find(self.home, name, None) {
            _ if name.is_empty() => {}
            Target::Found(callee) => return Some(callee.template),
            Target::Dynamic | Target::NoObject => {}
            Target::NoTemplate(spec) => {
                let others = spec.templates.iter().take(self.patience()).map(|other| &other.name);
                let message = format!("there is no template named {}", Quoted(name));
                self.report(need.unless(&[CallKind::Hook]), path.clone(), message).suggest(name, others);
            }
        }
        None
    }

    /// Checks that each input without a value of its own gets an argument.
    pub(super) fn supplied(&mut self, callee: &Template, arguments: &Arguments, call: &Path, need: CallKind) {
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
        for (noun, needed, given) in
            sides.iter().filter(|(.., given)| !given.iter().any(|name| has_tag(name)))
        {
            // Every call of a template can lack every input, which would be a square of the spec's size.
            for name in needed.difference(given).take(20) {
                let spare = given.difference(needed).take(self.patience());
                let help = match closest(name, spare) {
                    Some(slip) => {
                        format!("did you mean {} for the argument {}?", Quoted(name), Quoted(&slip))
                    }
                    None => format!("pass it in `arguments.{noun}s`"),
                };
                let of = if callee.name.is_empty() {
                    String::new()
                } else {
                    format!(" of {}", Quoted(&callee.name))
                };
                let message = format!("the input {noun} {}{of} is not supplied", Quoted(name));
                self.report(need.unless(&[CallKind::Hook, CallKind::ExitHook]), call.clone(), message)
                    .help(help);
            }
        }
    }

    /// Reads a `when` with a word in place of each tag. Only its syntax can be judged that way.
    pub(super) fn condition(&mut self, written: &str, path: &Path) {
        let (mut sample, mut done) = (String::new(), 0);
        for tag in tags(written) {
            sample += &written[done..tag.range.start];
            sample.push('x');
            done = tag.range.end;
        }
        sample += &written[done..];
        match when(&sample) {
            Err(Error::Syntax { cause, .. }) => {
                self.doubtful(path.clone(), format!("the condition cannot be read: {cause}"));
            }
            Err(error) if done == 0 => _ = self.doubtful(path.clone(), error.to_string()),
            Err(_) | Ok(_) => {}
        }
    }
}
