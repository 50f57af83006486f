//! The variables that are visible at one place, as a chain from the innermost source outwards.

use std::collections::BTreeMap;
use std::iter::successors;

use podreeve_model::manifest::{Arguments, Artifact};
use podreeve_template::Variables;
use serde_json::Value;

use crate::workflow::templates::Frame;

/// Variables whose values are known up front.
#[derive(Clone, Debug, Default)]
pub struct Locals {
    values: BTreeMap<String, Value>,
    /// Whether the inputs were given the workflow's arguments, so that their tags are replaced where they are used.
    pub has_workflow_arguments: bool,
}

impl Locals {
    pub(super) fn get(&self, name: &str) -> Option<Value> {
        self.values.get(name).cloned()
    }

    pub(super) fn names(&self, prefix: &str) -> Vec<String> {
        self.values.names(prefix)
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        self.values.insert(name.into(), value.into());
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
pub struct Env<'a> {
    source: Source<'a>,
    outer: Option<&'a Env<'a>>,
    /// The variables at the place from which this steps or DAG template is called.
    caller: Option<&'a Env<'a>>,
    sees_callers: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Values(&'a Locals),
    /// `steps.*` or `tasks.*`.
    Siblings(&'a Frame<'a>),
    /// Within a step's hooks, the step's name means the node that the hooks belong to. In a loop, that is one item.
    Hooked {
        frame: &'a Frame<'a>,
        step: &'a str,
        node: &'a str,
    },
}

impl<'a> Env<'a> {
    fn new(source: Source<'a>, outer: Option<&'a Env<'a>>) -> Self {
        Self { source, outer, caller: None, sees_callers: false }
    }

    pub fn values(locals: &'a Locals, outer: Option<&'a Env<'a>>) -> Self {
        Self::new(Source::Values(locals), outer)
    }

    pub fn siblings(frame: &'a Frame<'a>, outer: &'a Env<'a>) -> Self {
        Self::new(Source::Siblings(frame), Some(outer))
    }

    pub fn hooked(frame: &'a Frame<'a>, step: &'a str, node: &'a str, outer: &'a Env<'a>) -> Self {
        Self::new(Source::Hooked { frame, step, node }, Some(outer))
    }

    pub fn called_from(self, caller: Option<&'a Env<'a>>) -> Self {
        Self { caller, ..self }
    }

    /// Also sees the variables of every steps or DAG template around this place, the nearest first.
    pub fn with_callers(self) -> Self {
        Self { sees_callers: true, ..self }
    }

    pub(super) fn sources(&'a self) -> impl Iterator<Item = Source<'a>> {
        let chain = |env: &'a Self| successors(Some(env), |env| env.outer);
        let caller = move |env: &&'a Self| self.sees_callers.then(|| chain(env).find_map(|it| it.caller))?;
        successors(Some(self), caller).flat_map(chain).map(|env| env.source)
    }
}
