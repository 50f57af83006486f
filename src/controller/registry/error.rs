//! Why a look-up has failed, and whether waiting can help.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The registry cannot be reached, or has put us off.
    #[error("{0}")]
    Busy(String),
    /// And has said for how long, in `Retry-After`.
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

    pub fn may_pass(&self) -> bool {
        match self {
            Self::Busy(_) | Self::Throttled(..) => true,
            Self::Unauthorized | Self::Refused(_) => false,
        }
    }
}
