//! What the API server means by each failing status code: 401, 403, 404, 409, 429, 500 and the rest.
//!
//! One code can have several causes. A 403 comes from RBAC, from a quota or from an admission plugin, and only
//! the message tells which. This is the one place that matches such text, so that callers can match on an enum.

use std::time::Duration;

use hyper::StatusCode;
use serde_json::Value;

/// A response that reports a failure, from the API server or from a proxy in front of it.
#[derive(Debug)]
pub struct Status {
    pub code: StatusCode,
    /// The server's own `reason`, such as `AlreadyExists`, if it gave one.
    pub reason_text: Option<String>,
    /// The whole body, if that has no `message`.
    pub message: String,
    /// The plural of the kind that the failure is about, or empty.
    pub object_kind: String,
    /// The name of the object that the failure is about, or empty.
    pub object_name: String,
    /// Whether the body is a Kubernetes `Status`. A proxy's error page is not.
    pub is_from_api_server: bool,
    /// Whether the body is other JSON, which only a gateway sends.
    pub is_from_gateway: bool,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StatusReason {
    /// 401: the server does not accept the credentials.
    Unauthorized,
    /// 403.
    Forbidden(ForbiddenBy),
    /// 404 that names what is missing, which may be the object's namespace.
    NotFound,
    /// 404 that names nothing. The kind's CRD is missing, the server is still starting, or a proxy responded.
    NotServed,
    /// 408.
    RequestTimeout,
    /// 409.
    Conflict(ConflictWith),
    /// 410: a watch's resource version, or a list's continue token, is too old.
    Expired,
    /// 413.
    TooLarge,
    /// 429: the request had no effect.
    TooManyRequests,
    /// Any other 4xx, such as 400 or 422.
    BadRequest,
    /// 500, and a gateway's 502, 503 and 504.
    ServerError(ServerFault),
    /// Any other 5xx.
    Unsupported,
    /// A code that is neither a success nor an error, such as a redirect to a login page.
    Unexpected,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ForbiddenBy {
    /// No role gives the user this verb on this kind.
    Rbac,
    /// A ResourceQuota is used up.
    Quota,
    /// A new namespace gets its default ServiceAccount, and a new quota its status, a moment after it is created.
    NamespaceNotReady,
    /// The namespace is being deleted.
    NamespaceTerminating,
    /// A built-in admission plugin, such as PodSecurity or LimitRanger, will never admit the object as it is.
    AdmissionPlugin,
    /// A webhook, a policy or a proxy. See [`Status::is_policy_denial`].
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConflictWith {
    /// An object of that name exists.
    ExistingObject,
    /// The object has changed since it was read, or a precondition does not hold.
    NewerVersion,
    /// Another request updated a ResourceQuota's usage at the same moment. Nothing is wrong with this one.
    QuotaUpdate,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerFault {
    /// etcd does not take an object of that size.
    ObjectTooLarge,
    /// An admission webhook cannot be reached.
    WebhookUnreachable,
    /// The quota check timed out, so nothing was stored.
    QuotaTimeout,
    /// A server-side apply does not fit the kind's schema. The server reports that as a 500.
    SchemaMismatch,
    Other,
}

/// What the built-in admission plugins say of an object that they will never admit.
const ADMISSION_PLUGIN_MESSAGES: [&str; 10] = [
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
];
const RBAC_MESSAGE: &str = "is forbidden: User ";

impl Status {
    pub fn new(code: StatusCode, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = |value: &Value| value.as_str().map(str::to_owned);
        Self {
            code,
            reason_text: text(&json["reason"]),
            message: text(&json["message"]).unwrap_or_else(|| String::from_utf8_lossy(body).trim().into()),
            object_kind: text(&json["details"]["kind"]).unwrap_or_default(),
            object_name: text(&json["details"]["name"]).unwrap_or_default(),
            is_from_api_server: json["kind"] == "Status",
            is_from_gateway: json.is_object() && json["kind"] != "Status",
            retry_after: None,
        }
    }

    pub fn reason(&self) -> StatusReason {
        match self.code.as_u16() {
            401 => StatusReason::Unauthorized,
            403 => StatusReason::Forbidden(self.forbidden_by()),
            404 if self.object_name.is_empty() => StatusReason::NotServed,
            404 => StatusReason::NotFound,
            408 => StatusReason::RequestTimeout,
            409 => StatusReason::Conflict(self.conflict_with()),
            410 => StatusReason::Expired,
            413 => StatusReason::TooLarge,
            429 => StatusReason::TooManyRequests,
            _ if self.code.is_client_error() => StatusReason::BadRequest,
            500 => StatusReason::ServerError(self.server_fault()),
            502..=504 => StatusReason::ServerError(ServerFault::Other),
            _ if self.code.is_server_error() => StatusReason::Unsupported,
            _ => StatusReason::Unexpected,
        }
    }

    /// Whether an admission webhook or a ValidatingAdmissionPolicy denied the request. Its author chooses the
    /// status code, so this can come with any [`Self::reason`].
    pub fn is_policy_denial(&self) -> bool {
        self.says(&["denied request", "denied the request"])
    }

    /// The end of an RBAC denial, which names the user, the verb and the kind.
    pub fn rbac_denial(&self) -> Option<&str> {
        self.message.split_once(RBAC_MESSAGE).map(|(_, denial)| denial)
    }

    fn forbidden_by(&self) -> ForbiddenBy {
        if self.says(&["exceeded quota"]) {
            ForbiddenBy::Quota
        } else if self.says(&["status unknown for quota", "serviceaccount \"default\" not found"]) {
            ForbiddenBy::NamespaceNotReady
        } else if is_namespace_terminating(&self.message) {
            ForbiddenBy::NamespaceTerminating
        } else if self.says(&ADMISSION_PLUGIN_MESSAGES) {
            ForbiddenBy::AdmissionPlugin
        } else if self.says(&[RBAC_MESSAGE]) {
            ForbiddenBy::Rbac
        } else {
            ForbiddenBy::Other
        }
    }

    fn conflict_with(&self) -> ConflictWith {
        match self.reason_text.as_deref() {
            Some("AlreadyExists") => ConflictWith::ExistingObject,
            _ if self.says(&["resourcequotas"]) => ConflictWith::QuotaUpdate,
            Some("Conflict") => ConflictWith::NewerVersion,
            _ => ConflictWith::Other,
        }
    }

    fn server_fault(&self) -> ServerFault {
        if self.says(&["request is too large", "larger than max"]) {
            ServerFault::ObjectTooLarge
        } else if self.says(&["failed calling webhook"]) {
            ServerFault::WebhookUnreachable
        } else if self.says(&["resource quota evaluation timed out"]) {
            ServerFault::QuotaTimeout
        } else if self.says(&["typed patch object"]) {
            ServerFault::SchemaMismatch
        } else {
            ServerFault::Other
        }
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.message.contains(phrase))
    }
}

/// Whether a refusal's message says that the namespace is being deleted.
pub fn is_namespace_terminating(message: &str) -> bool {
    message.contains("being terminated")
}

/// Whether a refusal's message is that of a LimitRange.
pub fn is_limit_range_violation(message: &str) -> bool {
    message.contains(" per Container") || message.contains(" per Pod")
}

/// For the requests that kube makes itself: watches, logs and `exec`.
impl From<kube::core::Status> for Status {
    fn from(status: kube::core::Status) -> Self {
        let (object_kind, object_name) = status.details.map(|it| (it.kind, it.name)).unwrap_or_default();
        Self {
            // kube gives the code 0 to JSON that is no `Status`.
            code: StatusCode::from_u16(status.code).unwrap_or(StatusCode::BAD_REQUEST),
            reason_text: Some(status.reason),
            message: status.message,
            object_kind,
            object_name,
            is_from_api_server: status.metadata.is_some(),
            is_from_gateway: status.code == 0,
            retry_after: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::StatusReason::*;
    use super::*;

    fn status(code: u16, body: &Value) -> Status {
        Status::new(code.try_into().unwrap(), body.to_string().as_bytes())
    }

    #[test]
    fn the_message_tells_the_causes_of_one_code_apart() {
        let cases = [
            (403, r#"pods is forbidden: User "u" cannot list resource "pods""#, Forbidden(ForbiddenBy::Rbac)),
            (403, "exceeded quota: q, requested: pods=1", Forbidden(ForbiddenBy::Quota)),
            (403, "failed quota: q: must specify limits.cpu", Forbidden(ForbiddenBy::AdmissionPlugin)),
            (
                403,
                r#"error looking up service account n/default: serviceaccount "default" not found"#,
                Forbidden(ForbiddenBy::NamespaceNotReady),
            ),
            (403, "namespace n because it is being terminated", Forbidden(ForbiddenBy::NamespaceTerminating)),
            (403, r#"admission webhook "w" denied the request"#, Forbidden(ForbiddenBy::Other)),
            (409, r#"cannot be fulfilled on resourcequotas "q""#, Conflict(ConflictWith::QuotaUpdate)),
            (500, "etcdserver: request is too large", ServerError(ServerFault::ObjectTooLarge)),
            (500, r#"failed calling webhook "w""#, ServerError(ServerFault::WebhookUnreachable)),
            (500, "failed to create typed patch object", ServerError(ServerFault::SchemaMismatch)),
            (504, "resource quota evaluation timed out", ServerError(ServerFault::Other)),
        ];
        for (code, message, reason) in cases {
            assert_eq!(status(code, &json!({"message": message})).reason(), reason, "{message}");
        }
    }

    #[test]
    fn only_a_404_that_names_an_object_says_that_one_is_missing() {
        assert_eq!(status(404, &json!({"kind": "Status", "details": {"name": "w"}})).reason(), NotFound);
        assert_eq!(status(404, &json!({"kind": "Status", "details": {}})).reason(), NotServed);
        let page = Status::new(StatusCode::NOT_FOUND, b"404 page not found\n");
        assert_eq!((page.reason(), &*page.message), (NotServed, "404 page not found"));
    }
}
