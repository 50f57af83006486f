//! Replaces tags and evaluates expressions at one place in a manifest, and counts what that costs.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{self, Parameter};
use podreeve_model::status::names;
use podreeve_template::{Context, Variables};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::env::{Env, Locals, Source};
use super::parameters::{MAX_NESTING, replace_known_tags, tagged_value};
use super::resolver::Resolver;
use super::{globals, siblings};
use crate::workflow::budget::{Budget, size_in_memory};
use crate::workflow::error::WaitOrError;

/// What it costs to start on a parameter's tags, in the budget's steps.
const PARAMETER_STEPS: usize = 20;

pub struct Renderer<'a> {
    resolver: Resolver<'a>,
    env: Option<&'a Env<'a>>,
    fallback: Option<&'a Locals>,
    now: Timestamp,
    /// Random functions give the same values each time that this place is rendered.
    seed: Cell<u64>,
    /// The workflow's parameters whose tags are being replaced, the outermost first.
    open_parameters: Vec<&'a str>,
    /// The variables that the tags in the workflow's parameters have asked for.
    read_by_parameters: RefCell<BTreeSet<String>>,
    is_too_deep: Cell<bool>,
}

impl<'a> Renderer<'a> {
    /// `place` is usually a node's name. With the workflow's UID, it seeds the random functions.
    pub fn new(resolver: Resolver<'a>, env: Option<&'a Env<'a>>, place: &str) -> Self {
        let uid = &resolver.nodes.workflow.metadata.uid;
        let seed = u64::from(names::hash(uid)) << 32 | u64::from(names::hash(place));
        Self {
            resolver,
            env,
            fallback: None,
            now: resolver.nodes.now,
            seed: Cell::new(seed),
            open_parameters: Vec::new(),
            read_by_parameters: RefCell::default(),
            is_too_deep: Cell::new(false),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn budget(&self) -> &'a Budget {
        self.resolver.nodes.budget
    }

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
        let rendered = podreeve_template::render(text, self.context());
        let rendered = self.check_nesting(text).and(rendered)?;
        self.budget().scan(text.len());
        self.budget().render(rendered.len());
        self.check_budget(text).map(|()| rendered)
    }

    /// Fails once the budget is exceeded. The pass then ends the workflow with a message that names the limit.
    fn check_budget(&self, text: &str) -> Result<(), podreeve_template::Error> {
        match self.budget().exceeded() {
            Some(_) => Err(podreeve_template::Error::Limit {
                text: text.into(),
                limit: podreeve_template::EvaluationLimit::Workflow,
            }),
            None => Ok(()),
        }
    }

    fn check_nesting(&self, text: &str) -> Result<(), podreeve_template::Error> {
        let cause = || format!("more than {MAX_NESTING} workflow parameters read one another in a chain");
        match self.is_too_deep.get() {
            true => Err(podreeve_template::Error::Evaluation { text: text.into(), cause: cause() }),
            false => Ok(()),
        }
    }

    /// Evaluates a `when` whose tags have been replaced already.
    pub fn when(&self, text: &str) -> Result<bool, podreeve_template::Error> {
        podreeve_template::when_counted(text, &|steps| self.spend(steps))
    }

    /// A copy of `value` with the tags in all of its strings replaced.
    pub fn render_all<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T, WaitOrError> {
        self.check_budget("{{…}}")?;
        let mut json = serde_json::to_value(value)?;
        let rendered = podreeve_template::render_json(&mut json, self.context());
        self.budget().render(size_in_memory(&json));
        self.check_nesting("{{…}}").and(rendered)?;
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
        text.map(parse).transpose().map_err(|message| WaitOrError::Error(message).within(field))
    }

    /// The value that one of the workflow's parameters has at this place.
    fn parameter_value(&self, parameter: &'a Parameter) -> Option<String> {
        let Some(text) = tagged_value(parameter) else { return parameter.value.clone().map(|value| value.0) };
        if self.open_parameters.len() == MAX_NESTING {
            self.is_too_deep.set(true);
        }
        if self.is_too_deep.get() || self.open_parameters.contains(&&*parameter.name) {
            return None;
        }
        // The seed and the time are the same at every place, so that all steps agree on a generated name.
        let inner = Self {
            fallback: self.fallback,
            now: self.resolver.nodes.workflow.metadata.creation_timestamp.unwrap_or(self.now),
            open_parameters: self.open_parameters.iter().copied().chain([&*parameter.name]).collect(),
            ..Self::new(self.resolver, self.env, &parameter.name)
        };
        self.budget().step(PARAMETER_STEPS);
        let value =
            inner.render(text).unwrap_or_else(|_| replace_known_tags(text, |tag| inner.render(tag).ok()));
        self.read_by_parameters.borrow_mut().extend(inner.read_by_parameters.take());
        self.is_too_deep.set(inner.is_too_deep.get());
        (!self.is_too_deep.get()).then_some(value)
    }

    /// Whether a tag in one of the workflow's parameters has asked for a variable that `is_chosen` accepts.
    pub fn has_parameter_read(&self, is_chosen: impl Fn(&str) -> bool) -> bool {
        self.read_by_parameters.borrow().iter().any(|name| is_chosen(name))
    }

    fn local(&self, locals: &Locals, name: &str) -> Option<Value> {
        let value = locals.get(name)?;
        let input = name.strip_prefix("inputs.parameters.").filter(|_| locals.has_workflow_arguments);
        let arguments = &self.resolver.library.spec.arguments.parameters;
        match input.and_then(|input| manifest::parameter(arguments, input)) {
            Some(argument) if tagged_value(argument).is_some() => {
                self.parameter_value(argument).map(Value::from)
            }
            _ => Some(value),
        }
    }

    fn sources(&self) -> impl Iterator<Item = Source<'a>> {
        let chain = self.env.into_iter().flat_map(Env::sources);
        chain.chain(self.fallback.map(Source::Values))
    }
}

impl Variables for Renderer<'_> {
    fn get(&self, name: &str) -> Option<Value> {
        if self.budget().exceeded().is_some() {
            return None;
        }
        if !self.open_parameters.is_empty() {
            self.read_by_parameters.borrow_mut().insert(name.to_owned());
        }
        let found = self.sources().find_map(|source| match source {
            Source::Values(locals) => self.local(locals, name),
            Source::Siblings(frame) => siblings::get(self.resolver, frame, name, None),
            Source::Hooked { frame, step, node } => {
                siblings::get(self.resolver, frame, name, Some((step, node)))
            }
        });
        let found = found.or_else(|| globals::get(self.resolver, name, |it| self.parameter_value(it)));
        self.budget().scan(found.as_ref().map_or(0, size_in_memory));
        found
    }

    fn spend(&self, steps: usize) {
        self.budget().evaluate(steps);
    }

    fn names(&self, prefix: &str) -> Vec<String> {
        let mut names =
            if prefix.starts_with("workflow") { globals::names(self.resolver) } else { Vec::new() };
        for source in self.sources() {
            match source {
                Source::Values(locals) => names.extend(locals.names(prefix)),
                Source::Siblings(frame) => names.extend(siblings::names(self.resolver, frame, prefix)),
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
