//! The rules for a `dag` template: its dependencies, and what each task may read.

use std::collections::HashMap;

use podreeve_template::{Depends, TaskResult};

use super::graph::Graph;
use super::names::NameKind;
use super::scope::VisibleNames;
use super::tags::{OutputReference, Scan, TagForm};
use super::{Validator, has_tag};
use crate::manifest::problem::Quoted;
use crate::manifest::{Dag, Path, ProblemKind, Step};

struct TaskIndex<'a> {
    all: &'a [Step],
    names: Vec<&'a str>,
    places: HashMap<&'a str, usize>,
    graph: Graph,
    /// Whether the graph has every dependency that a run will see.
    is_whole: bool,
}

impl<'a> Validator<'a> {
    pub(super) fn dag(&mut self, dag: &'a Dag, path: &Path, scope: &VisibleNames) {
        let names: Vec<_> = dag.tasks.iter().map(|task| &*task.name).collect();
        let places = names.iter().enumerate().rev().map(|(place, &name)| (name, place)).collect();
        let mut tasks =
            TaskIndex { all: &dag.tasks, graph: Graph::new(names.len()), names, places, is_whole: true };
        if dag.tasks.is_empty() {
            self.invalid(path.clone(), "a dag needs at least one task");
        }
        self.tags_in(&dag.target, &path.field("target"), &mut Scan::strict(scope));
        for target in dag.target.split_whitespace().filter(|_| !has_tag(&dag.target)) {
            self.task_named(target, &tasks, path.field("target"));
        }

        let path = path.field("tasks");
        self.names(&path, NameKind::Node, tasks.names.iter().copied());
        let uses_depends = dag.tasks.iter().any(|task| !task.depends.is_empty());
        let mut readings = Vec::new();
        for (place, task) in dag.tasks.iter().enumerate() {
            let path = path.item(place, &task.name);
            self.dependency_style(task, uses_depends, &path);
            self.dependencies(place, &mut tasks, &path);
            readings.extend(self.call(task, &path, scope).into_iter().map(|reading| (place, reading)));
        }

        let sorted = tasks.graph.sort();
        for cycle in &sorted.cycles {
            let field = if uses_depends { "depends" } else { "dependencies" };
            self.cycle(cycle, &tasks.names, path.item(cycle[0], tasks.names[cycle[0]]).field(field));
        }
        if tasks.is_whole && sorted.cycles.is_empty() {
            self.ancestry(readings, &tasks, &sorted.order);
        }
    }

    fn dependency_style(&mut self, task: &Step, uses_depends: bool, path: &Path) {
        let has_dependencies = !task.dependencies.is_empty();
        if (uses_depends || has_dependencies) && task.name.starts_with(|first: char| first.is_ascii_digit()) {
            self.invalid(
                path.field("name"),
                "where tasks depend on others, a name cannot start with a digit",
            );
        }
        if uses_depends && has_dependencies {
            self.invalid(path.field("dependencies"), "one dag cannot use both `depends` and `dependencies`");
        }
        if uses_depends && task.continue_on.is_some() {
            let condition = format!("{0}.Succeeded || {0}.Failed", task.name);
            self.invalid(path.field("continueOn"), "a dag that uses `depends` cannot use `continueOn`")
                .help(format!("let the next task depend on {}", Quoted(&condition)));
        }
    }

    fn dependencies(&mut self, place: usize, tasks: &mut TaskIndex, path: &Path) {
        let task = &tasks.all[place];
        let mut depend =
            |validator: &mut Self, name: &str, path: Path| match validator.task_named(name, tasks, path) {
                Some(dependency) => tasks.graph.depend(place, dependency),
                None => tasks.is_whole = false,
            };
        for (index, name) in task.dependencies.iter().enumerate() {
            depend(self, name, path.field("dependencies").item(index, ""));
        }
        let path = path.field("depends");
        let depends = match Depends::parse(&task.depends) {
            Ok(depends) => depends,
            Err(error) => {
                if !has_tag(&task.depends) {
                    self.invalid(path, error.to_string());
                }
                return tasks.is_whole = false;
            }
        };
        for name in depends.tasks() {
            depend(self, name, path.clone());
        }
        for (name, result) in depends.results() {
            let of_items = matches!(result, TaskResult::AnySucceeded | TaskResult::AllFailed);
            if of_items && tasks.places.get(name).is_some_and(|&other| !tasks.all[other].loops()) {
                self.invalid(
                    path.clone(),
                    format!("`{result:?}` speaks of items, and {} has no loop", Quoted(name)),
                );
            }
        }
    }

    fn task_named(&mut self, name: &str, tasks: &TaskIndex, path: Path) -> Option<usize> {
        let place = tasks.places.get(name).copied();
        if place.is_none() && !has_tag(name) {
            let others = tasks.names.iter().take(self.patience());
            let problem = self.invalid(path, format!("there is no task named {}", Quoted(name)));
            problem.suggest(name, others).excerpt = Some(name.into());
        }
        place
    }

    pub(super) fn cycle(&mut self, cycle: &[usize], names: &[&str], path: Path) {
        const SHOWN: usize = 12;
        let mut shown: Vec<_> =
            cycle.iter().take(SHOWN).map(|&node| Quoted(names[node]).to_string()).collect();
        if cycle.len() > SHOWN {
            shown.push(format!("{} more", cycle.len() - SHOWN));
        }
        self.invalid(path, format!("these wait for each other: {} -> {}", shown.join(" -> "), shown[0]));
    }

    fn ancestry(&mut self, readings: Vec<(usize, OutputReference)>, tasks: &TaskIndex, order: &[usize]) {
        let (pairs, readings): (Vec<_>, Vec<_>) = readings
            .into_iter()
            .filter_map(|(reader, reading)| {
                Some(((reader, *tasks.places.get(reading.source("tasks")?)?), reading))
            })
            .filter(|((reader, source), reading)| reader != source || !reading.is_in_hook)
            .unzip();
        let answers = tasks.graph.descend(order, &pairs);
        for ((reading, (_, source)), _) in
            readings.into_iter().zip(pairs).zip(answers).filter(|(_, descends)| !descends)
        {
            // Argo's validator sees this only at the start of an argument, or for a status.
            let is_argument = reading.path.has_field("arguments") && reading.form == TagForm::Leading;
            let is_status = reading.form != TagForm::Expression
                && reading.name.ends_with(".status")
                && tasks.all[source].hooks.is_empty();
            let is_refused = (is_argument || is_status) && !reading.is_in_hook;
            let kind = if is_refused { ProblemKind::Invalid } else { ProblemKind::Doubtful };
            let source = Quoted(tasks.names[source]);
            self.report(
                kind,
                reading.path,
                format!("this task reads from {source} but does not wait for it"),
            )
            .help(format!("make it depend on {source}"))
            .excerpt = Some(reading.excerpt);
        }
    }
}
