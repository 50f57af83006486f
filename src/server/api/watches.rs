//! Passes on the API server's watches of workflows and of Events.

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::get;
use futures::{Stream, StreamExt};
use serde_json::Value;

use super::fields::Fields;
use super::request::Params;
use super::stream;
use crate::kubernetes::kinds::{EVENTS, Kind, WORKFLOWS};
use crate::server::Server;
use crate::server::caller::Caller;
use crate::server::error::{ApiError, Code};
use crate::service::list::without_type;
use crate::service::{Cluster, LATEST, Selector, salvage};

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/api/v1/workflow-events/", get(workflows))
        .route("/api/v1/workflow-events/{namespace}", get(workflows))
        .route("/api/v1/stream/events/", get(events))
        .route("/api/v1/stream/events/{namespace}", get(events))
}

async fn workflows(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    params: Params,
    headers: HeaderMap,
) -> Response {
    let results = async {
        let cluster = caller?.cluster(params.namespace())?;
        let mut selector = cluster.select_instance(&params.selector())?;
        if selector.fields.contains(LATEST) {
            selector.fields =
                selector.fields.replace(LATEST, cluster.salvaged_workflow(LATEST).await?.name());
        }
        let fields = Fields::parse(params.text("fields")).within("result").cloned().unwrap_or_default();
        Ok(watch(&cluster, WORKFLOWS, &selector, &params).await?.map(move |event| {
            let mut event = event?;
            let object = &mut event["object"];
            if object["status"]["compressedNodes"].is_string() {
                *object = salvage(object.take())?.to_json()?;
            }
            without_type(object);
            Ok(fields.apply(&event.to_string())?)
        }))
    };
    stream::respond(&server, &headers, results.await)
}

async fn events(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    params: Params,
    headers: HeaderMap,
) -> Response {
    let results = async {
        let cluster = caller?.cluster(params.namespace())?;
        Ok(watch(&cluster, EVENTS, &params.selector(), &params).await?.map(|event| {
            let mut object = event?["object"].take();
            without_type(&mut object);
            Ok(object.to_string())
        }))
    };
    stream::respond(&server, &headers, results.await)
}

/// The API server ends every watch after a while. Clients then start again, which checks their rights anew.
async fn watch(
    cluster: &Cluster,
    kind: Kind,
    selector: &Selector,
    params: &Params,
) -> Result<impl Stream<Item = Result<Value, ApiError>> + Send + use<>, ApiError> {
    let timeout = params.parsed("listOptions.timeoutSeconds")?;
    let watch =
        cluster.watch_once(kind, selector, params.text("listOptions.resourceVersion"), timeout).await?;
    Ok(futures::stream::unfold(watch, |mut watch| async {
        let event = match watch.next().await {
            Some(event) if event["type"] == "ERROR" => {
                Err(ApiError::invalid(event["object"]["message"].as_str().unwrap_or_default()))
            }
            Some(event) => Ok(event),
            None => Err(ApiError::new(Code::ResourceExhausted, "EOF")),
        };
        Some((event, watch))
    }))
}
