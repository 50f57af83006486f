//! How a call names its template, and the object in which that name is looked up.

use podreeve_model::manifest::{Hook, Kind, Step, Template, TemplateRef};

use crate::workflow::interface::requests::ObjectKind;

/// How a call names its template.
#[derive(Clone, Copy)]
pub enum Callee<'a> {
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

    /// Adds the template's name to `found`. An inline template has none, so the names that it calls are added.
    pub fn collect_names(self, owner: &TemplateOwner, found: &mut Vec<(TemplateOwner, String)>) {
        match self {
            Self::Local("") => {}
            Self::Local(name) => found.push((owner.clone(), name.to_owned())),
            Self::Reference(to) => {
                found.push((TemplateOwner::named(&to.name, to.cluster_scope), to.template.clone()))
            }
            Self::Inline(template) => {
                for step in template.calls() {
                    Callee::of_step(step).collect_names(owner, found);
                    step.hooks.values().for_each(|hook| Callee::of_hook(hook).collect_names(owner, found));
                    Callee::Local(&step.on_exit).collect_names(owner, found);
                }
            }
        }
    }
}

/// The object in which a template's name is looked up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TemplateOwner {
    Workflow,
    Namespaced(String),
    Cluster(String),
}

impl TemplateOwner {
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

    pub fn key(&self, template: &str) -> String {
        format!("{}/{template}", self.scope(""))
    }

    pub fn object(&self) -> Option<(Kind, ObjectKind, &str)> {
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
