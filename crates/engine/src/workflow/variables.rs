//! What a tag can read at one place in a manifest.
//!
//! Values are looked up when a tag asks for them, so a task's cost does not grow with its DAG.

use std::cell::Cell;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{
    Arguments, Artifact, {self},
};
use podreeve_model::status::names;
use podreeve_template::{
    Context, Variables, {self},
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::budget::size_in_memory;
use super::frame::Frame;
use super::{Pass, WaitOrError};

/// Variables whose values are known up front.
#[derive(Clone, Debug, Default)]
pub(super) struct Locals(BTreeMap<String, Value>);

impl Locals {
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn set_inputs(&mut self, inputs: Option<&Arguments>) {
        let parameters = inputs.map_or(&[][..], |inputs| &inputs.parameters);
        for parameter in parameters {
            let value = parameter.value.as_deref().unwrap_or_default();
            self.set(format!("inputs.parameters.{}", parameter.name), value);
        }
        self.set("inputs.parameters", podreeve_template::go_json(parameters));
        self.set_input_artifacts(inputs.map_or(&[], |inputs| &inputs.artifacts));
    }

    pub fn set_input_artifacts(&mut self, artifacts: &[Artifact]) {
        for artifact in artifacts {
            self.set(format!("inputs.artifacts.{}", artifact.name), serde_json::json!(artifact));
            self.set(format!("inputs.artifacts.{}.path", artifact.name), artifact.path.as_str());
        }
    }
}

/// A chain of sources, the innermost first. The workflow's own variables are behind them all.
#[derive(Clone, Copy)]
pub(super) struct Env<'a> {
    source: Source<'a>,
    outer: Option<&'a Env<'a>>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Values(&'a Locals),
    /// `steps.*` or `tasks.*`.
    Siblings(&'a Frame<'a>),
    /// In its hooks, a step's name stands for the one node that they hang on, also in a loop.
    Hooked {
        frame: &'a Frame<'a>,
        step: &'a str,
        node: &'a str,
    },
}

impl<'a> Env<'a> {
    pub fn values(locals: &'a Locals, outer: Option<&'a Env<'a>>) -> Self {
        Self { source: Source::Values(locals), outer }
    }

    pub fn siblings(frame: &'a Frame<'a>, outer: &'a Env<'a>) -> Self {
        Self { source: Source::Siblings(frame), outer: Some(outer) }
    }

    pub fn hooked(frame: &'a Frame<'a>, step: &'a str, node: &'a str, outer: &'a Env<'a>) -> Self {
        Self { source: Source::Hooked { frame, step, node }, outer: Some(outer) }
    }
}

/// Replaces tags and evaluates expressions at one place.
pub(super) struct Scope<'a> {
    pass: &'a Pass<'a>,
    env: Option<&'a Env<'a>>,
    fallback: Option<&'a Locals>,
    now: Timestamp,
    /// Random functions give the same values each time that this place is rendered.
    seed: Cell<u64>,
}

impl Pass<'_> {
    /// The variables for the node named `node`.
    pub(super) fn variables<'s>(&'s self, env: Option<&'s Env<'s>>, node: &str) -> Scope<'s> {
        let seed = u64::from(names::hash(&self.workflow.metadata.uid)) << 32 | u64::from(names::hash(node));
        Scope { pass: self, env, fallback: None, now: self.world.now, seed: Cell::new(seed) }
    }
}

impl<'a> Scope<'a> {
    /// Adds variables behind those of the chain.
    pub fn or(self, fallback: &'a Locals) -> Self {
        Self { fallback: Some(fallback), ..self }
    }

    pub fn at(self, now: Timestamp) -> Self {
        Self { now, ..self }
    }

    pub fn context(&self) -> Context<'_> {
        // An odd multiplier keeps the seeds of neighbouring nodes' values apart.
        let seed = self.seed.replace(self.seed.get().wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1));
        Context { variables: self, now: self.now, seed }
    }

    pub fn render(&self, text: &str) -> Result<String, podreeve_template::Error> {
        self.check_budget(text)?;
        let rendered = podreeve_template::render(text, self.context())?;
        self.pass.budget.scan(text.len());
        self.pass.budget.render(rendered.len());
        self.check_budget(text).map(|()| rendered)
    }

    /// The pass then ends the workflow, by the name of the limit that it has met.
    fn check_budget(&self, text: &str) -> Result<(), podreeve_template::Error> {
        match self.pass.budget.exceeded() {
            Some(_) => Err(podreeve_template::Error::Limit {
                text: text.into(),
                limit: podreeve_template::Limit::Workflow,
            }),
            None => Ok(()),
        }
    }

    /// A `when` whose tags are replaced.
    pub fn when(&self, text: &str) -> Result<bool, podreeve_template::Error> {
        podreeve_template::when_counted(text, &|steps| self.spend(steps))
    }

    /// A copy of `value` with the tags in all of its strings replaced.
    pub fn render_all<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T, WaitOrError> {
        self.check_budget("{{…}}")?;
        let mut json = serde_json::to_value(value)?;
        let rendered = podreeve_template::render_json(&mut json, self.context());
        self.pass.budget.render(size_in_memory(&json));
        rendered?;
        Ok(serde_json::from_value(json)?)
    }

    /// A field that holds an expression without braces, in which Argo allows tags too.
    pub fn evaluate(&self, expression: &str) -> Result<Value, podreeve_template::Error> {
        podreeve_template::evaluate(&self.render(expression)?, self.context())
    }

    pub fn holds(&self, expression: &str) -> Result<bool, podreeve_template::Error> {
        podreeve_template::evaluate_bool(&self.render(expression)?, self.context())
    }

    /// A field that holds a duration, if it is filled in.
    pub fn duration(&self, field: &str, text: Option<&str>) -> Result<Option<SignedDuration>, WaitOrError> {
        self.parse(field, text, manifest::parse_duration)
    }

    /// A field that holds a number, if it is filled in.
    pub fn number<T: std::str::FromStr>(
        &self,
        field: &str,
        text: Option<&str>,
    ) -> Result<Option<T>, WaitOrError> {
        self.parse(field, text, |text| {
            text.parse().map_err(|_| format!("{text:?} is not a number that fits here"))
        })
    }

    fn parse<T>(
        &self,
        field: &str,
        text: Option<&str>,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, WaitOrError> {
        let text =
            self.render(text.unwrap_or_default()).map_err(|error| WaitOrError::from(error).within(field))?;
        let text = Some(text.trim()).filter(|text| !text.is_empty());
        text.map(parse).transpose().map_err(|message| WaitOrError::Fault(message).within(field))
    }

    fn sources(&self) -> impl Iterator<Item = Source<'a>> {
        let chain = std::iter::successors(self.env, |env| env.outer).map(|env| env.source);
        chain.chain(self.fallback.map(Source::Values))
    }
}

impl Variables for Scope<'_> {
    fn get(&self, name: &str) -> Option<Value> {
        if self.pass.budget.exceeded().is_some() {
            return None;
        }
        let found = self.sources().find_map(|source| match source {
            Source::Values(locals) => locals.0.get(name).cloned(),
            Source::Siblings(frame) => self.pass.sibling(frame, name, None),
            Source::Hooked { frame, step, node } => self.pass.sibling(frame, name, Some((step, node))),
        });
        let found = found.or_else(|| self.pass.global(name));
        self.pass.budget.scan(found.as_ref().map_or(0, size_in_memory));
        found
    }

    fn spend(&self, steps: usize) {
        self.pass.budget.evaluate(steps);
    }

    fn names(&self, prefix: &str) -> Vec<String> {
        let mut names = if prefix.starts_with("workflow") { self.pass.global_names() } else { Vec::new() };
        for source in self.sources() {
            match source {
                Source::Values(locals) => names.extend(locals.0.names(prefix)),
                Source::Siblings(frame) => names.extend(self.pass.sibling_names(frame, prefix)),
                Source::Hooked { .. } => {}
            }
        }
        names.retain(|name| {
            name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('.')) && self.get(name).is_some()
        });
        names.sort();
        names.dedup();
        names
    }
}
