//! Reads and deletes archived workflows, and runs them again.
//!
//! A database knows nothing of Kubernetes' roles. So where the archive is read for someone else, as in the server, each
//! request first asks the API server whether that caller may do the same to a live workflow.

mod figures;
mod history;
mod remote;

use std::collections::HashMap;

use podreeve_engine::edit::{self, NodeSelector, ParameterValues};
use podreeve_engine::timeline::AttemptRecord;
use podreeve_model::manifest::Metadata;
use podreeve_model::status::{NodeId, Workflow};

pub use self::figures::{failures, figures};
pub use self::history::{DEFAULT_RUNS, TemplateHistory, TemplateKind};
pub use self::remote::ArchiveRequest;
use self::remote::Call;
use super::server_client::ServerClient;
use super::{Cluster, Error, Right, salvage, submit};
use crate::archive::{Archive, Cursor, LogTail, Page, Query};

/// The archive as one user sees it, within one namespace or all.
#[derive(Clone)]
pub struct ArchiveReader {
    backend: Backend,
    namespace: String,
    /// `None` for a user who has the database's own password, or whose rights a server checks.
    caller: Option<Cluster>,
}

#[derive(Clone)]
enum Backend {
    Database(Archive),
    Server(ServerClient),
}

impl ArchiveReader {
    pub fn new(archive: Archive, namespace: &str, caller: Option<Cluster>) -> Self {
        Self { backend: Backend::Database(archive), namespace: namespace.into(), caller }
    }

    /// The archive of a `podreeve server`, in all its namespaces.
    pub(super) fn through(server: ServerClient) -> Self {
        Self { backend: Backend::Server(server), namespace: String::new(), caller: None }
    }

    /// Empty for all.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// The query's namespace is replaced by the reader's.
    pub async fn list(&self, query: &Query, from: &Cursor, limit: usize) -> Result<Page, Error> {
        self.require(Right::workflows("list", ""), &self.namespace).await?;
        match &self.backend {
            Backend::Database(archive) => Ok(archive.list(&self.own(query), from, limit).await?),
            Backend::Server(server) => {
                remote::ask(
                    server,
                    &self.namespace,
                    Call::List { query: query.clone().into(), from: from.clone(), limit },
                )
                .await
            }
        }
    }

    pub async fn count(&self, query: &Query, from: &Cursor) -> Result<usize, Error> {
        self.require(Right::workflows("list", ""), &self.namespace).await?;
        match &self.backend {
            Backend::Database(archive) => Ok(archive.count(&self.own(query), from).await?),
            Backend::Server(server) => {
                remote::ask(
                    server,
                    &self.namespace,
                    Call::Count { query: query.clone().into(), from: from.clone() },
                )
                .await
            }
        }
    }

    /// The keys of the labels or, given a key, its values.
    pub async fn labels(&self, key: Option<&str>) -> Result<Vec<String>, Error> {
        self.require(Right::workflows("list", ""), &self.namespace).await?;
        match &self.backend {
            Backend::Database(archive) => Ok(archive.labels(&self.namespace, key).await?),
            Backend::Server(server) => {
                remote::ask(server, &self.namespace, Call::Labels { key: key.map(str::to_owned) }).await
            }
        }
    }

    /// The one of this name that started last.
    pub async fn by_name(&self, name: &str) -> Result<Workflow, Error> {
        self.require(Right::workflows("get", name), &self.namespace).await?;
        let found = match &self.backend {
            Backend::Database(archive) => archive.find(&self.namespace, name).await?,
            Backend::Server(server) => {
                remote::find(server, &self.namespace, Call::ByName { name: name.into() }).await?
            }
        };
        salvage(found.ok_or_else(|| self.missing(name))?)
    }

    /// A UID is unique, so it is looked for in every namespace.
    pub async fn by_uid(&self, uid: &str) -> Result<Workflow, Error> {
        let missing = || self.within("").missing(uid);
        let workflow = salvage(self.stored(uid).await?.ok_or_else(missing)?)?;
        match self.require(Right::workflows("get", workflow.name()), &workflow.metadata.namespace).await {
            // The refusal would tell the workflow's name and namespace.
            Err(Error::Forbidden(_)) => {
                Err(Error::Forbidden(format!("you may not get the archived workflow {uid}")))
            }
            allowed => allowed.map(|()| workflow),
        }
    }

    pub async fn by_name_or_uid(&self, text: &str) -> Result<Workflow, Error> {
        match self.by_name(text).await {
            Err(missing @ Error::NotFound { .. }) => self.by_uid(text).await.map_err(|error| match error {
                Error::NotFound { .. } => missing,
                other => other,
            }),
            found => found,
        }
    }

    pub async fn delete(&self, workflow: &Metadata) -> Result<(), Error> {
        self.require(Right::workflows("delete", &workflow.name), &workflow.namespace).await?;
        match &self.backend {
            Backend::Database(archive) => Ok(archive.delete(&workflow.uid).await?),
            Backend::Server(server) => {
                remote::ask(server, &self.namespace, Call::Delete { uid: workflow.uid.clone() }).await
            }
        }
    }

    /// What its pods knew. The caller has been able to read the workflow, so no further right is needed.
    pub async fn attempts(&self, workflow: &Metadata) -> Result<HashMap<NodeId, AttemptRecord>, Error> {
        match &self.backend {
            Backend::Database(archive) => Ok(archive.attempts(&workflow.uid).await?),
            Backend::Server(server) => {
                let call = Call::Attempts { uid: workflow.uid.clone() };
                Ok(remote::find(server, &workflow.namespace, call).await?.unwrap_or_default())
            }
        }
    }

    /// The last lines of a failed step, if the server was set to keep them.
    pub async fn log_tail(&self, namespace: &str, uid: &str, node: &str) -> Result<Option<LogTail>, Error> {
        self.require(Right::POD_LOGS, namespace).await?;
        match &self.backend {
            Backend::Database(archive) => Ok(archive.log_tail(uid, node).await?),
            Backend::Server(server) => {
                remote::find(server, namespace, Call::LogTail { uid: uid.into(), node: node.into() }).await
            }
        }
    }

    /// From a database, this checks no right.
    async fn stored(&self, uid: &str) -> Result<Option<serde_json::Value>, Error> {
        match &self.backend {
            Backend::Database(archive) => Ok(archive.get(uid).await?),
            Backend::Server(server) => remote::find(server, "", Call::ByUid { uid: uid.into() }).await,
        }
    }

    async fn require(&self, right: Right<'_>, namespace: &str) -> Result<(), Error> {
        match &self.caller {
            Some(caller) => caller.within(namespace).require(right).await,
            None => Ok(()),
        }
    }

    fn own(&self, query: &Query) -> Query {
        Query { namespace: self.namespace.clone(), ..query.clone() }
    }

    fn missing(&self, name: &str) -> Error {
        Error::NotFound { kind: "archived workflow", name: name.into(), namespace: self.namespace.clone() }
    }
}

/// Creates the workflow again under its old name, to run its failed steps. That fails while the name is taken.
pub async fn retry(
    cluster: &Cluster,
    archived: &Workflow,
    restarted: Option<&NodeSelector>,
    parameters: &ParameterValues,
) -> Result<Workflow, Error> {
    let object = edit::retry_deleted(archived, restarted, parameters)?;
    Ok(Workflow::decode(submit::create(cluster, object, false).await?)?)
}
