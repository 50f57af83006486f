//! Why a look-up has failed, and whether waiting can help.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The registry cannot be reached, or is overloaded.
    #[error("{0}")]
    Busy(String),
    /// The registry is overloaded, and its `Retry-After` says for how long. The number is the status code.
    #[error("the registry answered {0}")]
    Throttled(u16, Duration),
    #[error("the registry wants a login")]
    Unauthorized,
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub fn not_an_image() -> Self {
        Self::Refused("the registry's answer is not an image".into())
    }

    pub fn is_transient(&self) -> bool {
        match self {
            Self::Busy(_) | Self::Throttled(..) => true,
            Self::Unauthorized | Self::Refused(_) => false,
        }
    }
}
