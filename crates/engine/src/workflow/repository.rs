//! Which repository holds a workflow's artifacts. It is found once, before the first step.

use std::collections::BTreeSet;

use podreeve_model::manifest::{
    Artifact, Location, Template, {self},
};
use podreeve_model::status::{ChosenRepository, Node};
use serde_json::Value;

use super::library::{Callee, TemplateOwner, calls_of, note};
use super::{ObjectKind, Pass, Verb, WaitOrError};

const CONFIG_MAP: &str = "artifact-repositories";
const DEFAULT_KEY_ANNOTATION: &str = "workflows.argoproj.io/default-artifact-repository";
/// A local run has a folder to itself, or one that its user has chosen and will look in.
const LOCAL_KEY_FORMAT: &str = "{{workflow.name}}/{{pod.name}}";

impl Pass<'_> {
    /// Stores the repository in the status, and refuses a workflow that needs one and has none.
    pub(super) fn settle_repository(&mut self) -> Result<(), WaitOrError> {
        if self.workflow.status.artifact_repository_ref.is_none() {
            self.workflow.status.artifact_repository_ref = Some(self.choose_repository()?);
            self.plan.urgent = true;
        }
        let Err(lack) = self.repository() else { return Ok(()) };
        self.first_in_need().map_or(Ok(()), |place| Err(lack.within(&place)))
    }

    /// The repository's store, whose key is the format for keys. In a local run it has no bucket.
    pub(super) fn repository(&self) -> Result<Location, WaitOrError> {
        let chosen = self.workflow.status.artifact_repository_ref.as_ref();
        let stored = chosen.map(|chosen| chosen.artifact_repository.location()).transpose();
        match stored.map(Option::flatten) {
            Ok(Some(location)) if self.world.config.keeps_artifacts_locally => Ok(location.key_only()),
            _ if self.world.config.keeps_artifacts_locally => Ok(Location::of_key(LOCAL_KEY_FORMAT.into())),
            Ok(Some(location)) => Ok(location),
            Ok(None) => Err(WaitOrError::Fault(format!(
                "there is no artifact repository; set artifactRepository in the controller's ConfigMap, \
                 or create the ConfigMap {CONFIG_MAP} in this namespace"
            ))),
            Err(reason) => {
                Err(WaitOrError::Fault(format!("the artifact repository cannot be used: {reason}")))
            }
        }
    }

    /// The repository's wish wins if it is yes. Otherwise the template's comes before the workflow's.
    pub(super) fn archives_logs(&self, template: &Template) -> bool {
        let chosen = self.workflow.status.artifact_repository_ref.as_ref();
        let own = template.archive_location.as_ref().and_then(|location| location.archive_logs);
        let always = chosen.is_some_and(|chosen| chosen.artifact_repository.archive_logs);
        template.http.is_none() && (always || own.or(self.spec.archive_logs) == Some(true))
    }

    fn choose_repository(&mut self) -> Result<ChosenRepository, WaitOrError> {
        let asked = self.variables(None, CONFIG_MAP).render_all(&self.spec.artifact_repository_ref)?;
        let reference = asked.clone().unwrap_or_default();
        let name = if reference.config_map.is_empty() { CONFIG_MAP } else { &reference.config_map };
        let map = self.object_request(Verb::Read, ObjectKind::ConfigMap, name, Value::Null)?;
        let annotated = map.and_then(|map| map["metadata"]["annotations"][DEFAULT_KEY_ANNOTATION].as_str());
        let key = Some(reference.key.as_str()).filter(|key| !key.is_empty()).or(annotated);
        let fault =
            |reason: &str| WaitOrError::Fault(format!("artifact repository: ConfigMap {name:?} {reason}"));
        let (map, key) = match (map, key) {
            (Some(map), Some(key)) => (map, key),
            (None, _) if asked.is_some() && !self.world.config.keeps_artifacts_locally => {
                return Err(fault("does not exist in the workflow's namespace"));
            }
            (Some(_), None) if asked.is_some() => {
                return Err(fault(&format!(
                    "needs the annotation {DEFAULT_KEY_ANNOTATION}, or name a `key`"
                )));
            }
            _ => {
                let artifact_repository = self.world.config.artifact_repository.clone().unwrap_or_default();
                return Ok(ChosenRepository {
                    default: true,
                    artifact_repository,
                    ..ChosenRepository::default()
                });
            }
        };
        let text = map["data"][key].as_str().ok_or_else(|| fault(&format!("has no key {key:?}")))?;
        let artifact_repository = manifest::parse_text(text)
            .and_then(|value| serde_path_to_error::deserialize(&value).map_err(|error| error.to_string()))
            .map_err(|reason| fault(&format!("has no repository under {key:?}: {reason}")))?;
        Ok(ChosenRepository {
            config_map: name.into(),
            key: key.into(),
            namespace: self.workflow.metadata.namespace.clone(),
            default: false,
            artifact_repository,
        })
    }

    /// A template that may run and needs the repository. One whose name is worked out later is not
    /// seen here, and is refused when it is called.
    fn first_in_need(&self) -> Option<String> {
        if self.spec.arguments.artifacts.iter().any(is_key_only) {
            return Some("arguments.artifacts".into());
        }
        let (mut pending, mut seen) = (Vec::new(), BTreeSet::new());
        let roots = [&self.spec.entrypoint, &self.spec.on_exit].map(|name| Callee::Local(name));
        for callee in roots.into_iter().chain(self.spec.hooks.values().map(Callee::of_hook)) {
            note(callee, &TemplateOwner::Workflow, &mut pending);
        }
        while let Some((origin, name)) = pending.pop() {
            let node = Node { template_name: name.clone(), ..Node::default() };
            if seen.insert((origin.clone(), name.clone()))
                && let Ok((template, origin)) = self.template_of(Callee::Local(&name), &node, origin)
            {
                if self.needs_repository(&template) {
                    return Some(format!("template {name:?}"));
                }
                calls_of(&template, &origin, &mut pending);
            }
        }
        None
    }

    fn needs_repository(&self, template: &Template) -> bool {
        if template.steps.is_some() || template.dag.is_some() || template.suspend.is_some() {
            return template.calls().any(|step| {
                step.arguments.artifacts.iter().any(is_key_only)
                    || step.inline.as_ref().is_some_and(|inline| self.needs_repository(inline))
            });
        }
        let needs = self.archives_logs(template)
            || template.inputs.artifacts.iter().any(|input| !input.optional && is_key_only(input))
            || template.outputs.artifacts.iter().any(|output| !output.location().has_bucket());
        needs && !template.archive_location.as_ref().is_some_and(Location::has_bucket)
    }
}

fn is_key_only(artifact: &Artifact) -> bool {
    artifact.location().is_key_only()
}
