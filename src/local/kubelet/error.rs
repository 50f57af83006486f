//! Why a pod cannot run on this machine.

use std::io;

use crate::local::objects::LookupError;

/// Where a kubelet would wait for a missing Secret to appear, a local run fails: nothing can appear.
#[derive(Debug, thiserror::Error)]
pub enum PodError {
    #[error("the pod's {0} is not valid: {1}")]
    Invalid(String, String),
    #[error("{0} cannot be used in a local run")]
    Unsupported(String),
    #[error("{0} needs a mount namespace, which --unconfined does without")]
    Unconfined(String),
    #[error(transparent)]
    Lookup(#[from] LookupError),
    #[error("cannot write the pod's files under $TMPDIR: {0}")]
    Files(#[from] io::Error),
}

impl PodError {
    pub fn invalid(field: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Invalid(field.into(), reason.into())
    }
}
