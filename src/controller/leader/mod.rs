//! What only the leading replica does: it opens the watches, and runs each loop that acts on them.

pub mod lease;

use std::sync::Arc;

use podreeve_engine::admission::{ArgoControllers, LIMIT_LABEL};
use podreeve_engine::pod::WATCH_LABEL;
use podreeve_engine::reconciler::SharedState;
use podreeve_model::status::names::EXPIRY_LABEL;
use podreeve_model::status::{ARTIFACT_GC_LABEL, names};
use tokio::sync::watch::{Receiver, Sender};
use tokio_rustls::TlsAcceptor;

use super::garbage_collection::{artifacts, retention, ttl};
use super::health::Health;
use super::workflows::{dispatcher, related_objects, worker};
use super::{Error, Options, channel, cron, listen, shared_state};
use crate::kubernetes::kinds;
use crate::kubernetes::watcher::Selection;

/// Returns only if the channel's port cannot be opened.
pub async fn lead(
    options: &Options,
    health: &Health,
    tls: Receiver<TlsAcceptor>,
    context: worker::Context,
    argo_controllers: Receiver<ArgoControllers>,
    shared_state: &Sender<Arc<SharedState>>,
) -> Result<(), Error> {
    let (api, config) = (context.api.clone(), shared_state.borrow().config.clone());
    let (managed, instance_id) = (config.namespace.as_str(), config.instance_id.clone());
    let instance = names::of_instance(&instance_id);
    let ours = |selector: String| Selection::default().labels(&format!("{instance},{selector}"));
    let workflows =
        health.workflows.watch(&api, kinds::WORKFLOWS, managed, ours(format!("{}!=true", names::COMPLETED)));
    let finished = format!("{}=true", names::COMPLETED);
    let archived = format!("{}!={}", names::ARCHIVING_STATUS, names::ARCHIVING_PENDING);
    let expiring =
        api.watch(kinds::WORKFLOWS, managed, ours(format!("{finished},{archived},{EXPIRY_LABEL}")));
    let all_finished = || api.watch(kinds::WORKFLOWS, managed, ours(finished.clone()));
    let with_garbage = api.watch(kinds::WORKFLOWS, managed, ours(ARTIFACT_GC_LABEL.into()));
    let pods = health.pods.watch(&api, kinds::PODS, managed, ours(WATCH_LABEL.into()));
    let crons = api.watch(kinds::CRON_WORKFLOWS, managed, Selection::default().labels(&instance));
    let scheduled = api.watch(
        kinds::WORKFLOWS,
        managed,
        ours(format!("{}!=true,{}", names::COMPLETED, names::CRON_WORKFLOW)),
    );
    let namespaces = api.watch(kinds::NAMESPACES, "", Selection::default().labels(LIMIT_LABEL));
    let nodes = api.watch(kinds::NODES, "", Selection::default());

    let (route_sender, routes) = tokio::sync::mpsc::channel(256);
    let listener = listen(options, options.channel_port).await?;
    // A task of its own, so that a flood of connections takes no time from the rest.
    tokio::spawn(channel::serve(listener, tls, api.clone(), route_sender, context.metrics.clone()));
    let metrics = context.metrics.clone();
    tokio::join!(
        channel::service::keep_endpoint(&api, options),
        dispatcher::dispatch(
            context,
            workflows,
            pods,
            namespaces,
            related_objects::watch(&api, managed, config.trace_ratio.is_some()),
            argo_controllers,
            routes
        ),
        shared_state::follow_nodes(nodes, shared_state),
        cron::run(&api, &metrics, &instance_id, crons, scheduled),
        ttl::delete_expired(&api, expiring),
        retention::enforce(&api, shared_state.subscribe(), all_finished),
        artifacts::collect_garbage(api.clone(), shared_state.subscribe(), with_garbage),
    );
    Ok(())
}
