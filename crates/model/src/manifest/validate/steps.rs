//! The rules for a `steps` template: its names, and what each step may read.

use std::collections::{HashMap, HashSet};

use super::collector::Problems;
use super::names::NameKind;
use super::scope::{Names, VisibleNames};
use super::tags::TagForm;
use super::{RuleContext, call, names};
use crate::manifest::problem::Quoted;
use crate::manifest::{Path, ProblemKind, Step};

pub(super) fn check(
    problems: &mut Problems,
    context: RuleContext,
    groups: &[Vec<Step>],
    path: &Path,
    scope: &VisibleNames,
) {
    let steps = || {
        let groups = groups.iter().enumerate();
        groups.flat_map(|(group, steps)| {
            steps.iter().enumerate().map(move |(index, step)| ((group, index), step))
        })
    };
    let positions: HashMap<_, _> = steps().rev().map(|(position, step)| (&*step.name, position)).collect();
    let mut taken = HashSet::new();
    // Argo's validator keeps a loop's `item` in scope for all later steps, so using it there is only
    // doubtful.
    let mut earlier_items = Names::default();
    for (position @ (group, index), step) in steps() {
        let path = path.item(group, "").item(index, &step.name);
        names::check_item(problems, || path.clone(), NameKind::Node, &step.name, &mut taken);
        check_no_task_fields(problems, step, &path);
        for reference in
            call::check_step(problems, context, step, &path, &scope.clone().tolerating(&earlier_items))
        {
            let Some((name, &source)) =
                reference.source("steps").and_then(|name| positions.get_key_value(name))
            else {
                continue;
            };
            if source.0 < group || source == position && reference.is_in_hook {
                continue;
            }
            // Argo's validator takes the steps one by one, as if no two ran side by side.
            let is_accepted = source < position
                || source == position && reference.name.ends_with(".status")
                || reference.form == TagForm::Expression;
            if is_accepted && reference.is_unused {
                continue;
            }
            let kind = if is_accepted { ProblemKind::Doubtful } else { ProblemKind::Invalid };
            let message = format!("the step {} has not ended when this one starts", Quoted(name));
            let problem = problems.report(kind, reference.path, message);
            problem.excerpt = Some(reference.excerpt);
            if source.0 == group && source != position {
                problem.help("steps of one group run side by side; start a new group with `- - name:`");
            }
        }
        earlier_items.add_items(step);
    }
}

fn check_no_task_fields(problems: &mut Problems, step: &Step, path: &Path) {
    for (field, is_unset) in
        [("depends", step.depends.is_empty()), ("dependencies", step.dependencies.is_empty())]
    {
        if !is_unset {
            problems
                .report(ProblemKind::UnknownField, path.field(field), format!("unknown field `{field}`"))
                .help("only the tasks of a dag have it; steps run in the order of their groups");
        }
    }
}
