//! What a failed request means to the controller: wait and try again, or give up.
//!
//! A problem with the controller's own access (rights, quota, webhooks, the network) is always a wait. Only a
//! fault in the object that it sent is final. `kubernetes/errors/status_codes.rs` tells the causes apart.

use podreeve_engine::reconciler::RequestError;
use podreeve_model::status::AccessProblem;
use serde_json::Value;

use crate::kubernetes::errors::status_codes::{ConflictWith, ForbiddenBy, ServerFault};
use crate::kubernetes::{Error, Status, StatusReason};

const NOT_FROM_API_SERVER: &str = "the answer did not come from the API server, or was cut short";

/// `name` is that of the object that the request was about. A create or a list has none.
pub(super) fn request_error(error: Error, name: Option<&str>) -> RequestError {
    match error {
        Error::Status(status) => classify(&status, name),
        Error::InvalidName(_) | Error::InvalidUri { .. } => RequestError::Refused(error.to_string()),
        Error::Timeout => RequestError::Unknown(error.to_string()),
        Error::NotJson(_) => RequestError::Unknown(NOT_FROM_API_SERVER.into()),
        Error::Transport(_) => {
            let message = format!("the API server cannot be reached: {}", error.root_cause());
            if error.is_connection_refused() {
                RequestError::Busy(message)
            } else {
                RequestError::Unknown(message)
            }
        }
    }
}

/// `name` is that of the object that the request was about. A create or a list has none.
pub fn classify(status: &Status, name: Option<&str>) -> RequestError {
    use RequestError::{AlreadyExists, Busy, Conflict, Denied, NotFound, Refused, Unknown};
    let message = if status.message.is_empty() { status.code.to_string() } else { status.message.clone() };
    let (is_create, is_policy_denial) = (name.is_none(), status.is_policy_denial());
    match status.reason() {
        StatusReason::TooManyRequests if is_create => Busy(message),
        StatusReason::Conflict(ConflictWith::QuotaUpdate) => Busy(message),
        // A policy that calls a new object invalid has judged what the manifest says.
        _ if is_policy_denial && is_create && matches!(status.code.as_u16(), 400 | 422) => Refused(message),
        _ if is_policy_denial => Denied(AccessProblem::Policy, message),

        StatusReason::Forbidden(ForbiddenBy::Quota) => Denied(AccessProblem::Quota, message),
        StatusReason::Forbidden(ForbiddenBy::NamespaceNotReady) => Busy(message),
        StatusReason::Forbidden(ForbiddenBy::AdmissionPlugin | ForbiddenBy::NamespaceTerminating)
            if is_create =>
        {
            Refused(message)
        }
        StatusReason::Forbidden(_) | StatusReason::Unauthorized => Denied(AccessProblem::Rights, message),

        StatusReason::NotFound if proves_absence(status, name) => NotFound,
        StatusReason::NotFound | StatusReason::NotServed => {
            Busy(format!("the API server does not serve this kind of object just now: {message}"))
        }
        StatusReason::Conflict(ConflictWith::ExistingObject) => AlreadyExists,
        StatusReason::Conflict(ConflictWith::NewerVersion | ConflictWith::Other) => Conflict,

        StatusReason::RequestTimeout | StatusReason::TooManyRequests => Busy(message),
        StatusReason::TooLarge | StatusReason::ServerError(ServerFault::ObjectTooLarge) => Refused(message),
        StatusReason::BadRequest | StatusReason::Expired if status.is_from_api_server => Refused(message),
        // A proxy has not judged the object.
        StatusReason::BadRequest | StatusReason::Expired => Busy(message),

        StatusReason::ServerError(ServerFault::WebhookUnreachable) => Denied(AccessProblem::Webhook, message),
        StatusReason::ServerError(ServerFault::QuotaTimeout) => Busy(message),
        StatusReason::ServerError(ServerFault::SchemaMismatch | ServerFault::Other)
        | StatusReason::Unsupported
        | StatusReason::Unexpected => Unknown(message),
    }
}

/// Whether the API server itself names the object as missing, or the namespace that was to hold it.
fn proves_absence(status: &Status, name: Option<&str>) -> bool {
    status.is_from_api_server && (status.object_kind == "namespaces" || name == Some(&status.object_name))
}

/// Checks that a successful response is about the object called `name`. A proxy can send JSON with a 200 too,
/// and that must not be taken for the object, or for an empty list.
pub(super) fn check_response(response: Value, name: Option<&str>) -> Result<Value, RequestError> {
    let named = &response[if response["kind"] == "Status" { "details" } else { "metadata" }]["name"];
    match response["kind"].is_string() && name.is_none_or(|name| named == name) {
        true => Ok(response),
        false => Err(RequestError::Unknown(NOT_FROM_API_SERVER.into())),
    }
}

#[cfg(test)]
mod tests {
    use hyper::StatusCode;
    use serde_json::json;

    use super::*;

    #[test]
    fn what_stands_between_us_and_the_api_server_cannot_say_that_an_object_has_gone() {
        for page in [
            json!({"message": "<html>Sign in</html>"}),
            json!({}),
            json!({"kind": "Status", "details": {"name": "x"}}),
        ] {
            let status = Status::new(StatusCode::NOT_FOUND, page.to_string().as_bytes());
            assert!(matches!(classify(&status, Some("w")), RequestError::Busy(_)), "{page}");
            assert!(
                matches!(check_response(page.clone(), Some("w")), Err(RequestError::Unknown(_))),
                "{page}"
            );
        }
        assert!(check_response(json!({"message": "{\"items\": ["}), None).is_err());
    }

    #[test]
    fn a_403_is_final_only_if_the_new_object_itself_is_at_fault() {
        let denied = |problem| move |message| RequestError::Denied(problem, message);
        let cases: [(_, _, &dyn Fn(String) -> RequestError); 5] = [
            ("violates PodSecurity", None, &RequestError::Refused),
            ("violates PodSecurity", Some("p"), &denied(AccessProblem::Rights)),
            ("pods is forbidden: User \"u\" cannot create", None, &denied(AccessProblem::Rights)),
            ("exceeded quota: q", None, &denied(AccessProblem::Quota)),
            ("admission webhook \"w\" denied the request", None, &denied(AccessProblem::Policy)),
        ];
        for (message, name, expected) in cases {
            let status = Status::new(StatusCode::FORBIDDEN, message.as_bytes());
            assert_eq!(classify(&status, name), expected(message.into()));
        }
    }
}
