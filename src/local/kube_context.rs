//! Refuses a run that would act on a cluster, unless the user has named a kube context for it.

use std::collections::BTreeSet;

use kube::config::Kubeconfig;
use podreeve_model::config::Config;
use podreeve_model::manifest::{self, Hook, Kind, Template, TemplateRef, WorkflowSpec};
use podreeve_model::status::Workflow;
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum KubeContextError {
    #[error(
        "template {0:?} is a resource template, which acts on a Kubernetes cluster; \
         pass --kube-context NAME to let it act on that context's"
    )]
    NoContext(String),
    #[error("your kubeconfig has no context {0:?}")]
    UnknownContext(String),
    #[error("cannot read your kubeconfig: {0}")]
    Kubeconfig(String),
}

/// The object that a template is in, or `None` for the workflow itself.
type TemplateOwner<'a> = Option<(Kind, &'a str)>;

pub fn check(
    workflow: &Workflow,
    objects: &[Value],
    config: &Config,
    context: Option<&str>,
) -> Result<(), KubeContextError> {
    let Some(context) = context else {
        return first_resource(workflow, objects, config)
            .map_or(Ok(()), |name| Err(KubeContextError::NoContext(name)));
    };
    let kubeconfig = Kubeconfig::read().map_err(|error| KubeContextError::Kubeconfig(error.to_string()))?;
    match kubeconfig.contexts.iter().any(|known| known.name == context) {
        true => Ok(()),
        false => Err(KubeContextError::UnknownContext(context.into())),
    }
}

/// The name of a resource template that the run can reach. An invalid spec gives `None`, and the engine refuses it.
fn first_resource(workflow: &Workflow, objects: &[Value], config: &Config) -> Option<String> {
    let library: Vec<_> = objects.iter().filter_map(template_object).collect();
    let own = workflow.spec.as_ref().ok()?;
    let base = own.workflow_template_ref.as_ref().and_then(|to| {
        let owner = (Kind::of_template(to.cluster_scope), to.name.as_str());
        library.iter().find(|(known, _)| *known == owner).map(|(_, spec)| spec)
    });
    let defaults = config.workflow_defaults.as_ref().map(|defaults| &defaults.spec);
    let spec = manifest::join_specs(own, base, defaults).ok()?;

    let mut pending = vec![(None, spec.entrypoint.as_str()), (None, &spec.on_exit)];
    pending.extend(spec.hooks.values().map(|hook| of_hook(hook, None)));
    let mut seen = BTreeSet::new();
    // A name with a tag in it can turn out to be any name.
    let fits = |name: &str, written: &str| name == written || written.contains("{{");
    while let Some((owner, name)) = pending.pop() {
        if !seen.insert((owner, name)) {
            continue;
        }
        let owners = library.iter().filter_map(|(known, spec)| {
            owner.filter(|(kind, name)| *kind == known.0 && fits(known.1, name)).map(|_| (Some(*known), spec))
        });
        for (owner, spec) in owners.chain(owner.is_none().then_some((None, &spec))) {
            for template in spec.templates.iter().filter(|template| fits(&template.name, name)) {
                if visit_calls(template, owner, &mut pending) {
                    return Some(template.name.clone());
                }
            }
        }
    }
    None
}

fn template_object(object: &Value) -> Option<((Kind, &str), WorkflowSpec)> {
    let kind = Kind::deserialize(&object["kind"]).ok().filter(|kind| kind.is_template())?;
    Some((
        (kind, object["metadata"]["name"].as_str()?),
        podreeve_model::manifest::read_spec(&object["spec"]).ok()?,
    ))
}

/// Adds the templates that `template` calls to `found`. Returns whether it, or a template inline in it, is a
/// resource template.
fn visit_calls<'a>(
    template: &'a Template,
    owner: TemplateOwner<'a>,
    found: &mut Vec<(TemplateOwner<'a>, &'a str)>,
) -> bool {
    template.resource.is_some()
        || template.calls().any(|step| {
            found.extend([callee(&step.template, step.template_ref.as_ref(), owner), (owner, &step.on_exit)]);
            found.extend(step.hooks.values().map(|hook| of_hook(hook, owner)));
            step.inline.as_ref().is_some_and(|inline| visit_calls(inline, owner, found))
        })
}

fn of_hook<'a>(hook: &'a Hook, owner: TemplateOwner<'a>) -> (TemplateOwner<'a>, &'a str) {
    callee(&hook.template, hook.template_ref.as_ref(), owner)
}

fn callee<'a>(
    name: &'a str,
    reference: Option<&'a TemplateRef>,
    owner: TemplateOwner<'a>,
) -> (TemplateOwner<'a>, &'a str) {
    reference
        .map_or((owner, name), |to| (Some((Kind::of_template(to.cluster_scope), &to.name)), &to.template))
}
