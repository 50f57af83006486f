//! Frames a stream as Argo does: as lines of JSON, or as server-sent events if the client asks for those.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};
use serde_json::json;

use crate::server::Server;
use crate::server::error::ApiError;

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

/// Each item of `results` is JSON, and an error is the last.
pub fn respond(
    server: &Server,
    request: &HeaderMap,
    results: Result<impl Stream<Item = Result<String, ApiError>> + Send + 'static, ApiError>,
) -> Response {
    let is_events =
        request.get(ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(b"text/event-stream"));
    let (kind, before, after) =
        if is_events { ("text/event-stream", "data: ", "\n\n") } else { ("application/json", "", "\n") };
    // Without the second, nginx holds a stream back.
    let headers = [(CONTENT_TYPE.as_str(), kind), ("x-accel-buffering", "no")];
    let (results, permit) = match results.and_then(|results| Ok((results.boxed(), server.open_stream()?))) {
        Ok(started) => started,
        Err(error) => {
            return (error.code.status(), headers, [before, &failure(&error), after].concat())
                .into_response();
        }
    };
    let frames = futures::stream::unfold(Some((results, permit)), move |open| async move {
        let (mut results, permit) = open?;
        let frame = tokio::select! {
            result = results.next() => match result? {
                Ok(json) => [before, "{\"result\":", &json, "}", after].concat(),
                Err(error) => return Some(([before, &failure(&error), after].concat(), None)),
            },
            // Argo's client parses every line of more than six bytes.
            () = tokio::time::sleep(KEEP_ALIVE_INTERVAL), if is_events => ":\n".into(),
        };
        Some((frame, Some((results, permit))))
    });
    (headers, Body::from_stream(frames.map(Ok::<_, Infallible>))).into_response()
}

fn failure(ApiError { code, message }: &ApiError) -> String {
    let (status, text) = (code.status().as_u16(), code.status().canonical_reason());
    json!({"error": {"grpc_code": *code as u8, "http_code": status, "message": message, "http_status": text}})
        .to_string()
}
