//! Works out where a pod fetches each input artifact, and where it stores each output and log.

use std::collections::{BTreeMap, BTreeSet};

use podreeve_model::manifest::{
    Archive, Artifact, ArtifactGc, DEFAULT_KEY_FORMAT, Location, Object, Packing, Template,
    WorkflowArtifactGc, join_key,
};
use podreeve_model::status::Node;

use super::repository::ArtifactRepository;
use crate::names::{upload_record_key, upload_record_name};
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::plan::PodArtifacts;
use crate::workflow::variables::Renderer;

/// What the pod of `node` fetches and stores. `template` has its tags replaced.
pub fn pod_artifacts(
    repository: ArtifactRepository,
    workflow_uid: &str,
    node: &Node,
    template: &Template,
    renderer: &Renderer,
) -> Result<PodArtifacts, WaitOrError> {
    let locate = |artifact: Artifact, base: Option<&Location>| {
        let own = repository.adopt(artifact.location());
        if !own.is_key_only() {
            return Ok(artifact);
        }
        let base = match base.filter(|base| base.has_bucket()) {
            Some(base) => base.clone(),
            None => {
                repository.location().map_err(|error| error.within(&format!("artifact {}", artifact.name)))?
            }
        };
        Ok::<_, WaitOrError>(artifact.at(base.with_key(own.key())))
    };
    // An input's key is most likely an earlier step's, and those are the repository's.
    let fallback = template.archive_location.as_ref().filter(|_| repository.location().is_err());
    let inputs = node.inputs.iter().flat_map(|inputs| &inputs.artifacts);
    let inputs = inputs.filter(|input| input.has_location()).map(|input| locate(input.clone(), fallback));
    let mut artifacts = PodArtifacts { inputs: inputs.collect::<Result<_, _>>()?, ..PodArtifacts::default() };
    for (container, artifact) in destinations(repository, template, renderer)? {
        let artifact = Artifact { artifact_gc: None, ..locate(artifact, None)? };
        match container {
            Some(container) => drop(artifacts.logs.insert(container, artifact)),
            None if artifact.packing() == Some(Packing::None) => {
                let record = upload_record_key(workflow_uid, &node.id, artifact.location().key());
                artifacts.outputs.push(artifact.with_upload_record(record));
            }
            None => artifacts.outputs.push(artifact),
        }
    }
    Ok(artifacts)
}

/// The outputs that a pod has stored, given their keys by name. `template` and the workflow's `artifactGC`,
/// which is `workflow_rule`, have their tags replaced.
pub fn stored_artifacts(
    repository: ArtifactRepository,
    template: &Template,
    workflow_rule: Option<&WorkflowArtifactGc>,
    keys: &BTreeMap<String, String>,
    renderer: &Renderer,
) -> Result<Vec<Artifact>, WaitOrError> {
    let stored =
        destinations(repository, template, renderer)?.into_iter().filter_map(|(container, artifact)| {
            // The key is the one that the pod was given, since its format may read the time.
            let location = artifact.location().with_key(keys.get(&artifact.name)?);
            let artifact =
                if container.is_some() { Artifact { archive: None, ..artifact } } else { artifact };
            let rule = ArtifactGc::join(artifact.artifact_gc.as_deref(), workflow_rule);
            let stored = Artifact { artifact_gc: rule.map(Box::new), ..artifact.at(location) };
            Some(match keys.get(&upload_record_name(&stored.name)) {
                Some(record) => stored.with_upload_record(record.clone()),
                None => stored,
            })
        });
    Ok(stored.collect())
}

/// Each output with its key, and then each log with its container's name.
fn destinations(
    repository: ArtifactRepository,
    template: &Template,
    renderer: &Renderer,
) -> Result<Vec<(Option<String>, Artifact)>, WaitOrError> {
    let written = repository.adopt(template.archive_location.clone().unwrap_or_default());
    let base = || -> Result<Location, WaitOrError> {
        let repository = repository.location();
        let key = match (written.key(), &repository) {
            ("", Ok(repository)) => renderer.render(repository.key()),
            ("", Err(_)) => renderer.render(DEFAULT_KEY_FORMAT),
            (key, _) => Ok(key.to_owned()),
        };
        let key =
            key.map_err(|error| WaitOrError::from(error).within("the artifact repository's keyFormat"))?;
        Ok(if written.has_bucket() { written.clone() } else { repository?.key_only() }.with_key(&key))
    };
    let outputs = template.outputs.artifacts.iter().map(|output| (None, output.clone()));
    let logged = if repository.stores_logs(template) { main_containers(template) } else { Vec::new() };
    let logs = logged.into_iter().map(|container| {
        let archive = Some(Archive { none: Some(Object::new()), ..Archive::default() });
        let log = Artifact { name: format!("{container}-logs"), archive, ..Artifact::default() };
        (Some(container), log)
    });
    let mut taken = BTreeSet::new();
    let place = |(container, artifact): (Option<String>, Artifact)| {
        let own = repository.adopt(artifact.location());
        if own.has_bucket() && !own.key().is_empty() {
            return Ok((container, artifact));
        }
        let file = match (&container, artifact.packing()) {
            (Some(container), _) => format!("{container}.log"),
            (None, None | Some(Packing::Tar(_))) => format!("{}.tgz", artifact.name),
            (None, Some(Packing::Zip)) => format!("{}.zip", artifact.name),
            (None, Some(Packing::None)) => artifact.base_name().to_owned(),
        };
        // In Argo, the second of two files of one name overwrites the first.
        let file = if taken.insert(file.clone()) { file } else { format!("{}-{file}", artifact.name) };
        let base = match base() {
            Err(_) if own.has_bucket() => Location::of_key(renderer.render(DEFAULT_KEY_FORMAT)?),
            base => base.map_err(|error| error.within(&format!("artifact {}", artifact.name)))?,
        };
        let key = if own.key().is_empty() { join_key(base.key(), &file) } else { own.key().to_owned() };
        Ok((container, artifact.at(if own.has_bucket() { own } else { base }.with_key(&key))))
    };
    outputs.chain(logs).map(place).collect()
}

/// As in Argo, only these containers have their logs stored. A sidecar may print what is not the step's to publish.
fn main_containers(template: &Template) -> Vec<String> {
    let members = template.container_set.iter().flat_map(|set| &set.containers);
    let named = members.filter_map(|container| container.get("name")?.as_str());
    template.container_set.is_none().then_some("main").into_iter().chain(named).map(str::to_owned).collect()
}
