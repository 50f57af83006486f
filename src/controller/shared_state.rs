//! Keeps what all workflows share up to date: the ConfigMap, and which nodes are not Ready.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use podreeve_engine::reconciler::{NodeHealth, SharedState};
use podreeve_engine::watch::WatchEvent;
use podreeve_model::config::{Config, ConfigError};
use serde_json::Value;
use tokio::sync::watch::Sender;

use super::Options;

/// The settings after a change to the ConfigMap, or `None` if there is no ConfigMap.
fn read_config(change: WatchEvent<Value>, options: &Options) -> Result<Option<Config>, ConfigError> {
    let config_map = match change {
        WatchEvent::Listed(mut all) => all.pop(),
        WatchEvent::Applied(config_map) => Some(config_map),
        WatchEvent::Left(_) => None,
    };
    let Some(config_map) = config_map else { return Ok(None) };
    let (mut config, warnings) = Config::from_config_map(&config_map)?;
    if let Some(managed) = options.managed_namespace.as_ref().filter(|managed| !managed.is_empty()) {
        if !config.namespace.is_empty() && config.namespace != *managed {
            return Err(ConfigError::new("namespace", format!("--managed-namespace is {managed}")));
        }
        config.namespace.clone_from(managed);
    }
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(Some(config))
}

/// Waits until there is a ConfigMap. With the defaults, this controller might run workflows of another instance id.
pub async fn first_config(
    changes: &mut (impl Stream<Item = WatchEvent<Value>> + Unpin),
    options: &Options,
) -> Result<Config, ConfigError> {
    while let Some(change) = changes.next().await {
        match read_config(change, options)? {
            Some(config) => return Ok(config),
            None => tracing::error!("there is no ConfigMap {}; waiting for it", options.config_map),
        }
    }
    std::future::pending().await
}

/// Reloads the settings. Returns when the instance id or the namespace has changed, since every watch selects by
/// them.
pub async fn follow_config(
    mut changes: impl Stream<Item = WatchEvent<Value>> + Unpin,
    options: &Options,
    shared_state: &Sender<Arc<SharedState>>,
) {
    while let Some(change) = changes.next().await {
        let held = shared_state.borrow().config.clone();
        let with_traces = |config| Config { trace_ratio: held.trace_ratio, ..config };
        match read_config(change, options).map(|config| config.map(with_traces)) {
            Ok(Some(config))
                if config.instance_id != held.instance_id || config.namespace != held.namespace =>
            {
                return;
            }
            Ok(Some(config)) if config == *held => {}
            Ok(Some(config)) => {
                shared_state.send_modify(|shared_state| Arc::make_mut(shared_state).config = config.into());
                tracing::info!("the ConfigMap has been reloaded");
            }
            Ok(None) => tracing::error!("the ConfigMap has been deleted; keeping the last good settings"),
            Err(error) => tracing::error!("{error}; keeping the last good settings"),
        }
    }
}

pub async fn follow_nodes(
    changes: impl Stream<Item = WatchEvent<Value>>,
    shared_state: &Sender<Arc<SharedState>>,
) {
    let (mut changes, mut health) = (Box::pin(changes), NodeHealth::default());
    while let Some(change) = changes.next().await {
        match change {
            WatchEvent::Listed(all) => health.list(&all),
            WatchEvent::Applied(node) => health.see(&node),
            WatchEvent::Left(node) => health.forget(&node),
        }
        health.review(jiff::Timestamp::now());
        if health.unready.are_most() && !shared_state.borrow().unready_nodes.are_most() {
            tracing::warn!(
                "most nodes are not Ready: the control plane is the likelier fault, so no pod is given up"
            );
        }
        if health.unready != shared_state.borrow().unready_nodes {
            shared_state.send_modify(|it| Arc::make_mut(it).unready_nodes = health.unready.clone());
        }
    }
}
