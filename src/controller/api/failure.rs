//! What a failed request means: whether it may have taken effect, and whether asking again can help.

use hyper::StatusCode;
use podreeve_engine::reconciler::RequestError;
use podreeve_model::status::AccessProblem;
use serde_json::Value;

pub(super) fn unanswered(error: &kube::Error) -> RequestError {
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
    if causes.iter().any(never_sent) { RequestError::Busy(message) } else { RequestError::Unknown(message) }
}

/// The object in a reply that says that all went well. A proxy's page can come with a 200 too, and
/// must not be taken for another object, or for an empty list.
pub(super) fn accept(reply: Value, name: Option<&str>) -> Result<Value, RequestError> {
    let named =
        if reply["kind"] == "Status" { &reply["details"]["name"] } else { &reply["metadata"]["name"] };
    match reply["kind"].is_string() && name.is_none_or(|name| named == name) {
        true => Ok(reply),
        false => {
            Err(RequestError::Unknown("the answer did not come from the API server, or was cut short".into()))
        }
    }
}

/// What Kubernetes' own admission plug-ins say, with a 403, of an object that can never be admitted as it is.
const UNFIT: [&str; 11] = [
    "violates PodSecurity",
    "security context constraint",
    " usage per ",
    "limit to request ratio per",
    "failed quota",
    "error looking up service account",
    "PriorityClass",
    "RuntimeClass",
    "node label selector",
    "pod tolerations",
    "being terminated",
];

/// The one place that says what a refusal means. Trouble with our own access is a wait, and only what is
/// wrong with the object that we sent is final. Admission plug-ins share their status codes, so their words must do.
///
/// `name` is that of the object asked about. A create has none.
pub fn classify(code: StatusCode, status: &Value, name: Option<&str>) -> RequestError {
    let message = status["message"]
        .as_str()
        .filter(|message| !message.is_empty())
        .map_or_else(|| code.to_string(), str::to_owned);
    let says = |words: &[&str]| words.iter().any(|words| message.contains(words));
    let by_policy = says(&["denied request", "denied the request"]);
    match code.as_u16() {
        429 if name.is_none() => RequestError::Busy(message),
        409 if says(&["resourcequotas"]) => RequestError::Busy(message),
        // A policy that calls a new object invalid has judged what the manifest says.
        400 | 422 if by_policy && name.is_none() => RequestError::Refused(message),
        _ if by_policy => RequestError::Denied(AccessProblem::Policy, message),
        404 if status["kind"] == "Status" && is_absent(&status["details"], name) => RequestError::NotFound,
        // An API server that is starting, or a proxy, says this of paths that it does not serve yet.
        404 => RequestError::Busy(format!(
            "the API server does not serve this kind of object just now: {message}"
        )),
        409 if status["reason"] == "AlreadyExists" => RequestError::AlreadyExists,
        409 => RequestError::Conflict,
        403 if says(&["exceeded quota"]) => RequestError::Denied(AccessProblem::Quota, message),
        // A new namespace gets its default service account a moment after it is made.
        403 if says(&["status unknown for quota", "serviceaccount \"default\" not found"]) => {
            RequestError::Busy(message)
        }
        403 if name.is_none() && says(&UNFIT) => RequestError::Refused(message),
        401 | 403 => RequestError::Denied(AccessProblem::Rights, message),
        408 | 429 => RequestError::Busy(message),
        413 => RequestError::Refused(message),
        500 if says(&["request is too large", "larger than max"]) => RequestError::Refused(message),
        500 if says(&["failed calling webhook"]) => RequestError::Denied(AccessProblem::Webhook, message),
        500 if says(&["resource quota evaluation timed out"]) => RequestError::Busy(message),
        400..500 if status["kind"] == "Status" => RequestError::Refused(message),
        400..500 => RequestError::Busy(message),
        _ => RequestError::Unknown(message),
    }
}

/// Whether a `Status` names the object, or the namespace in which it was to be made.
fn is_absent(details: &Value, name: Option<&str>) -> bool {
    details["kind"] == "namespaces" || name.is_some_and(|name| details["name"] == name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_stands_between_us_and_the_api_server_cannot_say_that_an_object_has_gone() {
        for page in [
            json!({"message": "<html>Sign in</html>"}),
            json!({}),
            json!({"kind": "Status", "details": {"name": "x"}}),
        ] {
            assert!(
                matches!(classify(StatusCode::NOT_FOUND, &page, Some("w")), RequestError::Busy(_)),
                "{page}"
            );
            assert!(matches!(accept(page.clone(), Some("w")), Err(RequestError::Unknown(_))), "{page}");
        }
        assert!(accept(json!({"message": "{\"items\": ["}), None).is_err());
    }
}
