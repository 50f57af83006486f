//! Why a request failed, in one line that says what to do about it.

use podreeve_engine::edit::Refusal;
use podreeve_model::status::{DecodeError, EncodeError};

use crate::kubernetes::errors::status_codes::ConflictWith;
use crate::kubernetes::kinds::Kind;
use crate::kubernetes::{self, Status, StatusReason};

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
    #[error("there is no {kind} {name:?}{}", in_namespace(.namespace))]
    NotFound { kind: &'static str, name: String, namespace: String },
    #[error("there is already a {kind} {name:?}{}; delete it, or choose another name", in_namespace(.namespace))]
    Taken { kind: &'static str, name: String, namespace: String },
    #[error("{name} does not have the instance ID {id:?}; change or remove --instanceid or ARGO_INSTANCEID")]
    OtherInstance { name: String, id: String },
    #[error("there are no workflows{}", in_namespace(.0))]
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
    #[cfg(target_os = "linux")]
    #[error(transparent)]
    History(#[from] crate::local::history::HistoryError),
    /// `podreeve server` has refused, or cannot be used.
    #[error("{0}")]
    Server(String),
    /// The request itself is at fault.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Archive(#[from] crate::archive::Error),
    #[error(transparent)]
    Edit(#[from] Refusal),
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Encode(#[from] EncodeError),
}

fn in_namespace(namespace: &str) -> String {
    if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") }
}

impl Error {
    /// Whether the same request may succeed in a while.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Busy(_))
    }

    /// `kind` and `namespace` are those that the request was about.
    pub(super) fn of(error: kubernetes::Error, server: &str, kind: Kind, namespace: &str) -> Self {
        use kubernetes::Error::{InvalidName, InvalidUri, NotJson, Status, Timeout, Transport};
        let server = server.to_owned();
        match error {
            Status(status) => Self::of_status(*status, server, kind, namespace),
            InvalidName(name) => Self::Name(name),
            Transport(kube::Error::Auth(error)) => Self::Unauthorized { server, reason: error.to_string() },
            NotJson(_) | Transport(kube::Error::SerdeError(_) | kube::Error::FromUtf8(_)) => {
                Self::Unreadable(error.root_cause())
            }
            Transport(_) | InvalidUri { .. } => Self::Unreachable { server, reason: error.root_cause() },
            Timeout => Self::Unreachable { server, reason: "it did not answer in time".into() },
        }
    }

    fn of_status(status: Status, server: String, kind: Kind, namespace: &str) -> Self {
        let singular = kind.plural.strip_suffix('s').unwrap_or(kind.plural);
        match status.reason() {
            StatusReason::Unauthorized => {
                Self::Unauthorized { server, reason: "it does not know who you are".into() }
            }
            // A new role helps only against RBAC, and not against a quota or a policy.
            StatusReason::Forbidden(_) => match status.rbac_denial() {
                Some(denial) => Self::Forbidden(format!("user {denial}")),
                None => Self::Refused(status.message),
            },
            StatusReason::NotFound if status.object_kind == kind.plural => {
                Self::NotFound { kind: singular, name: status.object_name, namespace: namespace.into() }
            }
            StatusReason::NotFound if status.object_kind == "namespaces" => {
                Self::NotFound { kind: "namespace", name: status.object_name, namespace: String::new() }
            }
            StatusReason::NotServed if kind.group == "argoproj.io" && !status.is_from_gateway => {
                Self::NoCrds { server, plural: kind.plural }
            }
            StatusReason::Conflict(ConflictWith::ExistingObject) if !status.object_name.is_empty() => {
                Self::Taken { kind: singular, name: status.object_name, namespace: namespace.into() }
            }
            StatusReason::Conflict(ConflictWith::NewerVersion | ConflictWith::QuotaUpdate) => {
                Self::Conflict(status.message)
            }
            StatusReason::Expired
            | StatusReason::TooManyRequests
            | StatusReason::ServerError(_)
            | StatusReason::Unsupported => Self::Busy(status.message),
            StatusReason::NotFound
            | StatusReason::NotServed
            | StatusReason::Conflict(_)
            | StatusReason::RequestTimeout
            | StatusReason::TooLarge
            | StatusReason::BadRequest => Self::Refused(status.message),
            StatusReason::Unexpected => Self::Unreadable(format!("its status is {}", status.code)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::Status;
    use crate::kubernetes::kinds::WORKFLOWS;

    #[test]
    fn a_gateways_404_is_not_taken_for_missing_crds() {
        let error = |body: &str| {
            let status = Status::new(hyper::StatusCode::NOT_FOUND, body.as_bytes());
            Error::of(kubernetes::Error::Status(status.into()), "https://server", WORKFLOWS, "default")
        };
        assert!(matches!(error("404 page not found"), Error::NoCrds { .. }));
        assert!(matches!(error(r#"{"message": "no route"}"#), Error::Refused(said) if said == "no route"));
    }
}
