//! Chooses a workflow's artifact repository once, before its first step.

use std::collections::BTreeSet;

use podreeve_model::config::Config;
use podreeve_model::manifest::{self, Artifact, CHECKPOINT, Location, REPOSITORIES, Template};
use podreeve_model::status::{ChosenRepository, Node, Status};

use super::repository::ArtifactRepository;
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::requests::{ObjectKind, ObjectRequests};
use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::{Callee, Library, TemplateOwner};
use crate::workflow::variables::{Renderer, Resolver};

const DEFAULT_KEY_ANNOTATION: &str = "workflows.argoproj.io/default-artifact-repository";

/// Stores the repository in the status, and refuses a workflow that needs one and has none.
pub fn choose_repository(
    nodes: &mut NodeStore,
    library: &Library,
    requests: &mut ObjectRequests,
    config: &Config,
) -> Result<(), WaitOrError> {
    if nodes.workflow.status.artifact_repository_ref.is_none() {
        let chosen = read_repository(Resolver::new(nodes, library), requests, config)?;
        nodes.workflow.status.artifact_repository_ref = Some(chosen);
        nodes.mark_urgent();
    }
    let status = &nodes.workflow.status;
    let repository = ArtifactRepository::new(status, &library.spec, config);
    let Err(missing) = repository.location() else { return Ok(()) };
    first_user(repository, library, status).map_or(Ok(()), |user| Err(missing.within(&user)))
}

/// The repository that `artifactRepositoryRef` names, or else the namespace's default, or else the controller's.
fn read_repository(
    resolver: Resolver,
    requests: &mut ObjectRequests,
    config: &Config,
) -> Result<ChosenRepository, WaitOrError> {
    let asked = Renderer::new(resolver, None, REPOSITORIES)
        .render_all(&resolver.library.spec.artifact_repository_ref)?;
    let reference = asked.clone().unwrap_or_default();
    let name = if reference.config_map.is_empty() { REPOSITORIES } else { &reference.config_map };
    let map = requests.read(ObjectKind::ConfigMap, name)?;
    let annotated = map.and_then(|map| map["metadata"]["annotations"][DEFAULT_KEY_ANNOTATION].as_str());
    let key = Some(reference.key.as_str()).filter(|key| !key.is_empty()).or(annotated);
    let invalid =
        |reason: &str| WaitOrError::Error(format!("artifact repository: ConfigMap {name:?} {reason}"));
    let (map, key) = match (map, key) {
        (Some(map), Some(key)) => (map, key),
        (None, _) if asked.is_some() && !config.keeps_artifacts_locally => {
            return Err(invalid("does not exist in the workflow's namespace"));
        }
        (Some(_), None) if asked.is_some() => {
            return Err(invalid(&format!("needs the annotation {DEFAULT_KEY_ANNOTATION}, or name a `key`")));
        }
        _ => {
            let artifact_repository = config.artifact_repository.clone().unwrap_or_default();
            return Ok(ChosenRepository {
                default: true,
                artifact_repository,
                ..ChosenRepository::default()
            });
        }
    };
    let text = map["data"][key].as_str().ok_or_else(|| invalid(&format!("has no key {key:?}")))?;
    let artifact_repository = manifest::parse_text(text)
        .and_then(|value| serde_path_to_error::deserialize(&value).map_err(|error| error.to_string()))
        .map_err(|reason| invalid(&format!("has no repository under {key:?}: {reason}")))?;
    Ok(ChosenRepository {
        config_map: name.into(),
        key: key.into(),
        namespace: resolver.nodes.workflow.metadata.namespace.clone(),
        default: false,
        artifact_repository,
    })
}

/// A template that may run and needs the repository. One whose name is worked out later is not
/// seen here, and is refused when it is called.
fn first_user(repository: ArtifactRepository, library: &Library, status: &Status) -> Option<String> {
    if library.spec.arguments.artifacts.iter().any(is_key_only) {
        return Some("arguments.artifacts".into());
    }
    let (mut pending, mut seen) = (Vec::new(), BTreeSet::new());
    let roots = [&library.spec.entrypoint, &library.spec.on_exit].map(|name| Callee::Local(name));
    for callee in roots.into_iter().chain(library.spec.hooks.values().map(Callee::of_hook)) {
        callee.collect_names(&TemplateOwner::Workflow, &mut pending);
    }
    while let Some((owner, name)) = pending.pop() {
        let node = Node { template_name: name.clone(), ..Node::default() };
        if seen.insert((owner.clone(), name.clone()))
            && let Ok((template, owner)) = library.template_of(status, Callee::Local(&name), &node, owner)
        {
            if has_checkpoint(&template) {
                return Some(format!("template {name:?}: {CHECKPOINT}"));
            } else if is_needed(repository, &template) {
                return Some(format!("template {name:?}"));
            }
            Callee::Inline(&template).collect_names(&owner, &mut pending);
        }
    }
    None
}

fn is_needed(repository: ArtifactRepository, template: &Template) -> bool {
    if template.steps.is_some() || template.dag.is_some() || template.suspend.is_some() {
        return template.calls().any(|step| {
            step.arguments.artifacts.iter().any(is_key_only)
                || step.inline.as_ref().is_some_and(|inline| is_needed(repository, inline))
        });
    }
    let needs = repository.stores_logs(template)
        || template.inputs.artifacts.iter().any(|input| !input.optional && is_key_only(input))
        || template.outputs.artifacts.iter().any(|output| !output.location().has_bucket());
    needs && !template.archive_location.as_ref().is_some_and(Location::has_bucket)
}

fn has_checkpoint(template: &Template) -> bool {
    template.has_checkpoint()
        || template.calls().filter_map(|step| step.inline.as_deref()).any(has_checkpoint)
}

fn is_key_only(artifact: &Artifact) -> bool {
    artifact.location().is_key_only()
}
