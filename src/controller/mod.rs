//! Drives the engine against Kubernetes.
//!
//! [`reconciler`] makes every decision and does no I/O. The rest of this module is the I/O around it,
//! and this file only wires it together.

pub mod api;
mod argo_detection;
mod channel;
mod collector;
mod connection_limiter;
pub mod cron;
mod dispatch;
pub mod events;
mod expiry;
mod fitting;
mod health;
mod lease;
mod lock_manager;
mod metrics;
mod options;
mod pod_index;
mod registry;
mod related;
mod requests;
mod required_watch;
mod service;
mod shared_state;
mod worker;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use podreeve_engine::admission::ArgoControllers;
use podreeve_engine::pod::{Delivery, TOKEN_PATH, WATCH_LABEL};
use podreeve_engine::reconciler::{RequestError, SharedState};
use podreeve_model::config::ConfigError;
use podreeve_model::status::names::EXPIRY_LABEL;
use podreeve_model::status::{GARBAGE_LABEL, names};
use podreeve_protocol::Channel;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use self::api::Api;
use self::argo_detection::{ArgoDetectionError, ArgoDetector};
use self::channel::{CaError, CaStore};
use self::health::Health;
use self::lease::Lease;
use self::metrics::Metrics;
pub use self::options::Options;
use self::registry::Registries;
use crate::kubernetes::connections::Connections;
use crate::kubernetes::kinds;
use crate::kubernetes::namespace_semaphore::NamespaceSemaphore;
use crate::kubernetes::rate_limiter::RateLimiter;
use crate::kubernetes::watcher::{Selection, named};

/// How long a leader that is leaving waits for its requests, so that the next need not doubt them.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on port {0}: {1}")]
    Listen(u16, std::io::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Authority(#[from] CaError),
    #[error(transparent)]
    Rival(#[from] ArgoDetectionError),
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

/// Runs until `shutdown` comes, or the instance id or the namespace changes. After an error, nothing more
/// may be done in this process: another replica may be leading.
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
        Some(metrics.api_errors.clone()),
    );
    let (workflows, pods) = Default::default();
    let health = Arc::new(Health { ready: false.into(), workflows, pods, metrics: metrics.clone() });
    tokio::spawn(health::serve(listen(options, options.http_port).await?, health.clone()));
    let mut shutdown = Box::pin(shutdown);

    let mut config_changes =
        Box::pin(api.watch(kinds::CONFIG_MAPS, &options.namespace, named(&options.config_map)));
    let config = tokio::select! {
        config = shared_state::first_config(&mut config_changes, options) => config?,
        () = &mut shutdown => return Ok(()),
    };
    tokio::select! {
        () = required_watch::until_allowed(&api, &config.namespace) => {}
        () = &mut shutdown => return Ok(()),
    }
    let argo_namespace = options.argo_namespace.as_deref();
    let argo_detection =
        ArgoDetector::start(&api, &config.namespace, argo_namespace, &config.instance_id).await?;
    let argo_controllers = argo_detection.subscribe();
    // A watch that is forbidden would only keep trying, and no workflow starts before its namespace's limit is known.
    let own = format!("metadata.name={}", options.namespace);
    api.of(kinds::NAMESPACES, "").list(&own).await.map_err(Error::Namespaces)?;
    let ca_store = CaStore::open(&api, &options.namespace).await?;
    let address = service::address(&api, options)
        .await
        .map_err(|failure| Error::Service(options.service.clone(), failure))?;
    let trusting =
        |authority: &str| Channel::Https { address, authority: authority.into(), token: TOKEN_PATH.into() };
    let (shared_state, _) = tokio::sync::watch::channel(Arc::new(SharedState {
        config: config.into(),
        delivery: Delivery::Image(options.executor_image.clone()),
        own_image: options.image.clone(),
        channel: trusting(ca_store.certificate()),
        unready_nodes: Default::default(),
    }));
    let tls = ca_store.tls();
    let rotated =
        |authority: &str| shared_state.send_modify(|it| Arc::make_mut(it).channel = trusting(authority));
    let mut leave = Box::pin(async {
        tokio::select! {
            () = shutdown => tracing::info!("shutting down"),
            () = shared_state::follow_config(config_changes, options, &shared_state) => tracing::info!("the instance id or the namespace has changed; starting again"),
            argo_detection = argo_detection.follow() => return Err(argo_detection.into()),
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
        left = &mut leave => return left,
    };
    // A task of its own, so that no amount of work here can make a renewal late.
    let mut renewals = JoinSet::new();
    renewals.spawn(lease.clone().hold());
    tracing::info!("leading");
    metrics.leading.set(1);
    let context = worker::Context {
        api: api.clone(),
        shared_state: shared_state.subscribe(),
        doubt_until,
        starters: NamespaceSemaphore::new(worker::STARTERS, worker::STARTERS_PER_NAMESPACE).into(),
        metrics,
        registries,
        events: events::EventQueue::open(&api),
    };
    let mut leading = Box::pin(lead(options, &health, tls, context, argo_controllers, &shared_state));
    let left = tokio::select! {
        biased;
        Some(ended) = renewals.join_next() => return Err(Error::LeaseLost(ended.unwrap_or_else(|it| it.to_string()))),
        failure = health.workflows.lasts() => Err(Error::Watch(failure)),
        failure = health.pods.lasts() => Err(Error::Watch(failure)),
        left = leave => left,
        failed = &mut leading => return failed,
    };
    if tokio::time::timeout(DRAIN_TIMEOUT, api.drain()).await.is_ok() {
        drop(leading);
        renewals.shutdown().await;
        lease.release().await;
    }
    left
}

/// The leader's work. It returns only if that cannot begin.
async fn lead(
    options: &Options,
    health: &Health,
    tls: tokio::sync::watch::Receiver<TlsAcceptor>,
    context: worker::Context,
    argo_controllers: tokio::sync::watch::Receiver<ArgoControllers>,
    shared_state: &tokio::sync::watch::Sender<Arc<SharedState>>,
) -> Result<(), Error> {
    let (api, config) = (context.api.clone(), shared_state.borrow().config.clone());
    let (managed, instance_id) = (config.namespace.as_str(), config.instance_id.clone());
    let instance = names::of_instance(&instance_id);
    let ours = |selector: String| Selection::default().labels(&format!("{instance},{selector}"));
    let workflows =
        health.workflows.watch(&api, kinds::WORKFLOWS, managed, ours(format!("{}!=true", names::COMPLETED)));
    let expiring =
        api.watch(kinds::WORKFLOWS, managed, ours(format!("{}=true,{EXPIRY_LABEL}", names::COMPLETED)));
    let littered = api.watch(kinds::WORKFLOWS, managed, ours(GARBAGE_LABEL.into()));
    let pods = health.pods.watch(&api, kinds::PODS, managed, ours(WATCH_LABEL.into()));
    let crons = api.watch(kinds::CRON_WORKFLOWS, managed, Selection::default().labels(&instance));
    let scheduled = api.watch(
        kinds::WORKFLOWS,
        managed,
        ours(format!("{}!=true,{}", names::COMPLETED, names::CRON_WORKFLOW)),
    );
    let namespaces = api.watch(
        kinds::NAMESPACES,
        "",
        Selection::default().labels(podreeve_engine::admission::LIMIT_LABEL),
    );
    let nodes = api.watch(kinds::NODES, "", Selection::default());

    let (route_sender, routes) = tokio::sync::mpsc::channel(256);
    let listener = listen(options, options.channel_port).await?;
    // A task of its own, so that a flood of connections takes no time from the rest.
    tokio::spawn(channel::serve(listener, tls, api.clone(), route_sender, context.metrics.clone()));
    let metrics = context.metrics.clone();
    tokio::join!(
        service::keep_endpoint(&api, options),
        dispatch::dispatch(
            context,
            workflows,
            pods,
            namespaces,
            related::watch_related(&api, managed),
            argo_controllers,
            routes
        ),
        shared_state::follow_nodes(nodes, shared_state),
        cron::run(&api, &metrics, &instance_id, crons, scheduled),
        expiry::delete_expired(&api, expiring),
        collector::collect_garbage(api.clone(), shared_state.subscribe(), littered),
    );
    Ok(())
}

async fn listen(options: &Options, port: u16) -> Result<TcpListener, Error> {
    let any: IpAddr =
        if options.pod_ip.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    TcpListener::bind((any, port)).await.map_err(|error| Error::Listen(port, error))
}
