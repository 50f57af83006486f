//! Connections for a long-running process, which must notice when one goes silent without being closed.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hyper::Request;
use hyper::header::{CONNECTION, HeaderValue};
use kube::client::Body;

use super::client::DEFAULT_TIMEOUT;
use super::watcher::{WATCH_SECONDS, is_watch};
use super::{Client, DeepJson};

/// A second less than kube's watcher allows, since it would restart a silent watch and report no error.
const WATCH_READ_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);

#[derive(Clone)]
pub struct Connections {
    config: Arc<kube::Config>,
    pooled: Arc<Mutex<Client>>,
    unpooled: Client,
}

impl Connections {
    pub fn new(mut config: kube::Config) -> kube::Result<Self> {
        (config.connect_timeout, config.reset_reader_on_write) = (Some(super::CONNECT_TIMEOUT), true);
        let mut closing = config.clone();
        closing.headers.push((CONNECTION, HeaderValue::from_static("close")));
        // The watcher's list requests have no other time limit.
        (config.read_timeout, closing.read_timeout) = (Some(DEFAULT_TIMEOUT), Some(WATCH_READ_TIMEOUT));
        let pooled = Arc::new(Client::new(config.clone(), DeepJson::Truncate)?.into());
        Ok(Self { config: config.into(), pooled, unpooled: Client::new(closing, DeepJson::Truncate)? })
    }

    /// Uses the pool for all but watches. A watch that restarts gets a new connection, since pooled ones may be
    /// as dead as the one that it has lost.
    pub fn client(&self) -> Client {
        let connections = self.clone();
        let route = move |request: Request<Body>| {
            let client = match is_watch(&request) {
                true => connections.unpooled(),
                false => connections.pooled.lock().unwrap_or_else(PoisonError::into_inner).clone(),
            };
            async move { client.kube().send(request).await }
        };
        kube::Client::new(tower::service_fn(route), &self.config.default_namespace).into()
    }

    /// A client that opens a new connection for each request.
    pub fn unpooled(&self) -> Client {
        self.unpooled.clone()
    }

    /// Replaces the pool. Whatever has silenced one connection has most likely silenced all of them.
    pub fn reset(&self) {
        match Client::new(kube::Config::clone(&self.config), DeepJson::Truncate) {
            Ok(client) => *self.pooled.lock().unwrap_or_else(PoisonError::into_inner) = client,
            Err(error) => tracing::warn!(%error, "cannot replace the connections to the API server"),
        }
    }
}
