//! Copies a workflow's output artifacts from their store to this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use podreeve_model::manifest::Artifact;
use podreeve_model::status::{Node, Workflow};

use super::Cluster;
use super::artifact_store::{self, Store, StoreError};
use super::server_client::{ArtifactPath, ServerClient};
use crate::helper::artifacts::{copy_artifact, move_copy};

/// Argo's layout.
pub const DEFAULT_LAYOUT: &str = "{namespace}/{workflowName}/{nodeId}/outputs/{artifactName}";

/// Which artifacts to copy. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct ArtifactFilter {
    pub node_id: Option<String>,
    pub template_name: Option<String>,
    pub artifact_name: Option<String>,
}

/// One artifact, and where it goes.
#[derive(Debug)]
pub struct Download {
    pub artifact: Artifact,
    node_id: String,
    folder: PathBuf,
    /// The last part of its key.
    name: String,
}

#[derive(Debug, thiserror::Error)]
pub enum CpError {
    #[error(
        "--path has an unknown variable in {0:?}; there are {{namespace}}, {{workflowName}}, {{nodeId}}, {{templateName}} and {{artifactName}}"
    )]
    UnknownVariable(String),
    #[error("the workflow has {0:?} where a file's name is needed")]
    UnsafeName(String),
    #[error("two artifacts would be copied to {0}; add {{nodeId}} and {{artifactName}} to --path")]
    SamePath(PathBuf),
    #[error("cannot create {0}: {1}")]
    Folder(PathBuf, io::Error),
    /// With the artifact's key.
    #[error("the store no longer has {0:?}")]
    Gone(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The artifacts that are in a store, ordered by their paths under `top`. `layout` names each one's folder.
pub fn plan(
    workflow: &Workflow,
    filter: &ArtifactFilter,
    top: &Path,
    layout: &str,
) -> Result<Vec<Download>, CpError> {
    let mut downloads = BTreeMap::<PathBuf, Download>::new();
    for node in workflow.status.nodes.values() {
        let outputs = node.outputs.iter().flat_map(|outputs| &outputs.artifacts);
        for artifact in outputs.filter(|it| filter.keeps(node, it)).map(|it| workflow.located(it)) {
            let location = artifact.location();
            if !location.has_bucket() || location.key().is_empty() {
                continue;
            }
            let variables = [
                ("namespace", &*workflow.metadata.namespace),
                ("workflowName", workflow.name()),
                ("nodeId", &node.id),
                ("templateName", if node.template().is_empty() { "inline" } else { node.template() }),
                ("artifactName", &artifact.name),
            ];
            let folder = top.join(expand(layout.trim_start_matches('/'), &variables)?);
            let name =
                file_name(location.key().trim_end_matches('/').rsplit('/').next().unwrap_or_default())?;
            let download = Download { folder, name: name.into(), node_id: node.id.to_string(), artifact };
            // A Retry node repeats its last attempt's artifacts, and one copy serves both.
            match downloads.insert(download.path(), download) {
                Some(other) if other.artifact.location() != location => {
                    return Err(CpError::SamePath(other.path()));
                }
                _ => {}
            }
        }
    }
    Ok(downloads.into_values().collect())
}

impl ArtifactFilter {
    fn keeps(&self, node: &Node, artifact: &Artifact) -> bool {
        let wanted = [
            (&self.node_id, &*node.id),
            (&self.template_name, node.template()),
            (&self.artifact_name, &artifact.name),
        ];
        wanted.iter().all(|(wanted, actual)| wanted.as_deref().is_none_or(|wanted| wanted == *actual))
    }
}

impl Download {
    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.name)
    }

    /// `cluster` must be within the workflow's namespace. `endpoint` replaces the store's address.
    pub async fn run(
        self,
        cluster: &Cluster,
        workflow: &Workflow,
        endpoint: Option<&str>,
    ) -> Result<(), CpError> {
        let Self { artifact, node_id, folder, name } = self;
        let location = artifact.location();
        let gone = CpError::Gone(location.key().into());
        if artifact.deleted {
            return Err(gone);
        }
        fs::create_dir_all(&folder).map_err(|error| CpError::Folder(folder.clone(), error))?;
        let is_copied = match cluster.through_server() {
            Some(server) => {
                let wanted = ArtifactPath::output(&node_id, &artifact.name);
                copy_from_server(server, workflow, wanted, &folder, &name).await?
            }
            None => {
                let copy = move |store: Store| {
                    copy_artifact(artifact.at(store.location), store.secrets, &folder, &name)
                };
                artifact_store::read(cluster, &workflow.metadata, location, endpoint, copy).await?
            }
        };
        if is_copied { Ok(()) } else { Err(gone) }
    }
}

/// As [`copy_artifact`], with the server reading the store.
async fn copy_from_server(
    server: &ServerClient,
    workflow: &Workflow,
    wanted: ArtifactPath,
    folder: &Path,
    name: &str,
) -> Result<bool, CpError> {
    let unwritable = |error| CpError::Folder(folder.join(name), error);
    let staging = tempfile::Builder::new().prefix(".podreeve-").tempdir_in(folder).map_err(unwritable)?;
    let is_copied = server.copy(workflow, wanted, &staging.path().join(name)).await?;
    if is_copied {
        move_copy(staging.path(), folder, name).map_err(unwritable)?;
    }
    Ok(is_copied)
}

fn expand(layout: &str, variables: &[(&str, &str)]) -> Result<String, CpError> {
    let mut parts = layout.split('{');
    let mut path = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let known = |(name, rest)| Some((variables.iter().find(|(known, _)| *known == name)?.1, rest));
        let (value, rest) =
            part.split_once('}').and_then(known).ok_or_else(|| CpError::UnknownVariable(layout.into()))?;
        path.extend([file_name(value)?, rest]);
    }
    Ok(path)
}

/// Whoever wrote the workflow chose its names and keys, and must not choose where on this machine a file goes.
fn file_name(text: &str) -> Result<&str, CpError> {
    let is_plain = !matches!(text, "" | "." | "..") && !text.contains('/');
    if is_plain { Ok(text) } else { Err(CpError::UnsafeName(text.into())) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each artifact is given as its node's id, its name and its key.
    fn paths(artifacts: &[[&str; 3]], filter: &ArtifactFilter, layout: &str) -> Result<Vec<String>, CpError> {
        let node = |[id, name, key]: &[&str; 3]| {
            let artifacts =
                json!([{"name": name, "s3": {"bucket": "b", "key": key}}, {"name": "never-made"}]);
            (
                id.to_string(),
                json!({"id": id, "name": id, "templateName": "t", "outputs": {"artifacts": artifacts}}),
            )
        };
        let nodes = Value::Object(artifacts.iter().map(node).collect());
        let object = json!({"metadata": {"name": "w", "namespace": "n"}, "status": {"nodes": nodes}});
        let planned = plan(&Workflow::decode(object).unwrap(), filter, "out".as_ref(), layout)?;
        Ok(planned.iter().map(|download| download.path().display().to_string()).collect())
    }

    #[test]
    fn artifacts_go_where_argo_puts_them() {
        let (both, all) = ([["w-1", "a", "x/a.tgz"], ["w-2", "b", "x/site/"]], ArtifactFilter::default());
        let expected = ["out/n/w/w-1/outputs/a/a.tgz", "out/n/w/w-2/outputs/b/site"];
        assert_eq!(paths(&both, &all, DEFAULT_LAYOUT).unwrap(), expected);
        let one = ArtifactFilter { node_id: Some("w-2".into()), ..all };
        assert_eq!(paths(&both, &one, "/{templateName}-{artifactName}").unwrap(), ["out/t-b/site"]);
    }

    #[test]
    fn no_artifact_replaces_another_or_leaves_the_folder() {
        let all = &ArtifactFilter::default();
        assert_eq!(paths(&[["w-1", "a", "x/a"], ["w-2", "a", "x/a"]], all, "").unwrap(), ["out/a"]);
        assert!(matches!(
            paths(&[["w-1", "a", "x/a"], ["w-2", "a", "y/a"]], all, ""),
            Err(CpError::SamePath(_))
        ));
        for artifact in [["w-1", "../a", "x/a"], ["..", "a", "x/a"], ["w-1", "a", "x/.."]] {
            assert!(matches!(paths(&[artifact], all, DEFAULT_LAYOUT), Err(CpError::UnsafeName(_))));
        }
        assert!(matches!(paths(&[["w-1", "a", "a"]], all, "{nodeID}"), Err(CpError::UnknownVariable(_))));
    }
}
