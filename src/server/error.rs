//! Why a request failed, with the gRPC code by which Argo's clients tell failures apart.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use podreeve_model::status::EncodeError;
use serde_json::json;

use crate::archive;
use crate::service::logs::LogsError;
use crate::service::restart::RestartError;
use crate::service::retry::RetryError;
use crate::service::submit::SubmitError;
use crate::service::{self, StoreError};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: Code,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    Cancelled = 1,
    Unknown = 2,
    InvalidArgument = 3,
    NotFound = 5,
    AlreadyExists = 6,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    Unimplemented = 12,
    Internal = 13,
    Unavailable = 14,
    Unauthenticated = 16,
}

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Self::Cancelled => StatusCode::REQUEST_TIMEOUT,
            Self::Unknown | Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::InvalidArgument => StatusCode::BAD_REQUEST,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::AlreadyExists => StatusCode::CONFLICT,
            Self::PermissionDenied => StatusCode::FORBIDDEN,
            Self::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Self::Unimplemented => StatusCode::NOT_IMPLEMENTED,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
        }
    }
}

impl ApiError {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(Code::InvalidArgument, message.to_string())
    }

    /// In Argo's words.
    pub fn no_route() -> Self {
        Self::new(Code::Unimplemented, "Not Implemented")
    }

    pub fn no_cluster() -> Self {
        Self::new(Code::Unimplemented, "this needs a cluster, and these are the runs of one machine")
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.code.status(), Json(json!({"code": self.code as u8, "message": self.message}))).into_response()
    }
}

impl From<service::Error> for ApiError {
    fn from(error: service::Error) -> Self {
        use service::Error::*;
        let code = match &error {
            // Their own words are for someone who has a kubeconfig.
            Unauthorized { .. } => {
                return Self::new(Code::Unauthenticated, "the cluster does not accept this credential");
            }
            OtherInstance { name, .. } => {
                return Self::invalid(format!("{name} belongs to another instanceID than this server"));
            }
            Forbidden(_) => Code::PermissionDenied,
            Refused(message) if message.contains(" is forbidden: ") => Code::PermissionDenied,
            NotFound { .. } | NoWorkflows(_) | NoRuns | NoCrds { .. } => Code::NotFound,
            Taken { .. } | Conflict(_) => Code::AlreadyExists,
            Name(_) | Refused(_) | Invalid(_) | Edit(_) => Code::InvalidArgument,
            Unreachable { .. } | Busy(_) | Archive(archive::Error::Unreachable { .. }) => Code::Unavailable,
            _ => Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}

impl From<SubmitError> for ApiError {
    fn from(error: SubmitError) -> Self {
        match error {
            SubmitError::Request(error) => error.into(),
            SubmitError::Invalid(found) => {
                let errors = found.iter().filter(|it| it.is_error()).map(|it| &it.problem);
                Self::invalid(
                    errors.map(|it| format!("{}: {}", it.path, it.message)).collect::<Vec<_>>().join("; "),
                )
            }
            SubmitError::OtherNamespace { own, given } => {
                Self::invalid(format!("the manifest names the namespace {own}, and the request {given}"))
            }
            other => Self::invalid(other),
        }
    }
}

impl From<RetryError> for ApiError {
    fn from(error: RetryError) -> Self {
        let message = error.to_string();
        match error {
            RetryError::Request(error) => error.into(),
            RetryError::PodNotDeleted { error, .. } => Self { message, ..error.into() },
        }
    }
}

impl From<RestartError> for ApiError {
    fn from(error: RestartError) -> Self {
        match error {
            RestartError::Request(error) => error.into(),
            other => Self::invalid(other),
        }
    }
}

impl From<LogsError> for ApiError {
    fn from(error: LogsError) -> Self {
        let code = match error {
            LogsError::Request(error) => return error.into(),
            LogsError::LocalTimes | LogsError::ReusedPod { .. } => Code::InvalidArgument,
            LogsError::NoSuchStep { .. } | LogsError::NoSuchContainer(_) | LogsError::PodsGone { .. } => {
                Code::NotFound
            }
            LogsError::Unreadable { .. } | LogsError::Io(_) => Code::Unavailable,
        };
        Self::new(code, error.to_string())
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Request(error) => error.into(),
            StoreError::Denied(reason) => Self::new(Code::PermissionDenied, reason),
            StoreError::Unreadable(reason) => Self::new(Code::Unavailable, reason),
        }
    }
}

impl From<EncodeError> for ApiError {
    fn from(error: EncodeError) -> Self {
        service::Error::from(error).into()
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::new(Code::Internal, error.to_string())
    }
}
