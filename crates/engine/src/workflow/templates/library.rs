//! The spec that runs, and its templates with `templateDefaults` applied.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use podreeve_model::manifest::{self, RetryStrategy, Template, WorkflowSpec};
use podreeve_model::status::{Node, Status};

use super::callee::{Callee, TemplateOwner};
use crate::workflow::budget::{Budget, size_as_json};
use crate::workflow::error::WaitOrError;

/// Templates with the workflow's `templateDefaults` applied, by their key.
pub type TemplateCache = RefCell<HashMap<String, Arc<Template>>>;

pub struct Library<'a> {
    /// The workflow's own spec, joined with its `workflowTemplateRef` and the controller's defaults.
    pub spec: Arc<WorkflowSpec>,
    pub cache: TemplateCache,
    pub budget: &'a Budget,
}

impl Library<'_> {
    /// The template that `node` runs, and where that template's own calls are looked up.
    pub fn template_of(
        &self,
        status: &Status,
        callee: Callee,
        node: &Node,
        caller: TemplateOwner,
    ) -> Result<(Arc<Template>, TemplateOwner), WaitOrError> {
        let (owner, name) = match (callee, &node.template_ref) {
            (Callee::Inline(template), _) => {
                self.budget.scan(size_as_json(template));
                return Ok((self.with_defaults(template)?, caller));
            }
            (_, Some(reference)) => {
                (TemplateOwner::named(&reference.name, reference.cluster_scope), &reference.template)
            }
            (_, None) => (caller, &node.template_name),
        };
        let key = owner.key(name);
        if let Some(template) = self.cache.borrow().get(&key) {
            return Ok((template.clone(), owner));
        }
        let written = match owner {
            TemplateOwner::Workflow => self.spec.templates.iter().find(|template| template.name == *name),
            _ => status.stored_templates.get(&key).map(|template| &**template),
        };
        let missing = || WaitOrError::Error(format!("template {name:?} not found in {}", owner.describe()));
        let written = written.ok_or_else(missing)?;
        // Validation could not follow a name that is worked out at run time. Other faults show when
        // the template runs, but an unsupported field would go unnoticed.
        if owner != TemplateOwner::Workflow
            && let Some(problem) = manifest::unsupported_in(written).first()
        {
            return Err(WaitOrError::Error(format!("{}: {problem}", owner.describe())));
        }
        let template = self.with_defaults(written)?;
        self.cache.borrow_mut().insert(key, template.clone());
        Ok((template, owner))
    }

    fn with_defaults(&self, template: &Template) -> Result<Arc<Template>, WaitOrError> {
        match &self.spec.template_defaults {
            Some(defaults) => {
                manifest::with_defaults(template, defaults).map(Arc::new).map_err(WaitOrError::Error)
            }
            None => Ok(Arc::new(template.clone())),
        }
    }

    pub fn retry_strategy<'t>(&'t self, template: &'t Template) -> Option<&'t RetryStrategy> {
        template.retry_strategy.as_ref().or(self.spec.retry_strategy.as_ref())
    }
}
