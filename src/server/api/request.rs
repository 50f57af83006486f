//! Reads a request as Argo's clients write it, and writes an answer as they read it.

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use podreeve_model::status::Workflow;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::server::error::ApiError;
use crate::service::Selector;
use crate::service::list::without_type;

pub type Answer = Result<Response, ApiError>;

/// The fields of the query and of the path, which wins. One that is absent is empty.
pub struct Params(HashMap<String, String>);

impl<S: Send + Sync> FromRequestParts<S> for Params {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = RawPathParams::from_request_parts(request, state).await.map_err(ApiError::invalid)?;
        let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).into_owned();
        Ok(Self(query.chain(path.iter().map(|(key, value)| (key.into(), value.into()))).collect()))
    }
}

impl Params {
    pub fn text(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    pub fn namespace(&self) -> &str {
        self.text("namespace")
    }

    pub fn name(&self) -> &str {
        self.text("name")
    }

    /// Hera writes `True`.
    pub fn flag(&self, key: &str) -> bool {
        self.text(key).eq_ignore_ascii_case("true")
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>, ApiError> {
        parsed(key, self.text(key))
    }

    pub fn selector(&self) -> Selector {
        let [labels, fields] =
            ["listOptions.labelSelector", "listOptions.fieldSelector"].map(|key| self.text(key).into());
        Selector { labels, fields }
    }
}

/// `None` if the text is empty.
pub fn parsed<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<Option<T>, ApiError> {
    let parse =
        || text.parse().map_err(|error| ApiError::invalid(format!("{field} cannot be read: {error}")));
    (!text.is_empty()).then(parse).transpose()
}

/// Each is `name=value`.
pub fn assignments<'a>(
    field: &str,
    all: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<(String, String)>, ApiError> {
    let split = |text: &str| match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err(ApiError::invalid(format!("{field} has {text:?}, which is not NAME=VALUE"))),
    };
    all.into_iter().filter(|text| !text.is_empty()).map(split).collect()
}

/// JSON, whatever the `Content-Type` says. An empty body, and a field that is null, mean the defaults.
pub struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let bytes = Bytes::from_request(request, state).await.map_err(ApiError::invalid)?;
        let invalid =
            |error: &dyn Display| ApiError::invalid(format!("the request's body cannot be read: {error}"));
        let mut body = match bytes.trim_ascii() {
            b"" | b"null" => serde_json::Map::new(),
            text => serde_json::from_slice(text).map_err(|error| invalid(&error))?,
        };
        body.retain(|_, value| !value.is_null());
        serde_path_to_error::deserialize(Value::Object(body)).map(Self).map_err(|error| invalid(&error))
    }
}

/// JSON that is already text.
pub fn json_text(text: String) -> Answer {
    Ok(([(CONTENT_TYPE, "application/json")], text).into_response())
}

pub fn json(value: &Value) -> Answer {
    json_text(value.to_string())
}

pub fn object(mut object: Value) -> Answer {
    without_type(&mut object);
    json(&object)
}

pub fn workflow(workflow: &Workflow) -> Answer {
    workflow_object(workflow.to_json()?)
}

pub fn workflow_object(mut workflow: Value) -> Answer {
    add_shells(&mut workflow);
    object(workflow)
}

/// What Go writes of a workflow even if it is empty, and clients therefore count on.
pub fn add_shells(workflow: &mut Value) {
    let shells = json!({
        "metadata": {"creationTimestamp": null}, "spec": {"arguments": {}}, "status": {"startedAt": null, "finishedAt": null},
    });
    let (Value::Object(shells), Value::Object(workflow)) = (shells, workflow) else { return };
    for (part, shell) in shells {
        if let (Value::Object(own), Value::Object(shell)) = (workflow.entry(part).or_insert(json!({})), shell)
        {
            shell.into_iter().for_each(|(field, empty)| _ = own.entry(field).or_insert(empty));
        }
    }
}
