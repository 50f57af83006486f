//! Keeps what all workflows share up to date: the ConfigMap, and which nodes are not Ready.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use serde_json::Value;
use tokio::sync::watch::Sender;

use super::warden::NodeHealth;
use super::warden::Surroundings;
use super::watch::Change;
use crate::config::{Config, ConfigError};

/// The settings that a change of the ConfigMap leaves. With no ConfigMap they are the defaults.
pub fn read_config(change: Change<Value>) -> Result<Config, ConfigError> {
    let config_map = match change {
        Change::Listed(mut all) => all.pop().unwrap_or_default(),
        Change::Applied(config_map) => config_map,
        Change::Left(_) => Value::Null,
    };
    let (config, warnings) = Config::from_config_map(&config_map)?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(config)
}

/// Returns when the instance id has changed, since every watch goes by it.
pub async fn follow_config(
    mut changes: impl Stream<Item = Change<Value>> + Unpin,
    surroundings: &Sender<Arc<Surroundings>>,
) {
    while let Some(change) = changes.next().await {
        let held = surroundings.borrow().config.clone();
        match read_config(change) {
            Ok(config) if config.instance_id != held.instance_id => return,
            Ok(config) if config == *held => {}
            Ok(config) => {
                surroundings.send_modify(|surroundings| Arc::make_mut(surroundings).config = config.into());
                tracing::info!("the ConfigMap has been reloaded");
            }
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
