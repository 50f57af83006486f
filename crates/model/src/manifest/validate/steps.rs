//! The rules for a `steps` template: its names, and what each step may read.

use std::collections::{HashMap, HashSet};

use super::Validator;
use super::names::NameKind;
use super::scope::{Names, VisibleNames};
use super::tags::TagForm;
use crate::manifest::problem::Quoted;
use crate::manifest::{Path, ProblemKind, Step};

impl<'a> Validator<'a> {
    pub(super) fn steps(&mut self, groups: &'a [Vec<Step>], path: &Path, scope: &VisibleNames) {
        let steps = || {
            let groups = groups.iter().enumerate();
            groups.flat_map(|(group, steps)| {
                steps.iter().enumerate().map(move |(index, step)| ((group, index), step))
            })
        };
        let places: HashMap<_, _> = steps().rev().map(|(place, step)| (&*step.name, place)).collect();
        let mut taken = HashSet::new();
        // Argo's validator forgets no loop's items for the steps that follow.
        let mut earlier_items = Names::default();
        for (place @ (group, index), step) in steps() {
            let path = path.item(group, "").item(index, &step.name);
            self.name(|| path.clone(), NameKind::Node, &step.name, &mut taken);
            self.task_fields(step, &path);
            for reading in self.call(step, &path, &scope.clone().tolerating(&earlier_items)) {
                let Some((name, &source)) =
                    reading.source("steps").and_then(|name| places.get_key_value(name))
                else {
                    continue;
                };
                if source.0 < group || source == place && reading.is_in_hook {
                    continue;
                }
                // Argo's validator takes the steps one by one, as if no two ran side by side.
                let is_accepted = source < place
                    || source == place && reading.name.ends_with(".status")
                    || reading.form == TagForm::Expression;
                let kind = if is_accepted { ProblemKind::Doubtful } else { ProblemKind::Invalid };
                let message = format!("the step {} has not ended when this one starts", Quoted(name));
                let problem = self.report(kind, reading.path, message);
                problem.excerpt = Some(reading.excerpt);
                if source.0 == group && source != place {
                    problem.help("steps of one group run side by side; start a new group with `- - name:`");
                }
            }
            earlier_items.add_items(step);
        }
    }

    fn task_fields(&mut self, step: &Step, path: &Path) {
        for (field, is_unset) in
            [("depends", step.depends.is_empty()), ("dependencies", step.dependencies.is_empty())]
        {
            if !is_unset {
                self.report(ProblemKind::UnknownField, path.field(field), format!("unknown field `{field}`"))
                    .help("only the tasks of a dag have it; steps run in the order of their groups");
            }
        }
    }
}
