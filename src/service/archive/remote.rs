//! The archive through the server: each of the reader's methods as a call, and the server's answer to it.

use podreeve_model::manifest::Metadata;
use podreeve_model::status::Workflow;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ArchiveReader, TemplateKind};
use crate::archive::{Cursor, Query};
use crate::kubernetes::kinds::WORKFLOWS;
use crate::service::server_client::{PREFIX, ServerClient};
use crate::service::{Cluster, Error, Selector, read};

/// A page may be shorter than was asked for. Its cursor leads to the rest.
const MAX_PAGE: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct ArchiveRequest {
    /// Empty for all.
    pub namespace: String,
    call: Call,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Call {
    List { query: Box<Query>, from: Cursor, limit: usize },
    Count { query: Box<Query>, from: Cursor },
    Labels { key: Option<String> },
    ByName { name: String },
    ByUid { uid: String },
    Delete { uid: String },
    Attempts { uid: String },
    LogTail { uid: String, node: String },
    History { kinds: Vec<TemplateKind>, name: String, runs: usize },
}

/// `None` if what the call names does not exist.
pub(super) async fn find<T: DeserializeOwned>(
    server: &ServerClient,
    namespace: &str,
    call: Call,
) -> Result<Option<T>, Error> {
    server.post(&format!("{PREFIX}/archive"), &ArchiveRequest { namespace: namespace.into(), call }).await
}

/// For a call that always has an answer.
pub(super) async fn ask<T: DeserializeOwned>(
    server: &ServerClient,
    namespace: &str,
    call: Call,
) -> Result<T, Error> {
    read(find(server, namespace, call).await?.unwrap_or_default())
}

impl ArchiveRequest {
    /// `cluster` is the caller's, within the request's namespace. The answer is null if what it names does not exist.
    /// A UID is looked for only in the `managed` namespace, if there is one.
    pub async fn answer(
        self,
        cluster: &Cluster,
        archive: &ArchiveReader,
        managed: Option<&str>,
    ) -> Result<Value, Error> {
        match self.call.answer(cluster, archive, managed).await {
            Err(Error::NotFound { .. }) => Ok(Value::Null),
            answer => answer,
        }
    }
}

impl Call {
    async fn answer(
        self,
        cluster: &Cluster,
        archive: &ArchiveReader,
        managed: Option<&str>,
    ) -> Result<Value, Error> {
        Ok(match self {
            Self::List { query, from, limit } => {
                json!(archive.list(&query, &from, limit.min(MAX_PAGE)).await?)
            }
            Self::Count { query, from } => json!(archive.count(&query, &from).await?),
            Self::Labels { key } => json!(archive.labels(key.as_deref()).await?),
            Self::ByName { name } => archive.by_name(&name).await?.to_json()?,
            Self::ByUid { uid } => by_uid(archive, managed, &uid).await?.to_json()?,
            Self::Delete { uid } => {
                json!(archive.delete(&by_uid(archive, managed, &uid).await?.metadata).await?)
            }
            Self::Attempts { uid } => {
                json!(archive.attempts(&readable(cluster, archive, managed, &uid).await?).await?)
            }
            Self::LogTail { uid, node } => {
                let workflow = readable(cluster, archive, managed, &uid).await?;
                json!(archive.log_tail(&workflow.namespace, &uid, &node).await?)
            }
            Self::History { kinds, name, runs } => json!(archive.history(&kinds, &name, runs).await?),
        })
    }
}

async fn by_uid(archive: &ArchiveReader, managed: Option<&str>, uid: &str) -> Result<Workflow, Error> {
    let workflow = archive.by_uid(uid).await?;
    let is_served = managed.is_none_or(|managed| workflow.metadata.namespace == managed);
    if is_served { Ok(workflow) } else { Err(archive.missing(uid)) }
}

/// The workflow with this UID, archived or still live, if the caller may read it. A client's word for its name and
/// namespace would let it pair its own rights with another's UID.
async fn readable(
    cluster: &Cluster,
    archive: &ArchiveReader,
    managed: Option<&str>,
    uid: &str,
) -> Result<Metadata, Error> {
    match by_uid(archive, managed, uid).await {
        Err(missing @ Error::NotFound { .. }) => {
            let live = cluster.list_metadata(WORKFLOWS, &Selector::default()).await?;
            live.into_iter().find(|workflow| workflow.uid == uid).ok_or(missing)
        }
        archived => Ok(archived?.metadata),
    }
}
