//! The ways in which a request can fail. [`status_codes`] says what each status code means.

pub mod status_codes;

use std::error::Error as StdError;
use std::io;

use self::status_codes::{Status, StatusReason};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} cannot be an object's name")]
    InvalidName(String),
    #[error("cannot ask for {uri}: {source}")]
    InvalidUri { uri: String, source: hyper::http::Error },
    /// No response came, or only part of one, so the request may have taken effect.
    #[error(transparent)]
    Transport(kube::Error),
    /// The request may have taken effect, or may still do so.
    #[error("the API server did not answer in time")]
    Timeout,
    /// The status code meant success. Most likely a proxy sent the body.
    #[error("the API server's answer is not JSON: {0}")]
    NotJson(#[source] serde_json::Error),
    #[error("{}", .0.message)]
    Status(Box<Status>),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status(Status::from(*status).into()),
            error => Self::Transport(error),
        }
    }
}

impl Error {
    /// `None` unless the server responded with a failure.
    pub fn reason(&self) -> Option<StatusReason> {
        if let Self::Status(status) = self { Some(status.reason()) } else { None }
    }

    /// The innermost error's message, such as "Connection refused". The outer ones only name libraries' layers.
    pub fn root_cause(&self) -> String {
        self.causes().last().map(ToString::to_string).unwrap_or_default()
    }

    /// A refused connection is the only transport error that proves that the server never saw the request.
    pub fn is_connection_refused(&self) -> bool {
        let mut io_errors = self.causes().filter_map(|cause| cause.downcast_ref::<io::Error>());
        io_errors.any(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    }

    fn causes(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        std::iter::successors(Some(self as &(dyn StdError + 'static)), |error| (*error).source())
    }
}
