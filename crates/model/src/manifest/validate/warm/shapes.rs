//! Works out, for each template, what its pod depends on and whether it can be warm at all.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::{Value, json};

use super::reads::{self, ALL_INPUTS, Read, Variable};
use super::runs_pod;
use crate::manifest::validate::{RuleContext, json, text};
use crate::manifest::{Fallback, Step, Template, parse_text, with_defaults};

/// Every call of a template looks through this many of its reads, so that the cost does not grow with their product.
const MAX_DIRECT_READS: usize = 32;

/// A template is told from its equals by its address.
pub(super) type TemplateId = *const Template;
type InputId = (TemplateId, String);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WarmKind {
    Ahead,
    Reused,
}

/// What the pods of each template are made of, for one kind of warm pod.
#[derive(Default)]
pub(super) struct Shapes {
    fallbacks: HashMap<TemplateId, Fallback>,
    /// What a pod reads besides its inputs.
    direct: HashMap<TemplateId, Vec<Read>>,
    /// The inputs that a pod depends on, each with the field that reads it in the end. For steps and a DAG, that is the
    /// pod of a step with which they start. Their inputs are known in time for the later ones.
    inputs: HashMap<InputId, Rc<str>>,
}

/// What the workflow's settings and `templateDefaults` add to each template of one kind.
struct Inherited {
    fallback: Option<Fallback>,
    direct: Vec<Read>,
    inputs: HashMap<String, Rc<str>>,
}

impl Shapes {
    pub fn new(templates: &[(RuleContext, &Template)], kind: WarmKind) -> Self {
        let mut shapes = Self::default();
        let Some(spec) = templates.first().map(|(context, _)| context.subject.spec) else { return shapes };
        let volumes: HashMap<_, _> = (spec.volumes.iter())
            .filter_map(|volume| {
                Some((text(volume.get("name")), reads::of_field("volumes", &json(volume)).next()?))
            })
            .collect();
        let pod_reads = |template: &Template| {
            let mut found = reads::of_template(template);
            found.extend(reads::mounted(template).filter_map(|name| volumes.get(name)).cloned());
            found.extend((kind == WarmKind::Ahead).then(|| reads::of_keys(template)).into_iter().flatten());
            found
        };
        let mut by_kind = HashMap::new();
        for &(_, template) in templates.iter().filter(|(_, template)| runs_pod(template)) {
            let field = template.kind().map_or("", |kind| kind.field());
            let inherited = by_kind.entry(field).or_insert_with(|| {
                let blank = serde_json::from_value(json!({field: {}})).unwrap_or_default();
                let defaults = spec.template_defaults.as_ref().and_then(|it| with_defaults(&blank, it).ok());
                let defaults = defaults.unwrap_or(blank);
                let (inputs, direct) = split(pod_reads(&defaults).into_iter().chain(reads::of_spec(spec)));
                Inherited {
                    fallback: fallback(&defaults).or(patch_fallback(&spec.pod_spec_patch)),
                    direct,
                    inputs,
                }
            });
            shapes.add_pod(template, pod_reads(template), inherited);
        }
        shapes.follow_inputs(templates);
        shapes
    }

    pub fn fallback(&self, template: &Template) -> Option<&Fallback> {
        self.fallbacks.get(&id(template))
    }

    pub fn direct_reads(&self, template: &Template) -> &[Read] {
        self.direct.get(&id(template)).map_or(&[], Vec::as_slice)
    }

    /// The field of a pod that depends on this input, if any does.
    pub fn field_reading(&self, template: &Template, input: &str) -> Option<&Rc<str>> {
        self.inputs.get(&(id(template), input.to_owned()))
    }

    fn add_pod(&mut self, template: &Template, own: Vec<Read>, inherited: &Inherited) {
        let is_overridden = |it: &Fallback| *it == Fallback::Daemon && template.daemon == Some(false);
        let fallback = fallback(template).or(inherited.fallback.clone().filter(|it| !is_overridden(it)));
        self.fallbacks.extend(fallback.map(|fallback| (id(template), fallback)));

        let (inputs, mut direct) = split(own.into_iter());
        direct.extend(inherited.direct.iter().cloned());
        self.direct.insert(id(template), direct);
        let declared = template.inputs.parameters.iter().map(|input| &*input.name).chain([ALL_INPUTS]);
        let from_above =
            declared.filter_map(|name| Some((name.to_owned(), inherited.inputs.get(name)?.clone())));
        self.inputs.extend(from_above.chain(inputs).map(|(name, field)| ((id(template), name), field)));
    }

    /// Marks each input from which the value of a marked input is made.
    fn follow_inputs(&mut self, templates: &[(RuleContext, &Template)]) {
        let mut sources: HashMap<InputId, Vec<InputId>> = HashMap::new();
        for &(context, template) in templates {
            let mut add = |to: InputId, from: Vec<Variable>| {
                let inputs = from.into_iter().filter_map(|variable| match variable {
                    Variable::Input(name) => Some((id(template), name)),
                    Variable::OfStep(_) | Variable::GlobalOutput | Variable::Item | Variable::OwnName => None,
                });
                sources.entry(to).or_default().extend(inputs);
            };
            for input in &template.inputs.parameters {
                add((id(template), input.name.clone()), reads::variables_in(&json(input)));
                add((id(template), ALL_INPUTS.into()), vec![Variable::Input(input.name.clone())]);
            }
            for step in first_calls(template) {
                let Some(callee) = context.callee_of(step) else { continue };
                for argument in &step.arguments.parameters {
                    add((id(callee), argument.name.clone()), reads::variables_in(&json(argument)));
                }
            }
        }
        // In the order of the templates and their inputs, so that a report names the same field each time.
        let declared = templates.iter().flat_map(|&(_, template)| {
            let names = template.inputs.parameters.iter().map(|input| &*input.name).chain([ALL_INPUTS]);
            names.map(move |name| (id(template), name.to_owned()))
        });
        let mut marked: Vec<_> = declared
            .filter_map(|input| self.inputs.get(&input).cloned().map(|field| (input, field)))
            .collect();
        while let Some((input, field)) = marked.pop() {
            for source in sources.remove(&input).into_iter().flatten() {
                self.inputs.entry(source.clone()).or_insert_with(|| field.clone());
                marked.push((source, field.clone()));
            }
        }
    }
}

pub(super) fn id(template: &Template) -> TemplateId {
    template
}

/// The inputs among `reads`, each with a field that reads it, and the first of the others.
fn split(reads: impl Iterator<Item = Read>) -> (HashMap<String, Rc<str>>, Vec<Read>) {
    let (mut inputs, mut direct) = (HashMap::new(), Vec::<Read>::new());
    for read in reads {
        if let Variable::Input(name) = read.variable {
            inputs.entry(name).or_insert(read.field);
        } else if direct.len() < MAX_DIRECT_READS && direct.iter().all(|it| it.variable != read.variable) {
            direct.push(read);
        }
    }
    (inputs, direct)
}

fn first_calls(template: &Template) -> impl Iterator<Item = &Step> {
    let tasks = template.dag.iter().flat_map(|dag| &dag.tasks);
    let steps = template.steps.iter().flatten().take(1).flatten();
    steps.chain(tasks.filter(|task| task.depends.is_empty() && task.dependencies.is_empty()))
}

fn fallback(template: &Template) -> Option<Fallback> {
    let set = template.container_set.as_ref().map(json);
    (template.fallback())
        .or_else(|| set.as_ref().and_then(Value::as_object).and_then(Fallback::of_container))
        .or_else(|| patch_fallback(&template.pod_spec_patch))
}

fn patch_fallback(patch: &str) -> Option<Fallback> {
    Fallback::of_pod(&parse_text(patch).ok()?)
}
