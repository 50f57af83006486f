//! The variables that a tag may name at each place in a spec.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use super::library::{Library, with_inline};
use super::{SpecAndPath, SubmitState, has_tag};
use crate::manifest::TemplateKind::{Container, ContainerSet, Dag, Data, Resource, Script, Steps, Suspend};
use crate::manifest::{Step, Template};

/// A name splits into at most this many parts, which bounds the tree's depth.
const MAX_PARTS: usize = 8;

/// Dotted names as a tree of their parts.
#[derive(Clone, Default)]
pub(super) struct Names {
    /// Steps that call the same template share its names.
    pub children: BTreeMap<String, Rc<Names>>,
    is_value: bool,
    /// What lies below is known only at run time.
    is_open: bool,
}

pub(super) enum NameLookup<'a> {
    Value,
    /// A part of longer names, or a way into a value: an expression can read it, a plain tag cannot.
    Structure,
    /// The first `known` bytes lead to `parent`, which lacks the next part.
    Missing {
        known: usize,
        parent: &'a Names,
    },
}

impl Names {
    fn entry(&mut self, name: &str) -> &mut Self {
        name.splitn(MAX_PARTS, '.')
            .fold(self, |node, part| Rc::make_mut(node.children.entry(part.to_owned()).or_default()))
    }

    fn add(&mut self, name: &str) {
        self.entry(name).is_value = true;
    }

    fn open(&mut self, name: &str) {
        self.entry(name).is_open = true;
    }

    /// Adds a name that the user chose. A name with a tag may become anything, so it opens all of `parent`.
    fn declare(&mut self, parent: &str, name: &str) {
        if has_tag(name) { self.open(parent) } else { self.add(&format!("{parent}.{name}")) }
    }

    pub fn lookup(&self, name: &str) -> NameLookup<'_> {
        let (mut node, mut known) = (self, 0);
        for part in name.splitn(MAX_PARTS, '.') {
            node = match node.children.get(part) {
                Some(child) if child.is_open => return NameLookup::Value,
                Some(child) => child,
                None if node.is_value && node.children.is_empty() => return NameLookup::Structure,
                None => return NameLookup::Missing { known, parent: node },
            };
            known += part.len() + 1;
        }
        if node.is_value { NameLookup::Value } else { NameLookup::Structure }
    }

    pub fn of_workflow(subject: &SpecAndPath, library: &Library) -> Self {
        let SpecAndPath { spec, submit_state, .. } = *subject;
        let mut names = Self::default();
        for name in ["steps.name", "tasks.name", "node.name"] {
            names.add(name);
        }
        let workflow = names.entry("workflow");
        for name in "name namespace uid mainEntrypoint serviceAccountName status duration".split(' ') {
            workflow.add(name);
        }
        workflow.open("creationTimestamp");
        workflow.open("scheduledTime");
        if spec.priority.is_some() {
            workflow.add("priority");
        }
        if !spec.on_exit.is_empty() || !spec.hooks.is_empty() || submit_state == SubmitState::Template {
            workflow.add("failures");
        }
        for whole in ["parameters", "labels", "annotations"] {
            workflow.add(whole);
            workflow.declare(whole, "json");
        }
        for parameter in &spec.arguments.parameters {
            workflow.declare("parameters", &parameter.name);
        }
        if submit_state == SubmitState::Template {
            workflow.open("parameters");
        }
        workflow.add_metadata(subject);
        workflow.add_global_outputs(library);
        names
    }

    fn add_metadata(&mut self, subject: &SpecAndPath) {
        for field in ["labels", "annotations"] {
            let Some(metadata) = subject.metadata else {
                self.open(field);
                continue;
            };
            // Controllers and clients add their own, under `workflows.argoproj.io/`.
            self.open(&format!("{field}.workflows.argoproj"));
            let keys = metadata[field].as_object().into_iter().flat_map(|entries| entries.keys());
            keys.for_each(|key| self.declare(field, key));
        }
        if let Some(added) = &subject.spec.workflow_metadata {
            added.labels.keys().chain(added.labels_from.keys()).for_each(|key| self.declare("labels", key));
            added.annotations.keys().for_each(|key| self.declare("annotations", key));
        }
    }

    fn add_global_outputs(&mut self, library: &Library) {
        if library.is_incomplete {
            return self.open("outputs");
        }
        let templates = library.reached.iter().flat_map(|callee| with_inline(callee.template));
        for Template { outputs, .. } in templates.chain(library.defaults(None)) {
            let parameters =
                outputs.parameters.iter().map(|output| ("outputs.parameters", &*output.global_name));
            let artifacts =
                outputs.artifacts.iter().map(|output| ("outputs.artifacts", &*output.global_name));
            for (parent, name) in parameters.chain(artifacts).filter(|(_, name)| !name.is_empty()) {
                self.declare(parent, name);
            }
        }
    }

    pub fn of_cron_workflow() -> Self {
        let mut names = Self::any_of(&["cronworkflow.labels", "cronworkflow.annotations"]);
        for name in ["name", "namespace", "lastScheduledTime", "failed", "succeeded"] {
            names.declare("cronworkflow", name);
        }
        names
    }

    /// What Argo's validator lets through anywhere, although it has a value only in some places.
    pub fn tolerated() -> Self {
        Self::any_of(&["outputs", "node", "cronworkflow"])
    }

    pub fn any_of(roots: &[&str]) -> Self {
        let mut names = Self::default();
        roots.iter().for_each(|root| names.open(root));
        names
    }

    /// Adds the variables that a template, or its defaults, defines for its own use.
    pub fn add_template(&mut self, template: &Template) {
        if matches!(template.kind(), Some(Container | ContainerSet | Script | Resource | Data)) {
            self.add("pod.name");
        }
        self.add("inputs.parameters");
        for input in &template.inputs.parameters {
            self.declare("inputs.parameters", &input.name);
        }
        for input in &template.inputs.artifacts {
            let name = &input.name;
            self.declare("inputs.artifacts", name);
            if !input.path.is_empty() {
                self.declare("inputs.artifacts", &format!("{name}.path"));
            }
        }
        for output in &template.outputs.parameters {
            if output.value_from.as_ref().is_some_and(|from| !from.path.is_empty()) {
                self.declare("outputs.parameters", &format!("{}.path", output.name));
            }
        }
        for output in template.outputs.artifacts.iter().filter(|output| !output.path.is_empty()) {
            self.declare("outputs.artifacts", &format!("{}.path", output.name));
        }
    }

    /// Puts `names` below `steps.NAME` or `tasks.NAME`.
    pub fn add_step(&mut self, root: &str, step: &str, names: Rc<Self>) {
        self.entry(root).children.insert(step.to_owned(), names);
    }

    /// The variables below `steps.NAME` or `tasks.NAME`. `callee` is the step's template and its defaults, if
    /// known.
    pub fn of_step<'t>(callee: Option<impl Iterator<Item = &'t Template>>, loops: bool) -> Self {
        let Some(callee) = callee else { return Self { is_open: true, ..Self::default() } };
        let mut names = Self::default();
        for name in ["id", "status", "startedAt", "finishedAt", "hostNodeName"] {
            names.add(name);
        }
        if loops {
            names.add("outputs.parameters");
        }
        for template in callee {
            if template.daemon == Some(true) {
                names.add("ip");
            }
            if !matches!(template.kind(), None | Some(Steps | Dag | Suspend | Resource)) {
                names.add("outputs.result");
                names.add("exitCode");
            }
            for output in &template.outputs.parameters {
                names.declare("outputs.parameters", &output.name);
            }
            for output in &template.outputs.artifacts {
                names.declare("outputs.artifacts", &output.name);
            }
        }
        names
    }

    /// Adds what a step's loop defines.
    pub fn add_items(&mut self, step: &Step) {
        if !step.with_param.is_empty() {
            return self.open("item");
        }
        if step.loops() {
            self.add("item");
        }
        for item in &step.with_items {
            match item {
                Value::Object(fields) => fields.keys().for_each(|key| self.declare("item", key)),
                Value::Array(items) => {
                    (0..items.len()).for_each(|index| self.add(&format!("item.[{index}]")))
                }
                Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
            }
        }
    }
}

/// Layers of names, innermost last. An inline template sees those of the step that holds it.
#[derive(Clone)]
pub(super) struct VisibleNames<'a> {
    known: Vec<&'a Names>,
    tolerated: Vec<&'a Names>,
}

impl<'a> VisibleNames<'a> {
    pub fn new(known: &'a Names, tolerated: &'a Names) -> Self {
        Self { known: vec![known], tolerated: vec![tolerated] }
    }

    pub fn with(&self, names: &'a Names) -> Self {
        let mut scope = self.clone();
        scope.known.push(names);
        scope
    }

    pub fn tolerating(mut self, names: &'a Names) -> Self {
        self.tolerated.push(names);
        self
    }

    /// Looks the name up in every layer, and returns the best match.
    pub fn lookup(&self, name: &str) -> NameLookup<'a> {
        let answers = self.known.iter().map(|names| names.lookup(name));
        let best = answers.max_by_key(|answer| match answer {
            NameLookup::Value => usize::MAX,
            NameLookup::Structure => usize::MAX - 1,
            NameLookup::Missing { known, .. } => *known,
        });
        best.unwrap_or(NameLookup::Structure)
    }

    pub fn tolerates(&self, name: &str) -> bool {
        self.tolerated.iter().any(|names| matches!(names.lookup(name), NameLookup::Value))
    }
}
