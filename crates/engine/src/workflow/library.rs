//! Finding templates, and keeping the referenced ones in the status so that a run never sees them change.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use podreeve_model::manifest::{
    Hook, Kind, Step, Template, TemplateRef, Templates, WorkflowSpec, {self},
};
use podreeve_model::status::Node;
use serde_json::Value;

use super::frame::Frame;
use super::{ObjectKind, Pass, Verb, WaitOrError};

/// Templates with the workflow's `templateDefaults` applied, by their key.
pub(super) type Cache = RefCell<HashMap<String, Arc<Template>>>;

/// How a call names its template.
#[derive(Clone, Copy)]
pub(super) enum Callee<'a> {
    Local(&'a str),
    Reference(&'a TemplateRef),
    Inline(&'a Template),
}

impl<'a> Callee<'a> {
    pub fn of_step(step: &'a Step) -> Self {
        match (&step.inline, &step.template_ref) {
            (Some(template), _) => Self::Inline(template),
            (None, Some(reference)) => Self::Reference(reference),
            (None, None) => Self::Local(&step.template),
        }
    }

    pub fn of_hook(hook: &'a Hook) -> Self {
        hook.template_ref.as_ref().map_or(Self::Local(&hook.template), Self::Reference)
    }
}

/// The object in which a template's name is looked up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TemplateOwner {
    Workflow,
    Namespaced(String),
    Cluster(String),
}

impl TemplateOwner {
    pub fn of(frame: Option<&Frame>) -> Self {
        frame.map_or(Self::Workflow, |frame| frame.origin.clone())
    }

    pub fn named(name: &str, cluster_scope: bool) -> Self {
        if cluster_scope { Self::Cluster(name.to_owned()) } else { Self::Namespaced(name.to_owned()) }
    }

    /// As a node's `templateScope` and the keys of `storedTemplates` have it.
    pub fn scope(&self, workflow: &str) -> String {
        match self {
            Self::Workflow => format!("local/{workflow}"),
            Self::Namespaced(name) => format!("namespaced/{name}"),
            Self::Cluster(name) => format!("cluster/{name}"),
        }
    }

    fn key(&self, template: &str) -> String {
        format!("{}/{template}", self.scope(""))
    }

    fn object(&self) -> Option<(Kind, ObjectKind, &str)> {
        match self {
            Self::Workflow => None,
            Self::Namespaced(name) => Some((Kind::WorkflowTemplate, ObjectKind::WorkflowTemplate, name)),
            Self::Cluster(name) => {
                Some((Kind::ClusterWorkflowTemplate, ObjectKind::ClusterWorkflowTemplate, name))
            }
        }
    }

    pub fn describe(&self) -> String {
        self.object().map_or("the workflow".into(), |(kind, _, name)| format!("{kind:?} {name:?}"))
    }
}

/// The referenced objects and templates that a spec can reach.
#[derive(Default)]
pub(super) struct Reached {
    pub objects: Templates,
    templates: Vec<(String, Arc<Template>)>,
}

impl Pass<'_> {
    /// The template that `node` runs, and where that template's own calls are looked up.
    pub(super) fn template_of(
        &self,
        callee: Callee,
        node: &Node,
        caller: TemplateOwner,
    ) -> Result<(Arc<Template>, TemplateOwner), WaitOrError> {
        let (origin, name) = match (callee, &node.template_ref) {
            (Callee::Inline(template), _) => {
                self.budget.scan(super::budget::size_as_json(template));
                return Ok((self.with_defaults(template)?, caller));
            }
            (_, Some(reference)) => {
                (TemplateOwner::named(&reference.name, reference.cluster_scope), &reference.template)
            }
            (_, None) => (caller, &node.template_name),
        };
        let key = origin.key(name);
        if let Some(template) = self.templates.borrow().get(&key) {
            return Ok((template.clone(), origin));
        }
        let written = match origin {
            TemplateOwner::Workflow => self.spec.templates.iter().find(|template| template.name == *name),
            _ => self.workflow.status.stored_templates.get(&key).map(|template| &**template),
        };
        let missing = || WaitOrError::Fault(format!("template {name:?} not found in {}", origin.describe()));
        let written = written.ok_or_else(missing)?;
        // Validation could not follow a name that is worked out at run time. Other faults show when
        // the template runs, but a field that we lack would go unnoticed.
        if origin != TemplateOwner::Workflow
            && let Some(problem) = manifest::unsupported_in(written).first()
        {
            return Err(WaitOrError::Fault(format!("{}: {problem}", origin.describe())));
        }
        let template = self.with_defaults(written)?;
        self.templates.borrow_mut().insert(key, template.clone());
        Ok((template, origin))
    }

    fn with_defaults(&self, template: &Template) -> Result<Arc<Template>, WaitOrError> {
        match &self.spec.template_defaults {
            Some(defaults) => {
                manifest::with_defaults(template, defaults).map(Arc::new).map_err(WaitOrError::Fault)
            }
            None => Ok(Arc::new(template.clone())),
        }
    }

    /// The spec of a WorkflowTemplate or a ClusterWorkflowTemplate, if it exists.
    pub(super) fn fetch(&mut self, origin: &TemplateOwner) -> Result<Option<WorkflowSpec>, WaitOrError> {
        let Some((_, kind, name)) = origin.object() else { return Ok(None) };
        let Some(object) = self.object_request(Verb::Read, kind, name, Value::Null)? else { return Ok(None) };
        let unreadable = |error| WaitOrError::Fault(format!("{} cannot be read: {error}", origin.describe()));
        super::start::refuse(&manifest::unknown_fields::<WorkflowSpec>(&object["spec"], "spec"))
            .map_err(|snag| snag.within(&origin.describe()))?;
        manifest::read_spec(&object["spec"]).map(Some).map_err(unreadable)
    }

    /// Follows every reference in `spec` whose object is named outright. What is missing is left
    /// for validation to report.
    pub(super) fn reach(&mut self, spec: &WorkflowSpec) -> Result<Reached, WaitOrError> {
        let mut pending = Vec::new();
        spec.templates.iter().for_each(|template| calls_of(template, &TemplateOwner::Workflow, &mut pending));
        spec.hooks
            .values()
            .for_each(|hook| note(Callee::of_hook(hook), &TemplateOwner::Workflow, &mut pending));
        let (mut reached, mut seen, mut wait) = (Reached::default(), BTreeSet::new(), None);
        while let Some((origin, name)) = pending.pop() {
            let Some((kind, _, object)) = origin.object() else { continue };
            let object = (kind, object.to_owned());
            if object.1.contains("{{") || !seen.insert((origin.clone(), name.clone())) {
                continue;
            }
            if !reached.objects.contains_key(&object) {
                match self.fetch(&origin) {
                    Ok(spec) => reached.objects.extend(spec.map(|spec| (object.clone(), Arc::new(spec)))),
                    // Carry on, so that the other objects are read side by side.
                    Err(snag @ WaitOrError::Wait(_)) => wait = Some(snag),
                    Err(fault) => return Err(fault),
                }
            }
            // A name that is worked out later can be any of the object's templates.
            let templates = reached.objects.get(&object).into_iter().flat_map(|spec| &spec.templates);
            for template in templates.filter(|template| template.name == name || name.contains("{{")) {
                reached.templates.push((origin.key(&template.name), Arc::new(template.clone())));
                calls_of(template, &origin, &mut pending);
            }
        }
        wait.map_or(Ok(reached), Err)
    }

    pub(super) fn store(&mut self, reached: Reached) {
        for (key, template) in reached.templates {
            self.workflow.status.stored_templates.entry(key).or_insert(template);
        }
    }

    /// Stores the templates behind a reference whose object was not known at the start.
    pub(super) fn store_late_reference(&mut self, reference: &TemplateRef) -> Result<(), WaitOrError> {
        let key = TemplateOwner::named(&reference.name, reference.cluster_scope).key(&reference.template);
        if self.workflow.status.stored_templates.contains_key(&key) {
            return Ok(());
        }
        let step = Step { name: "call".into(), template_ref: Some(reference.clone()), ..Step::default() };
        let caller = Template { name: "caller".into(), steps: Some(vec![vec![step]]), ..Template::default() };
        let spec = WorkflowSpec {
            entrypoint: caller.name.clone(),
            templates: vec![caller],
            ..WorkflowSpec::default()
        };
        let reached = self.reach(&spec)?;
        self.store(reached);
        Ok(())
    }
}

pub(super) fn calls_of(
    template: &Template,
    origin: &TemplateOwner,
    found: &mut Vec<(TemplateOwner, String)>,
) {
    for step in template.calls() {
        note(Callee::of_step(step), origin, found);
        step.hooks.values().for_each(|hook| note(Callee::of_hook(hook), origin, found));
        note(Callee::Local(&step.on_exit), origin, found);
    }
}

pub(super) fn note(callee: Callee, origin: &TemplateOwner, found: &mut Vec<(TemplateOwner, String)>) {
    match callee {
        Callee::Local("") => {}
        Callee::Local(name) => found.push((origin.clone(), name.to_owned())),
        Callee::Reference(to) => {
            found.push((TemplateOwner::named(&to.name, to.cluster_scope), to.template.clone()))
        }
        Callee::Inline(template) => calls_of(template, origin, found),
    }
}
