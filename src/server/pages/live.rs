//! Sends the parts of a page that have changed to its script, as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use maud::Markup;

use super::error::{PageError, sentence};
use crate::server::error::ApiError;
use crate::server::state::Server;

/// Proxies close a connection that is silent for a minute, and the script takes a long silence for a lost connection.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// Each update holds elements with ids, which replace the page's elements of those ids. The first must bring the page
/// up to date, because the script connects again after an error. An error ends the stream.
pub fn stream(
    server: &Server,
    updates: impl Stream<Item = Result<Markup, ApiError>> + Send + 'static,
) -> Response {
    let permit = match server.open_stream() {
        Ok(permit) => permit,
        Err(error) => return PageError::from(error).into_response(),
    };
    let events = stream::unfold(Some((updates.boxed(), permit)), |open| async move {
        let (mut updates, permit) = open?;
        Some(match updates.next().await {
            Some(Ok(markup)) => (event("update", &markup.into_string()), Some((updates, permit))),
            Some(Err(error)) => (
                event("failure", &format!("{} {}", error.code.status().as_u16(), sentence(&error.message))),
                None,
            ),
            // Without this the script could not tell the end from a broken connection.
            None => (event("end", "nothing more will change"), None),
        })
    });
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new().interval(HEARTBEAT));
    // nginx holds a response back until its buffer is full, unless it is told not to.
    ([("x-accel-buffering", "no")], events).into_response()
}

/// An event cannot hold a carriage return, and HTML reads one as a line feed in any case.
pub fn event(name: &str, data: &str) -> Event {
    Event::default().event(name).data(data.replace("\r\n", "\n").replace('\r', "\n"))
}
