//! Streams a workflow's logs, a line at a time.

use std::collections::HashMap;

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::get;
use futures::{Stream, StreamExt};
use jiff::{SignedDuration, Timestamp};
use podreeve_engine::pod::MAIN;
use serde_json::json;

use super::request::Params;
use super::stream;
use crate::kubernetes::kinds::PODS;
use crate::server::Server;
use crate::server::caller::Caller;
use crate::server::error::{ApiError, Code};
use crate::server::log_stream::{self, LogEvent};
use crate::service::logs::LogOptions;
use crate::service::{Cluster, Right, Selector};

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/api/v1/workflows/{namespace}/{name}/log", get(logs))
        .route("/api/v1/workflows/{namespace}/{name}/{podName}/log", get(logs))
}

async fn logs(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    params: Params,
    headers: HeaderMap,
) -> Response {
    let lines = async { lines(&caller?, &params).await };
    stream::respond(&server, &headers, lines.await)
}

async fn lines(
    caller: &Caller,
    params: &Params,
) -> Result<impl Stream<Item = Result<String, ApiError>> + use<>, ApiError> {
    let (source, options) = (caller.source(params.namespace())?, options(params)?);
    // Once the stream has started, its status can no longer say that it is refused.
    let name = source.workflow(params.name()).await?.name().to_owned();
    if let Some(cluster) = source.cluster() {
        cluster.require(Right::POD_LOGS).await?;
    }
    let labels = params.text("selector").to_owned();
    let pods = PodFilter {
        cluster: source.cluster().filter(|_| !labels.is_empty()).cloned(),
        labels,
        known: HashMap::new(),
    };
    Ok(futures::stream::unfold(
        (log_stream::open(source, name, options).boxed(), pods),
        |(mut events, mut pods)| async {
            let line = loop {
                match events.next().await? {
                    LogEvent::Line { pod, reused_pod, time, text, .. } => {
                        match pods.selects(reused_pod.as_ref().unwrap_or(&pod)).await {
                            Ok(true) => {
                                let content = time.map(|time| format!("{time} ")).unwrap_or_default() + &text;
                                break Ok(json!({"content": content, "podName": pod}).to_string());
                            }
                            Ok(false) => {}
                            Err(error) => break Err(error),
                        }
                    }
                    // Argo's clients take a step that has no log for one that has written nothing.
                    LogEvent::Failed(error) if error.code != Code::NotFound => break Err(error),
                    LogEvent::Failed(_) | LogEvent::Origin { .. } | LogEvent::Warning(_) => {}
                }
            };
            Some((line, (events, pods)))
        },
    ))
}

fn options(params: &Params) -> Result<LogOptions, ApiError> {
    if params.flag("logOptions.previous") {
        return Err(ApiError::invalid("a step's container never restarts, so it has no previous log"));
    }
    let ago = |seconds| Timestamp::now().checked_sub(SignedDuration::from_secs(seconds)).ok();
    let at = params.parsed("logOptions.sinceTime.seconds")?.and_then(|it| Timestamp::from_second(it).ok());
    let since =
        [params.parsed("logOptions.sinceSeconds")?.and_then(ago), params.parsed("logOptions.sinceTime")?, at];
    Ok(LogOptions {
        step: params.parsed("podName")?,
        // Clients send `main` unasked, and a `containerSet` may have no container of that name.
        container: params.parsed("logOptions.container")?.filter(|name| name != MAIN),
        follow: params.flag("logOptions.follow"),
        tail: params.parsed::<i64>("logOptions.tailLines")?.and_then(|lines| lines.try_into().ok()),
        since: since.into_iter().flatten().max(),
        timestamps: params.flag("logOptions.timestamps"),
        grep: params.parsed("grep")?,
        ..LogOptions::default()
    })
}

/// A label selector, which the API server applies to each pod when its first line comes.
struct PodFilter {
    /// `None` selects every pod.
    cluster: Option<Cluster>,
    labels: String,
    known: HashMap<String, bool>,
}

impl PodFilter {
    async fn selects(&mut self, pod: &str) -> Result<bool, ApiError> {
        let Some(cluster) = &self.cluster else { return Ok(true) };
        if !self.known.contains_key(pod) {
            let selector = Selector { labels: self.labels.clone(), fields: format!("metadata.name={pod}") };
            self.known.insert(pod.into(), !cluster.list_metadata(PODS, &selector).await?.is_empty());
        }
        Ok(self.known[pod])
    }
}
