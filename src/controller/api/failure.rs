//! What a failed request means: whether it may have taken effect, and whether asking again can help.

use hyper::StatusCode;
use serde_json::Value;

use crate::controller::warden::Failure;
use crate::status::Trouble;

pub(super) fn unanswered(error: &kube::Error) -> Failure {
    let causes: Vec<_> =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).collect();
    let message = format!(
        "the API server cannot be reached: {}",
        causes.last().map_or(String::new(), ToString::to_string)
    );
    let never_sent = |cause: &&(dyn std::error::Error + 'static)| {
        cause
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
    };
    if causes.iter().any(never_sent) { Failure::Busy(message) } else { Failure::Unknown(message) }
}

/// Admission plug-ins share one status code for what will pass and what will not, so their words must do.
pub(super) fn classify(code: StatusCode, status: &Value) -> Failure {
    let message = status["message"]
        .as_str()
        .filter(|message| !message.is_empty())
        .map_or_else(|| code.to_string(), str::to_owned);
    let says = |words: &[&str]| words.iter().any(|words| message.contains(words));
    match code.as_u16() {
        404 => Failure::NotFound,
        409 if status["reason"] == "AlreadyExists" => Failure::AlreadyExists,
        409 if says(&["resourcequotas"]) => Failure::Busy(message),
        409 => Failure::Conflict,
        403 if says(&["exceeded quota"]) => Failure::Denied(Trouble::Quota, message),
        // A new namespace gets its default service account a moment after it is made.
        403 if says(&["status unknown for quota", "serviceaccount \"default\" not found"]) => {
            Failure::Busy(message)
        }
        401 | 408 | 429 => Failure::Busy(message),
        500 if says(&["request is too large", "larger than max"]) => Failure::Refused(message),
        500 if says(&["failed calling webhook", "resource quota evaluation timed out"]) => {
            Failure::Busy(message)
        }
        400..500 => Failure::Refused(message),
        _ => Failure::Unknown(message),
    }
}
