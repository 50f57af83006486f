//! Argo's routes for events, which start workflows as a namespace's WorkflowEventBindings say.

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::webhooks;
use crate::server::caller::Caller;
use crate::server::error::{ApiError, Code};
use crate::server::state::Server;
use crate::service::events::{self, Event};
use crate::service::{Cluster, Selector, submit};

/// As in Argo. Anyone can send such a body, and it is hashed once for each client.
const MAX_WEBHOOK_MIB: usize = 2;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    namespace: String,
    discriminator: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListOptions {
    #[serde(rename = "listOptions.labelSelector")]
    labels: String,
    #[serde(rename = "listOptions.fieldSelector")]
    fields: String,
}

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/api/v1/events/{namespace}/", post(receive))
        .route("/api/v1/events/{namespace}/{discriminator}", post(receive))
        .route("/api/v1/workflow-event-bindings/", get(list))
        .route("/api/v1/workflow-event-bindings/{namespace}", get(list))
}

async fn list(
    caller: Caller,
    Path(address): Path<Address>,
    Query(ListOptions { labels, fields }): Query<ListOptions>,
) -> Result<Json<Value>, ApiError> {
    let bindings =
        events::bindings(&caller.cluster(&address.namespace)?, &Selector { labels, fields }).await?;
    Ok(Json(json!({"metadata": {}, "items": Some(bindings).filter(|all| !all.is_empty())})))
}

async fn receive(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    Path(Address { namespace, discriminator }): Path<Address>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, ApiError> {
    if namespace.is_empty() {
        return Err(ApiError::invalid("an event needs a namespace"));
    }
    let caller = if headers.contains_key(AUTHORIZATION) || !webhooks::is_signed(&headers) {
        caller?
    } else if body.len() > MAX_WEBHOOK_MIB << 20 {
        let limit = format!("a webhook's body may have at most {MAX_WEBHOOK_MIB} MiB");
        return Ok(
            (StatusCode::PAYLOAD_TOO_LARGE, ApiError::new(Code::ResourceExhausted, limit)).into_response()
        );
    } else {
        webhooks::sign_in(&server, &namespace, &headers, &body).await?
    };
    let cluster = caller.cluster(&namespace)?;
    let bindings = events::bindings(&cluster, &Selector::default()).await?;
    let shown = headers.iter().filter(|(name, _)| !webhooks::holds_secret(name));
    let shown =
        shown.filter_map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?)));
    let event = Event::new(&namespace, &discriminator, shown, payload(&body)?);
    // A Git host hangs up after some seconds. That must not leave the later bindings untried.
    let dispatched = tokio::spawn(dispatch(caller, cluster, bindings, event)).await;
    match dispatched.unwrap_or_else(|error| vec![error.to_string()]) {
        failures if failures.is_empty() => Ok(Json(json!({})).into_response()),
        failures => Err(ApiError::new(Code::Internal, failures.join("; "))),
    }
}

fn payload(body: &[u8]) -> Result<Value, ApiError> {
    if body.is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_slice(body).map_err(|error| ApiError::invalid(format!("the event is not JSON: {error}")))
}

/// Tries every binding, and returns a message for each that has failed.
async fn dispatch(caller: Caller, cluster: Cluster, bindings: Vec<Value>, event: Event) -> Vec<String> {
    let mut failures = Vec::new();
    for binding in &bindings {
        let Err(reason) = start(&caller, &cluster, binding, &event).await else { continue };
        let (namespace, name) =
            (cluster.namespace(), binding["metadata"]["name"].as_str().unwrap_or_default());
        tracing::warn!(namespace, binding = name, reason, "a binding has failed");
        if let Err(error) = events::record_failure(&cluster, binding, &reason).await {
            tracing::warn!(namespace, binding = name, "cannot record the failure as an Event: {error}");
        }
        failures.push(format!("binding {name}: {reason}"));
    }
    failures
}

async fn start(caller: &Caller, cluster: &Cluster, binding: &Value, event: &Event) -> Result<(), String> {
    let Some(mut workflow) = events::prepare(cluster, binding, event).await? else { return Ok(()) };
    caller.label_creator(&mut workflow).await;
    submit::create(cluster, workflow, false).await.map(drop).map_err(|error| error.to_string())
}
