//! The repository that holds a workflow's artifacts and stored logs.

use podreeve_model::config::Config;
use podreeve_model::manifest::{Location, REPOSITORIES, Template, WorkflowSpec};
use podreeve_model::status::{ChosenRepository, Status};

use crate::workflow::error::WaitOrError;

/// A local run has a folder to itself, or one that its user has chosen and will look in.
const LOCAL_KEY_FORMAT: &str = "{{workflow.name}}/{{pod.name}}";

#[derive(Clone, Copy)]
pub struct ArtifactRepository<'a> {
    chosen: Option<&'a ChosenRepository>,
    is_local: bool,
    /// The workflow's `archiveLogs`.
    archive_logs: Option<bool>,
}

impl<'a> ArtifactRepository<'a> {
    pub fn new(status: &'a Status, spec: &WorkflowSpec, config: &Config) -> Self {
        Self {
            chosen: status.artifact_repository_ref.as_ref(),
            is_local: config.keeps_artifacts_locally,
            archive_logs: spec.archive_logs,
        }
    }

    /// The repository's store, whose key is the format for keys. In a local run it has no bucket.
    pub fn location(self) -> Result<Location, WaitOrError> {
        let stored = self.chosen.map(|chosen| chosen.artifact_repository.location()).transpose();
        match stored.map(Option::flatten) {
            Ok(Some(location)) if self.is_local => Ok(location.key_only()),
            _ if self.is_local => Ok(Location::of_key(LOCAL_KEY_FORMAT.into())),
            Ok(Some(location)) => Ok(location),
            Ok(None) => Err(WaitOrError::Error(format!(
                "there is no artifact repository; set artifactRepository in the controller's ConfigMap, \
                 or create the ConfigMap {REPOSITORIES} in this namespace"
            ))),
            Err(reason) => {
                Err(WaitOrError::Error(format!("the artifact repository cannot be used: {reason}")))
            }
        }
    }

    /// As in Argo, an S3 location with no endpoint is in the repository, and only its key counts. If there is no
    /// repository, or that has no endpoint either, the location stays as it is and means a bucket at Amazon.
    pub fn adopt(self, written: Location) -> Location {
        let lacks_endpoint =
            |location: &Location| location.s3.as_ref().is_some_and(|s3| s3.endpoint.is_empty());
        let store = || self.chosen?.artifact_repository.location().ok()?;
        if written.has_bucket() && lacks_endpoint(&written) && store().is_some_and(|it| !lacks_endpoint(&it))
        {
            return written.key_only();
        }
        written
    }

    /// Logs are stored if the repository sets `archiveLogs`. If it does not, the template's setting decides,
    /// and then the workflow's.
    pub fn stores_logs(self, template: &Template) -> bool {
        let own = template.archive_location.as_ref().and_then(|location| location.archive_logs);
        let always = self.chosen.is_some_and(|chosen| chosen.artifact_repository.archive_logs);
        template.http.is_none() && (always || own.or(self.archive_logs) == Some(true))
    }
}
