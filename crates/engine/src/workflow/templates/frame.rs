//! One running steps or DAG template: its steps by name, and which of their results it reads.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use podreeve_model::manifest::{Step, Template};
use podreeve_model::status::node_name;
use podreeve_template::TagBody;
use serde_json::Value;

use super::callee::TemplateOwner;
use crate::workflow::budget::size_in_memory;

pub struct Frame<'a> {
    /// The id and the name of the steps or DAG node.
    pub id: &'a str,
    pub name: &'a str,
    pub template: &'a Template,
    /// Where the templates that its steps call are looked up.
    pub owner: &'a TemplateOwner,
    pub step_index: &'a StepIndex,
}

/// What is worked out from the template alone.
#[derive(Debug)]
pub struct StepIndex {
    /// Each step's group and its position in that group. A task has no group.
    steps: HashMap<String, (Option<usize>, usize)>,
    /// The variables in the template that may read a step's result, sorted.
    references: OnceCell<Vec<String>>,
    /// The bytes that were read to find the references, until the caller adds them to the budget.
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
    /// The first word of the variables by which its steps read one another.
    pub fn prefix(&self) -> &'static str {
        if self.template.dag.is_some() { "tasks" } else { "steps" }
    }

    /// A step and the name of its node.
    pub fn step(&self, name: &str) -> Option<(&'a Step, String)> {
        let step = match *self.step_index.steps.get(name)? {
            (Some(group), at) => self.template.steps.as_ref()?.get(group)?.get(at)?,
            (None, at) => self.template.dag.as_ref()?.tasks.get(at)?,
        };
        Some((step, node_name::child(self.group_name(name).as_deref().unwrap_or(self.name), name)))
    }

    /// The name of a step's StepGroup node.
    pub fn group_name(&self, step: &str) -> Option<String> {
        Some(node_name::step_group(self.name, self.step_index.steps.get(step)?.0?))
    }

    /// Whether anything in the template may read the step's `outputs.result`.
    pub fn reads_result(&self, step: &str) -> bool {
        let wanted = format!("{}.{step}.outputs.result", self.prefix());
        let references = self.step_index.references.get_or_init(|| {
            let mut found = Vec::new();
            let written = serde_json::to_value(self.template).unwrap_or_default();
            self.step_index.scanned.set(size_in_memory(&written));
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
