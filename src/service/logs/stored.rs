//! Downloads the logs that `archiveLogs` has stored, with the Secrets that the user may read.

use std::fs::File;

use podreeve_model::manifest::Location;
use podreeve_model::status::Workflow;

use super::Log;
use crate::service::artifact_store::{self, StoreError};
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
    let name = format!("{}-logs", log.container);
    let artifact = log.node.outputs.as_ref()?.artifacts.iter().find(|it| it.name == name && !it.deleted)?;
    Some(workflow.located(artifact).location()).filter(Location::has_bucket)
}

/// A temporary copy of the object. `endpoint` replaces the store's address.
pub async fn download(
    cluster: &Cluster,
    location: Location,
    endpoint: Option<&str>,
) -> Result<File, StoredLogError> {
    let key = location.key().to_owned();
    match artifact_store::read(cluster, location, endpoint, |location, secrets| copy(&location, secrets))
        .await
    {
        Ok(file) => file.ok_or(StoredLogError::Gone(key)),
        Err(StoreError::Unreadable(reason)) => Err(StoredLogError::Unreadable(reason)),
        Err(StoreError::Request(error)) => Err(error.into()),
    }
}

#[cfg(target_os = "linux")]
use crate::helper::artifacts::copy;

#[cfg(not(target_os = "linux"))]
fn copy<Secrets>(_: &Location, _: Secrets) -> Result<Option<File>, String> {
    Err("only the Linux program can read stores".into())
}
