//! One running steps or DAG template: its steps by name, and which of their results it reads.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::Value;

use super::call::Bound;
use super::library::Origin;
use super::tree::is_within;
use crate::manifest::{Step, Template};
use crate::status::NodeId;
use crate::template::{self, TagBody};

pub(super) struct Frame<'a> {
    pub id: NodeId,
    pub name: &'a str,
    pub template: &'a Template,
    pub origin: &'a Origin,
    /// Each step with the number of its group; tasks have none.
    steps: HashMap<&'a str, (&'a Step, Option<usize>)>,
    references: OnceCell<Vec<String>>,
}

impl<'a> Frame<'a> {
    pub fn new(id: &str, name: &'a str, bound: &'a Bound) -> Self {
        let template = &*bound.template;
        let groups = template.steps.iter().flatten().enumerate();
        let steps = groups.flat_map(|(index, group)| group.iter().map(move |step| (step, Some(index))));
        let tasks = template.dag.iter().flat_map(|dag| &dag.tasks).map(|task| (task, None));
        let steps = steps.chain(tasks).map(|entry| (entry.0.name.as_str(), entry)).collect();
        Self { id: id.to_owned(), name, template, origin: &bound.origin, steps, references: OnceCell::new() }
    }

    /// The word by which its steps read one another.
    pub fn prefix(&self) -> &'static str {
        if self.template.dag.is_some() { "tasks" } else { "steps" }
    }

    /// A step and the name of its node.
    pub fn step(&self, name: &str) -> Option<(&'a Step, String)> {
        let (step, _) = self.steps.get(name)?;
        Some((step, format!("{}.{name}", self.group_name(name).as_deref().unwrap_or(self.name))))
    }

    /// The name of a step's StepGroup node.
    pub fn group_name(&self, step: &str) -> Option<String> {
        Some(format!("{}[{}]", self.name, self.steps.get(step)?.1?))
    }

    /// Whether anything in the template may read the step's `outputs.result`.
    pub fn reads_result(&self, step: &str) -> bool {
        let wanted = format!("{}.{step}.outputs.result", self.prefix());
        let references = self.references.get_or_init(|| {
            let mut found = Vec::new();
            collect_references(&serde_json::to_value(self.template).unwrap_or_default(), false, &mut found);
            found
        });
        references.iter().any(|path| is_within(&wanted, path))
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
            for body in template::tags(text).map(|tag| tag.body).chain(bare) {
                match body {
                    TagBody::Variable(name) => found.push(name.to_owned()),
                    TagBody::Expression(text) => match template::references(text) {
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
