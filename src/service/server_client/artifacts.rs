//! Downloads artifacts and stored logs from the server, which can reach stores that the user's machine cannot.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use http_body_util::BodyExt;
use hyper::header::CONTENT_TYPE;
use hyper::{Method, Response, StatusCode};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use podreeve_model::status::Workflow;
use serde::Deserialize;

use super::ServerClient;
use crate::service::Error;
use crate::service::artifact_store::{StoreError, is_plain_segment};

/// A client that accepts this type gets a folder as a JSON list of its entries. No file is sent with it.
pub const FOLDER_TYPE: &str = "application/vnd.podreeve.folder+json";

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Inputs,
    Outputs,
}

/// An artifact of a workflow, or something inside it.
#[derive(Clone)]
pub struct ArtifactPath {
    pub node: String,
    pub side: Side,
    pub name: String,
    /// Empty for the artifact itself. It has no slash at either end.
    pub path: String,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
}

impl Side {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Inputs => "inputs",
            Self::Outputs => "outputs",
        }
    }
}

impl ArtifactPath {
    pub fn output(node: &str, name: &str) -> Self {
        Self { node: node.into(), side: Side::Outputs, name: name.into(), path: String::new() }
    }

    /// The URL's path on the server, with no slash at either end.
    pub fn url(&self, workflow: &Workflow) -> String {
        let metadata = &workflow.metadata;
        let (kind, id) = match workflow.is_from_archive() {
            true => ("archived-workflows", &metadata.uid),
            false => ("workflows", &metadata.name),
        };
        let head =
            ["artifact-files", &metadata.namespace, kind, id, &self.node, self.side.as_str(), &self.name];
        let segments = head.into_iter().chain(self.path.split('/').filter(|segment| !segment.is_empty()));
        segments.map(escape).collect::<Vec<_>>().join("/")
    }

    fn join(&self, name: &str) -> Self {
        Self { path: format!("{}/{name}", self.path).trim_start_matches('/').into(), ..self.clone() }
    }
}

/// Escapes one segment of a URL's path.
pub fn escape(segment: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(segment, RESERVED).to_string()
}

impl ServerClient {
    /// A temporary copy of a file, at its start. `None` if the store does not have it.
    pub(in crate::service) async fn temporary_copy(
        &self,
        workflow: &Workflow,
        artifact: &ArtifactPath,
    ) -> Result<Option<File>, StoreError> {
        let Some(response) = self.open(workflow, artifact).await? else { return Ok(None) };
        let mut file = tempfile::tempfile().map_err(unwritable)?;
        self.save(response, &mut file).await?;
        file.rewind().map_err(unwritable)?;
        Ok(Some(file))
    }

    /// Copies a file or a folder to `target`, which must not exist. Returns false if the store does not have it all.
    pub async fn copy(
        &self,
        workflow: &Workflow,
        artifact: ArtifactPath,
        target: &Path,
    ) -> Result<bool, StoreError> {
        let mut pending = vec![(artifact, target.to_owned())];
        while let Some((artifact, target)) = pending.pop() {
            let Some(response) = self.open(workflow, &artifact).await? else { return Ok(false) };
            if response.headers().get(CONTENT_TYPE).is_none_or(|it| it != FOLDER_TYPE) {
                self.save(response, &mut File::create_new(target).map_err(unwritable)?).await?;
                continue;
            }
            fs::create_dir(&target).map_err(unwritable)?;
            for Entry { name } in self.read::<Vec<Entry>>(response).await? {
                if !is_plain_segment(&name) {
                    return Err(StoreError::Unreadable(format!("{name:?} cannot be a file's name")));
                }
                pending.push((artifact.join(&name), target.join(name)));
            }
        }
        Ok(true)
    }

    async fn open(
        &self,
        workflow: &Workflow,
        artifact: &ArtifactPath,
    ) -> Result<Option<Response<Body>>, Error> {
        let (path, accept) = (format!("/{}", artifact.url(workflow)), format!("{FOLDER_TYPE}, */*"));
        match self.exchange(Method::GET, &path, &accept, Vec::new()).await? {
            response if response.status() == StatusCode::NOT_FOUND => Ok(None),
            response => self.successful(response).await.map(Some),
        }
    }

    async fn save(&self, response: Response<Body>, file: &mut File) -> Result<(), StoreError> {
        let mut body = response.into_body();
        while let Some(frame) = body.frame().await {
            let bytes = frame.map_err(|error| self.unreachable(error))?.into_data().unwrap_or_default();
            file.write_all(&bytes).map_err(unwritable)?;
        }
        Ok(())
    }
}

fn unwritable(error: io::Error) -> StoreError {
    StoreError::Unreadable(format!("cannot write the copy: {error}"))
}
