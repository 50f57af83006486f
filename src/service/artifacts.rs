//! Opens one artifact of a workflow, or a file or folder inside it, to be sent on as it is read.

use bytes::Bytes;
use futures::StreamExt;
use podreeve_model::manifest::Artifact;
use podreeve_model::status::Workflow;

use super::Cluster;
use super::artifact_store::{self, StoreError, is_plain_segment};
pub use super::server_client::{ArtifactPath, Side};
use crate::helper::artifacts::StoredKey;
pub use crate::helper::artifacts::{Content, FileContent, FolderEntry};

#[derive(Debug, thiserror::Error)]
pub enum ArtifactError {
    #[error("workflow {workflow} has no node {node:?}")]
    NoNode { workflow: String, node: String },
    #[error("node {node} has no artifact {name:?} among its {}", .side.as_str())]
    NoArtifact { node: String, side: Side, name: String },
    /// With the artifact's name, and the path inside it.
    #[error("the store does not have {0:?}")]
    Missing(String),
    #[error("artifact {0:?} has been deleted from the store")]
    Deleted(String),
    #[error("artifact {0:?} is not in S3, GCS or Azure; fetch it from its own source")]
    NotStored(String),
    #[error("{0:?} cannot be a path inside an artifact")]
    InvalidPath(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// `cluster` must be within the workflow's namespace, and have the rights with which the workflow was read.
pub async fn open(
    cluster: &Cluster,
    workflow: &Workflow,
    wanted: &ArtifactPath,
) -> Result<Content, ArtifactError> {
    let (artifact, path) = (find(workflow, wanted)?, &wanted.path);
    let missing = || ArtifactError::Missing([&*artifact.name, path].join("/").trim_end_matches('/').into());
    if !path.is_empty() && !path.split('/').all(is_plain_segment) {
        return Err(ArtifactError::InvalidPath(path.clone()));
    }
    let location = artifact.location();
    if let Some(raw) = location.raw {
        return if path.is_empty() { Ok(text_file(&artifact.name, raw.data)) } else { Err(missing()) };
    } else if artifact.deleted {
        return Err(ArtifactError::Deleted(artifact.name));
    } else if !artifact.has_location() {
        // An optional artifact that no step made.
        return Err(missing());
    } else if !location.has_bucket() {
        return Err(ArtifactError::NotStored(artifact.name));
    }
    let key = match (location.key(), path) {
        (key, path) if path.is_empty() => key.to_owned(),
        (key, path) => format!("{}/{path}", key.trim_end_matches('/')),
    };
    let open =
        |store: artifact_store::Store| StoredKey::new(&store.location, store.secrets, store.is_guarded);
    let stored =
        artifact_store::read(cluster, &workflow.metadata, location.with_key(&key), None, open).await?;
    stored.read().await.map_err(StoreError::Unreadable)?.ok_or_else(missing)
}

fn find(workflow: &Workflow, wanted: &ArtifactPath) -> Result<Artifact, ArtifactError> {
    let ArtifactPath { node, side, name, .. } = wanted;
    let no_node = || ArtifactError::NoNode { workflow: workflow.name().into(), node: node.clone() };
    let found = workflow.status.nodes.get(node.as_str()).ok_or_else(no_node)?;
    let artifacts = match side {
        Side::Inputs => found.inputs.as_ref().map(|inputs| &inputs.artifacts),
        Side::Outputs => found.outputs.as_ref().map(|outputs| &outputs.artifacts),
    };
    match artifacts.into_iter().flatten().find(|artifact| artifact.name == *name) {
        Some(artifact) => Ok(workflow.located(artifact)),
        None => Err(ArtifactError::NoArtifact { node: node.clone(), side: *side, name: name.clone() }),
    }
}

fn text_file(name: &str, text: String) -> Content {
    Content::File(FileContent {
        name: format!("{name}.txt"),
        size: text.len() as u64,
        is_gzip_encoded: false,
        bytes: futures::stream::iter([Ok(Bytes::from(text))]).boxed(),
    })
}
