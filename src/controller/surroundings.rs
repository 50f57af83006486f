//! Keeps what all workflows share up to date: the ConfigMap, and which nodes are not Ready.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use podreeve_engine::reconciler::{NodeHealth, Surroundings};
use podreeve_engine::watch::Change;
use podreeve_model::config::{Config, ConfigError};
use serde_json::Value;
use tokio::sync::watch::Sender;

use super::Options;

/// The settings that a change of the ConfigMap leaves, or `None` if there is no ConfigMap.
fn read_config(change: Change<Value>, options: &Options) -> Result<Option<Config>, ConfigError> {
    let config_map = match change {
        Change::Listed(mut all) => all.pop(),
        Change::Applied(config_map) => Some(config_map),
        Change::Left(_) => None,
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

/// Waits until there is a ConfigMap. The defaults would serve workflows that it may be meant to keep from us.
pub async fn first_config(
    changes: &mut (impl Stream<Item = Change<Value>> + Unpin),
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

/// Returns when the instance id or the namespace has changed, since every watch goes by them.
pub async fn follow_config(
    mut changes: impl Stream<Item = Change<Value>> + Unpin,
    options: &Options,
    surroundings: &Sender<Arc<Surroundings>>,
) {
    while let Some(change) = changes.next().await {
        let held = surroundings.borrow().config.clone();
        match read_config(change, options) {
            Ok(Some(config))
                if config.instance_id != held.instance_id || config.namespace != held.namespace =>
            {
                return;
            }
            Ok(Some(config)) if config == *held => {}
            Ok(Some(config)) => {
                surroundings.send_modify(|surroundings| Arc::make_mut(surroundings).config = config.into());
                tracing::info!("the ConfigMap has been reloaded");
            }
            Ok(None) => tracing::error!("the ConfigMap has been deleted; keeping the last good settings"),
            Err(error) => tracing::error!("{error}; keeping the last good settings"),
        }
    }
}

pub async fn follow_nodes(
    changes: impl Stream<Item = Change<Value>>,
    surroundings: &Sender<Arc<Surroundings>>,
) {
    let (mut changes, mut health) = (Box::pin(changes), NodeHealth::default());
    while let Some(change) = changes.next().await {
        match change {
            Change::Listed(all) => health.list(&all),
            Change::Applied(node) => health.see(&node),
            Change::Left(node) => health.forget(&node),
        }
        health.review(jiff::Timestamp::now());
        if health.unready.are_most() && !surroundings.borrow().unready_nodes.are_most() {
            tracing::warn!(
                "most nodes are not Ready: the control plane is the likelier fault, so no pod is given up"
            );
        }
        if health.unready != surroundings.borrow().unready_nodes {
            surroundings.send_modify(|it| Arc::make_mut(it).unready_nodes = health.unready.clone());
        }
    }
}
