//! The controller's ConfigMap, with Argo's keys.

mod keys;
mod persistence;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::persistence::{ConnectionPool, Database, LabelSelector, Persistence, RetentionPolicy};
use crate::manifest::{self, Object, PodMetadata, Repository, WorkflowSpec, argo_types};

/// The default of `nodeLostSeconds`. It is longer than a kubelet's restart or a brief network fault.
pub const NODE_LOST_SECONDS: u32 = 60;
/// The default of `maxPodRequestsInFlight`. More requests hide the delay of admission webhooks, but each delays other
/// workflows' requests, as do the kubelet's writes that follow it. `benches/run webhook` measures both.
pub const MAX_POD_REQUESTS_IN_FLIGHT: usize = 4;

argo_types! {
    pub struct Config {
        pub workflow_defaults: Option<WorkflowDefaults>,
        #[serde(rename = "instanceID")]
        pub instance_id: String,
        /// The one namespace to serve, if not all.
        pub namespace: String,
        pub workflow_restrictions: WorkflowRestrictions,
        /// It takes effect as the default of `podGC.deleteDelayDuration`.
        #[serde(rename = "podGCDeleteDelayDuration")]
        pub pod_gc_delete_delay_duration: String,
        /// The entrypoints of images, which spares a look-up in their registry.
        pub images: BTreeMap<String, Image>,
        /// Defaults for each step's main container.
        pub main_container: Option<Object>,
        /// Settings for the containers that Podreeve adds to a pod.
        pub executor: Option<Object>,
        pub artifact_repository: Option<Repository>,
        pub persistence: Persistence,
        pub retention_policy: Option<RetentionPolicy>,
        /// Whether a folder stands in for the repository, as in a local run. No key sets it.
        #[serde(skip)]
        pub keeps_artifacts_locally: bool,
        /// The share of workflows that are traced, if the controller's environment asks for traces. No key sets it.
        #[serde(skip)]
        pub trace_ratio: Option<f64>,
        /// The most workflows that may run at once, in all and in each namespace.
        pub parallelism: Option<usize>,
        pub namespace_parallelism: Option<usize>,

        /// For a registry's host, or `*`, the URLs to ask before it. Not one of Argo's keys.
        pub registry_mirrors: BTreeMap<String, Vec<String>>,
        /// How long a node may be not Ready before its pods are lost. Not one of Argo's keys.
        pub node_lost_seconds: Option<u32>,
        /// The most requests about its pods that one workflow has under way. Not one of Argo's keys.
        pub max_pod_requests_in_flight: Option<usize>,
        /// More nodes than this are stored compressed, even if they would fit. Not one of Argo's keys.
        pub compress_nodes_above: Option<usize>,
        /// Where every node has the executor, which spares pods their init container. Not one of Argo's keys.
        pub executor_host_path: String,
        /// The namespaces whose locks the workflows of any other may take. Not one of Argo's keys.
        pub shared_lock_namespaces: Vec<String>,
    }

    pub struct WorkflowRestrictions {
        pub template_referencing: TemplateReferencing,
    }

    pub struct WorkflowDefaults {
        pub metadata: PodMetadata,
        pub spec: WorkflowSpec,
    }

    /// What an image runs.
    pub struct Image {
        pub entrypoint: Vec<String>,
        pub cmd: Vec<String>,
        pub stop_signal: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TemplateReferencing {
    #[default]
    #[serde(rename = "")]
    Unrestricted,
    /// A workflow must have a `workflowTemplateRef`, and may set little else.
    Strict,
    /// And it ends if that template changes.
    Secure,
}

#[derive(Debug, thiserror::Error)]
#[error("the ConfigMap's {key} cannot be used: {reason}")]
pub struct ConfigError {
    key: String,
    reason: String,
}

impl ConfigError {
    pub fn new(key: &str, reason: impl Into<String>) -> Self {
        Self { key: key.into(), reason: reason.into() }
    }
}

impl Config {
    /// Reads a ConfigMap object. The second value holds a warning for each part that has no effect.
    pub fn from_config_map(config_map: &Value) -> Result<(Self, Vec<String>), ConfigError> {
        let mut settings = settings_of(config_map)?;
        let mut warnings = keys::retain_honoured(&mut settings)?;
        let mut config: Self = serde_path_to_error::deserialize(&Value::Object(settings))
            .map_err(|error| ConfigError::new(&error.path().to_string(), error.inner().to_string()))?;
        if let Some(Err(reason)) = config.artifact_repository.as_ref().map(Repository::location) {
            return Err(ConfigError::new("artifactRepository", reason));
        }
        if config.max_pod_requests_in_flight == Some(0) {
            let reason = "it must be at least 1, or no workflow could create a pod";
            return Err(ConfigError::new("maxPodRequestsInFlight", reason));
        }
        warnings.extend(keys::check_warm_pods(&config)?);
        config.persistence.ttl()?;
        config.persistence.connection_lifetime()?;
        let delay = &config.pod_gc_delete_delay_duration;
        if !delay.is_empty() {
            manifest::parse_duration(delay)
                .map_err(|error| ConfigError::new("podGCDeleteDelayDuration", error.to_string()))?;
            let gc = config.workflow_defaults.get_or_insert_default().spec.pod_gc.get_or_insert_default();
            if gc.delete_delay_duration.is_empty() {
                gc.delete_delay_duration.clone_from(delay);
            }
        }
        Ok((config, warnings))
    }

    /// Whether a workflow of the namespace `own` may take a lock of `namespace`.
    pub fn allows_lock(&self, own: &str, namespace: &str) -> bool {
        namespace == own || self.shared_lock_namespaces.iter().any(|shared| shared == namespace)
    }
}

/// Whether an image that is named for Podreeve's containers is a copy of ours. Settings that were written for
/// Argo name Argo's executor there, which does not have our programs.
pub fn is_own_image(image: &str) -> bool {
    let last_part = image.rsplit('/').next().unwrap_or_default();
    last_part.split([':', '@']).next().is_some_and(|name| name.contains("podreeve"))
}

fn settings_of(config_map: &Value) -> Result<Object, ConfigError> {
    let mut settings = Object::new();
    for (key, text) in config_map["data"].as_object().into_iter().flatten() {
        let parse = |text| manifest::parse_text(text).map_err(|reason| ConfigError::new(key, reason));
        let given = match (key.as_str(), text.as_str()) {
            // Argo also takes all of its settings as one document.
            ("config", Some(text)) => match parse(text)? {
                Value::Object(all) => all,
                Value::Null => Object::new(),
                _ => return Err(ConfigError::new(key, "it is not a mapping")),
            },
            ("instanceID" | "namespace" | "navColor", _) | (_, None) => {
                Object::from_iter([(key.clone(), text.clone())])
            }
            (_, Some(text)) => Object::from_iter([(key.clone(), parse(text)?)]),
        };
        for (key, value) in given {
            if settings.insert(key.clone(), value).is_some() {
                return Err(ConfigError::new(&key, "it is given both on its own and under `config`"));
            }
        }
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_may_stand_apart_or_in_one_document() {
        let apart = json!({"data": {"instanceID": "007", "parallelism": "4", "sso": "{}"}});
        let (config, warnings) = Config::from_config_map(&apart).unwrap();
        assert_eq!((config.instance_id.as_str(), config.parallelism), ("007", Some(4)));
        assert_eq!(warnings, ["the ConfigMap's sso has no effect in Podreeve"]);
        let together = json!({"data": {"config": "instanceID: '007'\nparallelism: 4"}});
        assert_eq!(Config::from_config_map(&together).unwrap().0, config);
    }

    #[test]
    fn a_key_that_is_given_twice_is_refused() {
        let twice = json!({"data": {"config": "parallelism: 4", "parallelism": "40"}});
        assert!(Config::from_config_map(&twice).unwrap_err().to_string().contains("both"));
    }

    #[test]
    fn the_delay_of_pod_gc_is_a_default_that_a_workflows_strategy_keeps() {
        let (config, _) =
            Config::from_config_map(&json!({"data": {"podGCDeleteDelayDuration": "1h"}})).unwrap();
        let own = manifest::read_spec(&json!({"podGC": {"strategy": "OnPodSuccess"}})).unwrap();
        let joined = manifest::join_specs(&own, None, Some(&config.workflow_defaults.unwrap().spec)).unwrap();
        assert_eq!(json!(joined.pod_gc), json!({"strategy": "OnPodSuccess", "deleteDelayDuration": "1h"}));
    }

    #[test]
    fn a_bad_value_is_refused_by_its_key() {
        let error = Config::from_config_map(&json!({"data": {"images": "a: {cmd: 3}"}})).unwrap_err();
        assert!(error.to_string().starts_with("the ConfigMap's images.a.cmd cannot be used"), "{error}");
    }
}
