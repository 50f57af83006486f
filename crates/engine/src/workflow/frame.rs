//! One running steps or DAG template: its steps by name, and which of their results it reads.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use podreeve_model::manifest::{Step, Template};
use podreeve_model::status::NodeId;
use podreeve_template::{
    TagBody, {self},
};
use serde_json::Value;

use super::budget::size_in_memory;
use super::call::BoundCall;
use super::library::TemplateOwner;

pub(super) struct Frame<'a> {
    pub id: NodeId,
    pub name: &'a str,
    pub template: &'a Template,
    pub origin: &'a TemplateOwner,
    lookup: &'a StepIndex,
}

/// What is worked out from the template alone.
#[derive(Debug)]
pub(super) struct StepIndex {
    /// Each step's group, which a task does not have, and its place there.
    steps: HashMap<String, (Option<usize>, usize)>,
    references: OnceCell<Vec<String>>,
    /// The bytes that have been read to find those, until the budget has taken them.
    pub scanned: Cell<usize>,
}

impl StepIndex {
    pub fn new(template: &Template) -> Self {
        let groups = template.steps.iter().flatten().enumerate().map(|(group, steps)| (Some(group), steps));
        let lists = groups.chain(template.dag.iter().map(|dag| (None, &dag.tasks)));
        let steps = lists.flat_map(|(group, steps)| {
            steps.iter().enumerate().map(move |(at, step)| (step.name.clone(), (group, at)))
        });
        Self { steps: steps.collect(), references: OnceCell::new(), scanned: Cell::new(0) }
    }
}

impl<'a> Frame<'a> {
    pub fn new(id: &str, name: &'a str, bound: &'a BoundCall, lookup: &'a StepIndex) -> Self {
        Self { id: id.to_owned(), name, template: &bound.template, origin: &bound.origin, lookup }
    }

    /// The word by which its steps read one another.
    pub fn prefix(&self) -> &'static str {
        if self.template.dag.is_some() { "tasks" } else { "steps" }
    }

    /// A step and the name of its node.
    pub fn step(&self, name: &str) -> Option<(&'a Step, String)> {
        let step = match *self.lookup.steps.get(name)? {
            (Some(group), at) => self.template.steps.as_ref()?.get(group)?.get(at)?,
            (None, at) => self.template.dag.as_ref()?.tasks.get(at)?,
        };
        Some((step, format!("{}.{name}", self.group_name(name).as_deref().unwrap_or(self.name))))
    }

    /// The name of a step's StepGroup node.
    pub fn group_name(&self, step: &str) -> Option<String> {
        Some(format!("{}[{}]", self.name, self.lookup.steps.get(step)?.0?))
    }

    /// Whether anything in the template may read the step's `outputs.result`.
    pub fn reads_result(&self, step: &str) -> bool {
        let wanted = format!("{}.{step}.outputs.result", self.prefix());
        let references = self.lookup.references.get_or_init(|| {
            let mut found = Vec::new();
            let written = serde_json::to_value(self.template).unwrap_or_default();
            self.lookup.scanned.set(size_in_memory(&written));
            collect_references(&written, false, &mut found);
            found.sort();
            found.dedup();
            found
        });
        let ends = wanted.match_indices(['.', '[', '(']).map(|(end, _)| end).chain([wanted.len()]);
        ends.into_iter()
            .any(|end| references.binary_search_by(|path| path.as_str().cmp(&wanted[..end])).is_ok())
    }
}

/// The variables in `value` that are a result, or a map that may hold one.
fn collect_references(value: &Value, is_expression: bool, found: &mut Vec<String>) {
    match value {
        Value::String(text) => {
            // With a tag in a step's name, we cannot tell whose result it means.
            for (root, computed) in [("steps", "steps.{{"), ("tasks", "tasks.{{")] {
                if text.contains(computed) && text.contains(".outputs.result") {
                    found.push(root.into());
                }
            }
            let bare = is_expression.then_some(TagBody::Expression(text));
            for body in podreeve_template::tags(text).map(|tag| tag.body).chain(bare) {
                match body {
                    TagBody::Variable(name) => found.push(name.to_owned()),
                    TagBody::Expression(text) => match podreeve_template::references(text) {
                        Ok(references) => {
                            found.extend(references.into_iter().map(|reference| reference.path))
                        }
                        // It has tags in it, so we cannot tell whose result it means.
                        Err(_) if text.contains("result") => found.extend(["steps".into(), "tasks".into()]),
                        Err(_) => {}
                    },
                }
                found.pop_if(|path| {
                    path.starts_with("inputs.") || path.split('.').nth(3) == Some("parameters")
                });
            }
        }
        Value::Array(values) => values.iter().for_each(|value| collect_references(value, false, found)),
        Value::Object(fields) => {
            let bare = |key: &str| matches!(key, "expression" | "fromExpression" | "parameter");
            fields.iter().for_each(|(key, value)| collect_references(value, bare(key), found));
        }
        _ => {}
    }
}
