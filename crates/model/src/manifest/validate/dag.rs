//! The rules for a `dag` template: its dependencies, and what each task may read.

use std::collections::HashMap;

use podreeve_template::{Depends, TaskResult};

use super::collector::Problems;
use super::graph::DependencyGraph;
use super::names::NameKind;
use super::scope::VisibleNames;
use super::tags::{OutputReference, Scan, TagForm};
use super::{RuleContext, call, graph, has_tag, names, tags};
use crate::manifest::problem::Quoted;
use crate::manifest::{Dag, Path, ProblemKind, Step};

struct TaskIndex<'a> {
    all: &'a [Step],
    names: Vec<&'a str>,
    positions: HashMap<&'a str, usize>,
    graph: DependencyGraph,
    /// Whether the graph has every dependency that a run will see.
    is_complete: bool,
}

pub(super) fn check(
    problems: &mut Problems,
    context: RuleContext,
    dag: &Dag,
    path: &Path,
    scope: &VisibleNames,
) {
    let names: Vec<_> = dag.tasks.iter().map(|task| &*task.name).collect();
    let positions = names.iter().enumerate().rev().map(|(position, &name)| (name, position)).collect();
    let mut tasks = TaskIndex {
        all: &dag.tasks,
        graph: DependencyGraph::new(names.len()),
        names,
        positions,
        is_complete: true,
    };
    if dag.tasks.is_empty() {
        problems.invalid(path.clone(), "a dag needs at least one task");
    }
    tags::check_text(problems, &dag.target, &path.field("target"), &mut Scan::strict(scope));
    for target in dag.target.split_whitespace().filter(|_| !has_tag(&dag.target)) {
        find_task(problems, target, &tasks, path.field("target"));
    }

    let path = path.field("tasks");
    names::check_list(problems, &path, NameKind::Node, tasks.names.iter().copied());
    let uses_depends = dag.tasks.iter().any(|task| !task.depends.is_empty());
    let mut references = Vec::new();
    for (position, task) in dag.tasks.iter().enumerate() {
        let path = path.item(position, &task.name);
        check_dependency_style(problems, task, uses_depends, &path);
        add_dependencies(problems, position, &mut tasks, &path);
        let of_task = call::check_step(problems, context, task, &path, scope);
        references.extend(of_task.into_iter().map(|reference| (position, reference)));
    }

    let sorted = tasks.graph.sort();
    for cycle in &sorted.cycles {
        let field = if uses_depends { "depends" } else { "dependencies" };
        let path = path.item(cycle[0], tasks.names[cycle[0]]).field(field);
        graph::report_cycle(problems, cycle, &tasks.names, path);
    }
    if tasks.is_complete && sorted.cycles.is_empty() {
        check_references(problems, references, &tasks, &sorted.order);
    }
}

fn check_dependency_style(problems: &mut Problems, task: &Step, uses_depends: bool, path: &Path) {
    let has_dependencies = !task.dependencies.is_empty();
    if (uses_depends || has_dependencies) && task.name.starts_with(|first: char| first.is_ascii_digit()) {
        problems
            .invalid(path.field("name"), "where tasks depend on others, a name cannot start with a digit");
    }
    if uses_depends && has_dependencies {
        problems.invalid(path.field("dependencies"), "one dag cannot use both `depends` and `dependencies`");
    }
    if uses_depends && task.continue_on.is_some() {
        let condition = format!("{0}.Succeeded || {0}.Failed", task.name);
        problems
            .invalid(path.field("continueOn"), "a dag that uses `depends` cannot use `continueOn`")
            .help(format!("let the next task depend on {}", Quoted(&condition)));
    }
}

/// Adds a task's `dependencies` and `depends` to the graph, and reports those that name no task.
fn add_dependencies(problems: &mut Problems, position: usize, tasks: &mut TaskIndex, path: &Path) {
    let task = &tasks.all[position];
    let mut depend =
        |problems: &mut Problems, name: &str, path: Path| match find_task(problems, name, tasks, path) {
            Some(dependency) => tasks.graph.add_edge(position, dependency),
            None => tasks.is_complete = false,
        };
    for (index, name) in task.dependencies.iter().enumerate() {
        depend(problems, name, path.field("dependencies").item(index, ""));
    }
    let path = path.field("depends");
    let depends = match Depends::parse(&task.depends) {
        Ok(depends) => depends,
        Err(error) => {
            if !has_tag(&task.depends) {
                problems.invalid(path, error.to_string());
            }
            return tasks.is_complete = false;
        }
    };
    for name in depends.tasks() {
        depend(problems, name, path.clone());
    }
    for (name, result) in depends.results() {
        let of_items = matches!(result, TaskResult::AnySucceeded | TaskResult::AllFailed);
        if of_items && tasks.positions.get(name).is_some_and(|&other| !tasks.all[other].loops()) {
            problems.invalid(
                path.clone(),
                format!("`{result:?}` speaks of items, and {} has no loop", Quoted(name)),
            );
        }
    }
}

fn find_task(problems: &mut Problems, name: &str, tasks: &TaskIndex, path: Path) -> Option<usize> {
    let position = tasks.positions.get(name).copied();
    if position.is_none() && !has_tag(name) {
        let others = tasks.names.iter().take(problems.suggestion_limit());
        let problem = problems.invalid(path, format!("there is no task named {}", Quoted(name)));
        problem.suggest(name, others).excerpt = Some(name.into());
    }
    position
}

/// Checks that each task depends, directly or not, on every task whose outputs it reads.
fn check_references(
    problems: &mut Problems,
    references: Vec<(usize, OutputReference)>,
    tasks: &TaskIndex,
    order: &[usize],
) {
    let (pairs, references): (Vec<_>, Vec<_>) = references
        .into_iter()
        .filter_map(|(reader, reference)| {
            Some(((reader, *tasks.positions.get(reference.source("tasks")?)?), reference))
        })
        .filter(|((reader, source), reference)| reader != source || !reference.is_in_hook)
        .unzip();
    let answers = tasks.graph.depends_on(order, &pairs);
    let reversed: Vec<_> = pairs.iter().map(|&(reader, source)| (source, reader)).collect();
    let answers = answers.into_iter().zip(tasks.graph.depends_on(order, &reversed));
    for ((reference, (reader, source)), (waits, is_awaited)) in references.into_iter().zip(pairs).zip(answers)
    {
        let is_refused = is_refused_by_argo(&reference, &tasks.all[source]);
        if waits || reference.is_unused && !is_refused {
            continue;
        }
        let name = Quoted(tasks.names[source]);
        let message = match reader == source {
            true => "this task reads from itself before it has run".to_owned(),
            false => format!("this task reads from {name} but does not wait for it"),
        };
        let help = if reference.is_unused {
            "remove the argument, because the template has no such input".to_owned()
        } else if reader == source {
            "only the task's hooks, and the tasks that depend on it, can read its results".to_owned()
        } else if is_awaited {
            format!("{name} depends on this task, so it can only run later")
        } else {
            format!("make it depend on {name}")
        };
        let kind = if is_refused { ProblemKind::Invalid } else { ProblemKind::Doubtful };
        problems.report(kind, reference.path, message).help(help).excerpt = Some(reference.excerpt);
    }
}

/// Argo's validator notices a missing dependency only for a status, and at the start of a parameter's `value`
/// or an artifact's `from`.
fn is_refused_by_argo(reference: &OutputReference, source: &Step) -> bool {
    let OutputReference { name, path, form, is_in_hook, .. } = reference;
    let field = if path.has_field("artifacts") { "from" } else { "value" };
    let is_argument = *form == TagForm::Leading && path.has_field("arguments") && path.last_field() == field;
    let is_status = *form != TagForm::Expression && name.ends_with(".status") && source.hooks.is_empty();
    (is_argument || is_status) && !is_in_hook
}
