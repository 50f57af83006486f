//! Why a request failed, in one line that says what to do about it.

use kube::core::Status;
use podreeve_model::status::{DecodeError, EncodeError};

use super::edit::Refusal;
use crate::kubernetes::kinds::Kind;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no cluster is configured: there is no {0}; set KUBECONFIG, or pass --kubeconfig")]
    NoKubeconfig(String),
    #[error("the kubeconfig {files} cannot be used: {reason}")]
    Kubeconfig { files: String, reason: String },
    #[error(
        "the cluster at {server} cannot be reached: {reason}; check that it is up, and is the one you mean"
    )]
    Unreachable { server: String, reason: String },
    #[error("cannot sign in to the cluster at {server}: {reason}; renew the kubeconfig's credentials")]
    Unauthorized { server: String, reason: String },
    #[error("no permission: {0}; ask for a role that allows it")]
    Forbidden(String),
    #[error("the cluster at {server} has no CRD for {plural}; install them with `deploy/create-crds`")]
    NoCrds { server: String, plural: &'static str },
    #[error("there is no {kind} {name:?}{}", place(.namespace))]
    NotFound { kind: &'static str, name: String, namespace: String },
    #[error("there is already a {kind} {name:?}{}; delete it, or choose another name", place(.namespace))]
    Taken { kind: &'static str, name: String, namespace: String },
    #[error("there are no workflows{}", place(.0))]
    NoWorkflows(String),
    #[error("no local run has been recorded; `podreeve run` makes one")]
    NoRuns,
    #[error("{0:?} cannot be a name in Kubernetes")]
    Name(String),
    /// The object has changed since it was read.
    #[error("{0}")]
    Conflict(String),
    #[error("the cluster cannot answer just now: {0}")]
    Busy(String),
    #[error("the cluster refused: {0}")]
    Refused(String),
    #[error("the cluster's answer cannot be read: {0}")]
    Unreadable(String),
    #[error("the archive cannot be read: {0}")]
    Archive(String),
    #[error("the archive no longer has {0:?}")]
    NotArchived(String),
    #[cfg(target_os = "linux")]
    #[error(transparent)]
    History(#[from] crate::local::history::HistoryError),
    #[error(transparent)]
    Edit(#[from] Refusal),
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Encode(#[from] EncodeError),
}

fn place(namespace: &str) -> String {
    if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") }
}

impl Error {
    /// Whether the same request may succeed in a while.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Busy(_))
    }

    pub(super) fn of(error: kube::Error, server: &str, kind: Kind, namespace: &str) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let (server, reason) =
            (server.to_owned(), causes.last().map(ToString::to_string).unwrap_or_default());
        match error {
            kube::Error::Api(status) => Self::of_status(*status, server, kind, namespace),
            kube::Error::Auth(error) => Self::Unauthorized { server, reason: error.to_string() },
            kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => Self::Unreadable(reason),
            _ => Self::Unreachable { server, reason },
        }
    }

    fn of_status(status: Status, server: String, kind: Kind, namespace: &str) -> Self {
        let Status { code, message, reason, details, .. } = status;
        let subject = details.filter(|details| !details.name.is_empty());
        let singular = kind.plural.strip_suffix('s').unwrap_or(kind.plural);
        match (code, subject) {
            (401, _) => Self::Unauthorized { server, reason: "it does not know who you are".into() },
            // Quotas and admission policies answer 403 too.
            (403, _) => match message.split_once("is forbidden: User ") {
                Some((_, denial)) => Self::Forbidden(format!("user {denial}")),
                None => Self::Refused(message),
            },
            (404, Some(subject)) if subject.kind == kind.plural => {
                Self::NotFound { kind: singular, name: subject.name, namespace: namespace.into() }
            }
            (404, Some(subject)) if subject.kind == "namespaces" => {
                Self::NotFound { kind: "namespace", name: subject.name, namespace: String::new() }
            }
            (404, None) if kind.group == "argoproj.io" => Self::NoCrds { server, plural: kind.plural },
            (409, Some(subject)) if reason == "AlreadyExists" => {
                Self::Taken { kind: singular, name: subject.name, namespace: namespace.into() }
            }
            (409, _) if reason == "Conflict" => Self::Conflict(message),
            (410 | 429 | 500.., _) => Self::Busy(message),
            _ => Self::Refused(message),
        }
    }
}
