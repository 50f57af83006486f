//! The controller's connections to the API server, any of which may go silent without being closed.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hyper::Request;
use hyper::header::{CONNECTION, HeaderValue};
use kube::client::Body;

use crate::kubernetes;

/// The API server is asked to end each watch after this long, so even an idle one is heard from.
pub const WATCH_SECONDS: u32 = 20;
/// A second less than kube's watcher allows, which would start again without a word.
const WATCH_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);
/// A little longer than the API server works on a listing. Other requests have shorter limits of their own.
const LIST_SILENCE: Duration = Duration::from_secs(65);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Connections {
    config: Arc<kube::Config>,
    pooled: Arc<Mutex<kube::Client>>,
    unpooled: kube::Client,
}

impl Connections {
    pub fn new(mut config: kube::Config) -> kube::Result<Self> {
        // The reconciler decides what is safe to send twice.
        config.default_retry = false;
        (config.connect_timeout, config.reset_reader_on_write) = (Some(CONNECT_TIMEOUT), true);
        let mut closing = config.clone();
        closing.headers.push((CONNECTION, HeaderValue::from_static("close")));
        (config.read_timeout, closing.read_timeout) = (Some(LIST_SILENCE), Some(WATCH_SILENCE));
        let pooled = Arc::new(kubernetes::client(config.clone())?.into());
        Ok(Self { config: config.into(), pooled, unpooled: kubernetes::client(closing)? })
    }

    /// A watch gets a new connection, so that one which starts again cannot meet another silent one.
    pub fn client(&self) -> kube::Client {
        let connections = self.clone();
        let route = move |request: Request<Body>| {
            let client = match is_watch(&request) {
                true => connections.unpooled(),
                false => connections.pooled.lock().unwrap_or_else(PoisonError::into_inner).clone(),
            };
            async move { client.send(request).await }
        };
        kube::Client::new(tower::service_fn(route), &self.config.default_namespace)
    }

    /// It opens a connection for each request.
    pub fn unpooled(&self) -> kube::Client {
        self.unpooled.clone()
    }

    /// Gives up the idle connections, since what has silenced one has most likely silenced all.
    pub fn reset(&self) {
        match kubernetes::client(kube::Config::clone(&self.config)) {
            Ok(client) => *self.pooled.lock().unwrap_or_else(PoisonError::into_inner) = client,
            Err(error) => tracing::warn!(%error, "cannot replace the connections to the API server"),
        }
    }
}

pub fn is_watch(request: &Request<Body>) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"))
}
