//! Drives the engine against Kubernetes.
//!
//! The engine's reconciler makes every decision about a workflow, and does no I/O. This module is the I/O around it.
//! This file starts a replica up, waits for the Lease, and shuts down; `leader/` has what runs in between.

pub mod api;
mod argo_detection;
mod cache;
mod channel;
mod connection_limiter;
pub mod cron;
pub mod events;
mod garbage_collection;
mod health;
mod leader;
mod metrics;
mod options;
mod pod_creation;
mod registry;
mod shared_state;
mod timer;
pub mod traces;
mod workflows;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use podreeve_engine::pod::{Delivery, TOKEN_PATH};
use podreeve_engine::reconciler::{RequestError, SharedState};
use podreeve_model::config::ConfigError;
use podreeve_protocol::Channel;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use self::api::Api;
use self::argo_detection::{ArgoDetectionError, ArgoDetector};
use self::channel::{CaError, CaStore};
use self::health::Health;
use self::leader::lead;
use self::leader::lease::Lease;
pub use self::metrics::LogCounter;
use self::metrics::Metrics;
pub use self::options::Options;
use self::registry::Registries;
use self::traces::SpanQueue;
use self::workflows::memoization::HitQueue;
use self::workflows::worker;
use crate::kubernetes::connections::Connections;
use crate::kubernetes::kinds;
use crate::kubernetes::namespace_semaphore::NamespaceSemaphore;
use crate::kubernetes::rate_limiter::RateLimiter;
use crate::kubernetes::watcher::named;

/// How long a leader that is shutting down waits for its requests. If all have ended, it releases the Lease, and the
/// next leader need not wait for them to time out.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on port {0}: {1}")]
    Listen(u16, std::io::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Ca(#[from] CaError),
    #[error(transparent)]
    ArgoDetection(#[from] ArgoDetectionError),
    #[error("cannot set up the metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error("cannot use the Service {0}: {1}")]
    Service(String, RequestError),
    #[error("cannot read the namespaces' limits: {0}")]
    Namespaces(RequestError),
    #[error("the Lease is lost: {0}")]
    LeaseLost(String),
    #[error("handing over, since this replica {0}")]
    Watch(String),
    #[error("cannot make a client of the API server: {0}")]
    Client(#[from] kube::Error),
    #[error("cannot use the cloud identity that --registry-credentials asks for: {0}")]
    CloudIdentity(#[from] object_store::Error),
}

/// Runs until `shutdown` completes, or the ConfigMap changes the instance id or the namespace. After an error the
/// process must exit at once, since another replica may be leading.
pub async fn run(
    cluster: kube::Config,
    options: &Options,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    let metrics = Arc::new(Metrics::new()?);
    let connections = Connections::new(cluster)?;
    let registries = Registries::new(options.registry_credentials)?;
    let api = Api::with_rate_limit(
        connections.client(),
        RateLimiter::new(options.qps, options.burst),
        Some(metrics.clone()),
    );
    let (workflows, pods) = Default::default();
    let health = Arc::new(Health { ready: false.into(), workflows, pods, metrics: metrics.clone() });
    tokio::spawn(health::serve(listen(options, options.http_port).await?, health.clone()));
    let mut shutdown = Box::pin(shutdown);

    let mut config_changes =
        Box::pin(api.watch(kinds::CONFIG_MAPS, &options.namespace, named(&options.config_map)));
    let mut config = tokio::select! {
        config = shared_state::first_config(&mut config_changes, options) => config?,
        () = &mut shutdown => return Ok(()),
    };
    let spans = SpanQueue::from_environment(metrics.spans_dropped.clone());
    config.trace_ratio = spans.as_ref().map(|spans| spans.ratio);
    tokio::select! {
        () = health::watches::until_allowed(&api, &config.namespace) => {}
        () = &mut shutdown => return Ok(()),
    }
    let argo_namespace = options.argo_namespace.as_deref();
    let argo_detector =
        ArgoDetector::start(&api, &config.namespace, argo_namespace, &config.instance_id).await?;
    let argo_controllers = argo_detector.subscribe();
    // No workflow starts until its namespace's limit is known. A forbidden watch of namespaces would retry for ever,
    // so a list checks the right first.
    let own = format!("metadata.name={}", options.namespace);
    api.of(kinds::NAMESPACES, "").list(&own).await.map_err(Error::Namespaces)?;
    let ca_store = CaStore::open(&api, &options.namespace).await?;
    let address = channel::service::address(&api, options)
        .await
        .map_err(|failure| Error::Service(options.service.clone(), failure))?;
    let channel_for = |ca_certificate: &str| Channel::Https {
        address,
        authority: ca_certificate.into(),
        token: TOKEN_PATH.into(),
    };
    let (shared_state, _) = tokio::sync::watch::channel(Arc::new(SharedState {
        config: config.into(),
        delivery: Delivery::Image(options.executor_image.clone()),
        own_image: options.image.clone(),
        channel: channel_for(ca_store.certificate()),
        unready_nodes: Default::default(),
    }));
    let tls = ca_store.tls();
    let rotated = |ca_certificate: &str| {
        shared_state.send_modify(|it| Arc::make_mut(it).channel = channel_for(ca_certificate))
    };
    let mut stop = Box::pin(async {
        tokio::select! {
            () = shutdown => tracing::info!("shutting down"),
            () = shared_state::follow_config(config_changes, options, &shared_state) => tracing::info!("the instance id or the namespace has changed; starting again"),
            error = argo_detector.follow() => return Err(error.into()),
            never = ca_store.follow(rotated) => match never {},
        }
        Ok(())
    });

    health.ready.store(true, Ordering::Relaxed);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "standing by");
    let mut lease =
        Lease::new(&api, connections, &options.namespace, options.service.clone(), &options.pod_name);
    let doubt_until = tokio::select! {
        doubt_until = lease.acquire() => doubt_until,
        result = &mut stop => return result,
    };
    // A task of its own, so that no amount of work here can make a renewal late.
    let mut renewals = JoinSet::new();
    renewals.spawn(lease.clone().hold());
    tracing::info!("leading");
    metrics.set_leading();
    let context = worker::Context {
        api: api.clone(),
        shared_state: shared_state.subscribe(),
        doubt_until,
        starting_permits: NamespaceSemaphore::new(worker::MAX_STARTING, worker::MAX_STARTING_PER_NAMESPACE)
            .into(),
        spans: spans.clone(),
        metrics,
        registries,
        baselines: Arc::default(),
        events: events::EventQueue::open(&api),
        cache_hits: HitQueue::open(&api),
        over_quota: tokio::sync::broadcast::Sender::new(worker::QUOTA_BACKLOG),
    };
    let mut leading = Box::pin(lead(options, &health, tls, context, argo_controllers, &shared_state));
    let result = tokio::select! {
        biased;
        Some(ended) = renewals.join_next() => return Err(Error::LeaseLost(ended.unwrap_or_else(|it| it.to_string()))),
        failure = health.workflows.until_too_long() => Err(Error::Watch(failure)),
        failure = health.pods.until_too_long() => Err(Error::Watch(failure)),
        result = stop => result,
        failed = &mut leading => return failed,
    };
    if tokio::time::timeout(DRAIN_TIMEOUT, api.drain()).await.is_ok() {
        drop(leading);
        renewals.shutdown().await;
        lease.release().await;
        if let Some(spans) = spans {
            spans.flush().await;
        }
    }
    result
}

async fn listen(options: &Options, port: u16) -> Result<TcpListener, Error> {
    let any: IpAddr =
        if options.pod_ip.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    TcpListener::bind((any, port)).await.map_err(|error| Error::Listen(port, error))
}
