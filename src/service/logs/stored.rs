//! Downloads the logs that `archiveLogs` has stored, with the Secrets that the user may read.

use std::fs::File;

use podreeve_model::manifest::Location;
use podreeve_model::status::Workflow;

use super::Log;
use crate::service::artifact_store::{self, Store, StoreError};
use crate::service::server_client::ArtifactPath;
use crate::service::{Cluster, Error};

#[derive(Debug, thiserror::Error)]
pub enum StoredLogError {
    #[error("the archive cannot be read: {0}")]
    Unreadable(String),
    /// With the object's key.
    #[error("the archive no longer has {0:?}")]
    Gone(String),
    #[error(transparent)]
    Request(#[from] Error),
}

/// Where the log was stored, if it was and has not been deleted since.
pub fn location(workflow: &Workflow, log: &Log) -> Option<Location> {
    let name = name(log);
    let artifact = log.node.outputs.as_ref()?.artifacts.iter().find(|it| it.name == name && !it.deleted)?;
    Some(workflow.located(artifact).location()).filter(Location::has_bucket)
}

/// A temporary copy of the log, which is at `location`. `endpoint` replaces the store's address.
pub async fn download(
    cluster: &Cluster,
    workflow: &Workflow,
    log: &Log,
    location: Location,
    endpoint: Option<&str>,
) -> Result<File, StoredLogError> {
    let key = location.key().to_owned();
    let copied = match cluster.through_server() {
        Some(server) => {
            server.temporary_copy(workflow, &ArtifactPath::output(&log.node.id, &name(log))).await
        }
        None => artifact_store::read(cluster, &workflow.metadata, location, endpoint, copy).await,
    };
    match copied {
        Ok(file) => file.ok_or(StoredLogError::Gone(key)),
        Err(StoreError::Unreadable(reason) | StoreError::Denied(reason)) => {
            Err(StoredLogError::Unreadable(reason))
        }
        Err(StoreError::Request(error)) => Err(error.into()),
    }
}

/// The name of the output artifact that holds it.
fn name(log: &Log) -> String {
    format!("{}-logs", log.container)
}

#[cfg(target_os = "linux")]
fn copy(store: Store) -> Result<Option<File>, String> {
    crate::helper::artifacts::copy(&store.location, store.secrets, store.is_guarded)
}

#[cfg(not(target_os = "linux"))]
fn copy(_: Store) -> Result<Option<File>, String> {
    Err("only the Linux program can read stores".into())
}
