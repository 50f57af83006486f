//! Warns of each step that asks for a warm pod and will get an ordinary one.

use std::collections::HashSet;

use podreeve_template::Depends;

use super::reads::{self, Variable};
use super::runs_pod;
use super::shapes::{Shapes, TemplateId, WarmKind, id};
use crate::manifest::problem::Quoted;
use crate::manifest::validate::collector::Problems;
use crate::manifest::validate::{RuleContext, SubmitState, annotations, has_tag, json};
use crate::manifest::{Fallback, Path, REUSE_PODS, Step, Template, WARM_PODS, pod_count};

/// A template that a run can reach, named or inline.
struct Placed<'a> {
    context: RuleContext<'a>,
    template: &'a Template,
    path: Path,
}

/// A step or a task that calls a template which is known before the run.
struct Call<'a> {
    step: &'a Step,
    callee: &'a Template,
    path: Path,
}

struct Rules {
    /// None unless the workflow asks for pods to be made ahead.
    ahead: Option<Shapes>,
    reused: Shapes,
    is_reused_by_default: bool,
    /// The templates that ask for reuse in vain, and have been reported for it.
    unlooped: HashSet<TemplateId>,
}

pub(in crate::manifest::validate) fn check(problems: &mut Problems, context: RuleContext) {
    let (subject, placed) = (context.subject, reachable(context));
    let added = subject.spec.workflow_metadata.as_ref().and_then(|it| it.annotations.get(WARM_PODS));
    let own = subject.metadata.and_then(|metadata| metadata["annotations"][WARM_PODS].as_str());
    let own = own.filter(|_| subject.submit_state != SubmitState::Template);
    let is_ahead = is_on(added.map(String::as_str).or(own).or(subject.default_warm_pods));
    let is_reused_by_default = context.defaults().any(|it| is_on(it.annotation(REUSE_PODS)));
    if !is_ahead && !is_reused_by_default && !placed.iter().any(|it| asks_for_reuse(it.template)) {
        return;
    }

    let templates: Vec<_> = placed.iter().map(|it| (it.context, it.template)).collect();
    let rules = Rules {
        ahead: is_ahead.then(|| Shapes::new(&templates, WarmKind::Ahead)),
        reused: Shapes::new(&templates, WarmKind::Reused),
        is_reused_by_default,
        unlooped: check_looped(problems, context, &placed),
    };
    for Placed { context, template, path } in &placed {
        problems.set_owner(context.owner);
        let mut check = |step, path, before: &HashSet<&str>| {
            if let Some(callee) = context.callee_of(step) {
                rules.check(problems, &Call { step, callee, path }, before);
            }
        };
        let mut before = HashSet::new();
        for (group, steps) in template.steps.iter().flatten().enumerate() {
            for (index, step) in steps.iter().enumerate() {
                check(step, step_path(path, group, index, step), &before);
            }
            before = steps.iter().map(|step| &*step.name).collect();
        }
        for (index, task) in template.dag.iter().flat_map(|dag| &dag.tasks).enumerate() {
            let depends = Depends::parse(&task.depends).ok();
            let named = depends.iter().flat_map(Depends::tasks);
            let before = named.chain(task.dependencies.iter().map(String::as_str)).collect();
            check(task, task_path(path, index, task), &before);
        }
    }
}

impl Rules {
    /// `before` names the steps that this one directly follows. What it reads from others is known while those run.
    fn check(&self, problems: &mut Problems, call: &Call, before: &HashSet<&str>) {
        let Call { step, callee, .. } = *call;
        let is_reused = runs_pod(callee)
            && callee.annotation(REUSE_PODS).map_or(self.is_reused_by_default, |count| is_on(Some(count)));
        if is_reused && step.loops() {
            let differs = |variable: &Variable| matches!(variable, Variable::Item | Variable::OwnName);
            call.check(problems, &self.reused, Fallback::DependsOnItem, differs);
        } else if let Some(shapes) = &self.ahead {
            let is_late = |variable: &Variable| match variable {
                Variable::OfStep(name) => before.contains(name.as_str()),
                Variable::GlobalOutput => !before.is_empty(),
                Variable::Input(_) | Variable::Item | Variable::OwnName => false,
            };
            let items = json(&(&step.with_items, &step.with_param, &step.with_sequence));
            let are_items_late = reads::variables_in(&items).iter().any(is_late);
            let is_late = |it: &Variable| is_late(it) || are_items_late && *it == Variable::Item;
            call.check(problems, shapes, Fallback::DependsOnStep, is_late);
        } else if asks_for_reuse(callee) && !self.unlooped.contains(&id(callee)) {
            call.report(problems, &Fallback::NoLoop, None);
        }
    }
}

impl Call<'_> {
    /// Reports `dependent` if the pod is made of a variable that `varies`.
    fn check(
        &self,
        problems: &mut Problems,
        shapes: &Shapes,
        dependent: Fallback,
        varies: impl Fn(&Variable) -> bool,
    ) {
        if let Some(fallback) = shapes.fallback(self.callee) {
            return self.report(problems, fallback, None);
        }
        let through_argument = self.step.arguments.parameters.iter().find_map(|argument| {
            let field = shapes.field_reading(self.callee, &argument.name)?;
            let help = || format!("{} depends on the argument {}", Quoted(field), Quoted(&argument.name));
            reads::variables_in(&json(argument)).iter().any(&varies).then(help)
        });
        let help = through_argument.or_else(|| {
            let read = shapes.direct_reads(self.callee).iter().find(|read| varies(&read.variable))?;
            Some(format!("see the tags in {}", Quoted(&read.field)))
        });
        if help.is_some() {
            self.report(problems, &dependent, help);
        }
    }

    fn report(&self, problems: &mut Problems, fallback: &Fallback, help: Option<String>) {
        let which = match (runs_pod(self.callee), self.step.loops()) {
            (false, _) => "a first step of ",
            (true, true) => "an item of ",
            (true, false) => "",
        };
        let message = format!("{which}{} gets an ordinary pod, because {fallback}", Quoted(&self.step.name));
        problems.doubtful(self.path.field("name"), message).help = help;
    }
}

/// Reports and returns the workflow's templates that ask for reuse, although no loop calls them.
fn check_looped(problems: &mut Problems, context: RuleContext, placed: &[Placed]) -> HashSet<TemplateId> {
    let subject = context.subject;
    // The loop may be in a template that is not known here.
    let is_shared =
        subject.submit_state == SubmitState::Template || subject.spec.workflow_template_ref.is_some();
    if is_shared || context.library.is_incomplete {
        return HashSet::new();
    }
    let loops = placed.iter().flat_map(|it| it.template.calls().map(move |step| (it.context, step)));
    let looped: HashSet<_> = loops
        .filter(|(_, step)| step.loops())
        .filter_map(|(context, step)| context.callee_of(step))
        .map(id)
        .collect();
    let mut unlooped = HashSet::new();
    problems.set_owner(None);
    for Placed { context, template, path } in placed {
        if context.owner.is_none() && asks_for_reuse(template) && !looped.contains(&id(template)) {
            unlooped.insert(id(template));
            problems
                .doubtful(
                    annotations::place(template, path, REUSE_PODS),
                    format!("`{REUSE_PODS}` has no effect, because no loop calls this template"),
                )
                .help("only the items of a step with withItems, withParam or withSequence share pods");
        }
    }
    unlooped
}

fn reachable(context: RuleContext) -> Vec<Placed> {
    let mut placed: Vec<_> = (context.library.reached.iter())
        .map(|found| Placed {
            context: RuleContext { owner: found.owner, ..context },
            template: found.template,
            path: context.subject.path_of(found),
        })
        .collect();
    let mut next = 0;
    while let Some(&Placed { context, template, ref path }) = placed.get(next) {
        next += 1;
        let groups = template.steps.iter().flatten().enumerate();
        let steps = groups.flat_map(|(group, steps)| steps.iter().enumerate().map(move |it| (group, it)));
        let tasks = template.dag.iter().flat_map(|dag| &dag.tasks).enumerate();
        let inline: Vec<_> =
            steps
                .filter_map(|(group, (index, step))| {
                    Some((step.inline.as_deref()?, step_path(path, group, index, step)))
                })
                .chain(tasks.filter_map(|(index, task)| {
                    Some((task.inline.as_deref()?, task_path(path, index, task)))
                }))
                .map(|(template, call)| Placed { context, template, path: call.field("inline") })
                .collect();
        placed.extend(inline);
    }
    placed
}

fn step_path(template: &Path, group: usize, index: usize, step: &Step) -> Path {
    template.field("steps").item(group, "").item(index, &step.name)
}

fn task_path(template: &Path, index: usize, task: &Step) -> Path {
    template.field("dag").field("tasks").item(index, &task.name)
}

fn asks_for_reuse(template: &Template) -> bool {
    runs_pod(template) && is_on(template.annotation(REUSE_PODS))
}

fn is_on(count: Option<&str>) -> bool {
    count.is_some_and(|count| has_tag(count) || pod_count(count).is_ok_and(|count| count > 0))
}
