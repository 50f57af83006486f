//! The controller's ConfigMap, with Argo's keys.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::manifest::{self, Object, PodMetadata, Repository, WorkflowSpec, argo_types};

/// Longer than a kubelet's restart or a node's brief hiccup.
pub const NODE_LOST_SECONDS: u32 = 60;

argo_types! {
    pub struct Config {
        pub workflow_defaults: Option<WorkflowDefaults>,
        #[serde(rename = "instanceID")]
        pub instance_id: String,
        /// The entrypoints of images, which spares a look-up in their registry.
        pub images: BTreeMap<String, Image>,
        /// Defaults for each step's main container.
        pub main_container: Option<Object>,
        /// Settings for the containers that Podreeve adds to a pod.
        pub executor: Option<Object>,
        pub artifact_repository: Option<Repository>,
        /// Whether a folder stands in for the repository, as in a local run. No key sets it.
        #[serde(skip)]
        pub keeps_artifacts_locally: bool,
        /// The most workflows that may run at once, in all and in each namespace.
        pub parallelism: Option<usize>,
        pub namespace_parallelism: Option<usize>,

        /// For a registry's host, or `*`, the URLs to ask before it. Not one of Argo's keys.
        pub registry_mirrors: BTreeMap<String, Vec<String>>,
        /// How long a node may be not Ready before its pods are lost. Not one of Argo's keys.
        pub node_lost_seconds: Option<u32>,
        /// Where every node has the executor, which spares pods their init container. Not one of Argo's keys.
        pub executor_host_path: String,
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

const KEYS: [&str; 11] = [
    "workflowDefaults",
    "instanceID",
    "images",
    "artifactRepository",
    "mainContainer",
    "executor",
    "parallelism",
    "namespaceParallelism",
    "registryMirrors",
    "nodeLostSeconds",
    "executorHostPath",
];

#[derive(Debug, thiserror::Error)]
#[error("the ConfigMap's {key} cannot be used: {reason}")]
pub struct ConfigError {
    key: String,
    reason: String,
}

impl Config {
    /// Reads a ConfigMap object. The second value holds a warning for each part that has no effect.
    pub fn from_config_map(config_map: &Value) -> Result<(Self, Vec<String>), ConfigError> {
        let mut settings = Object::new();
        for (key, text) in config_map["data"].as_object().into_iter().flatten() {
            let error = |reason| ConfigError { key: key.clone(), reason };
            match (key.as_str(), text.as_str()) {
                // Argo also takes all of its settings as one document.
                ("config", Some(text)) => match manifest::parse_text(text).map_err(error)? {
                    Value::Object(all) => settings.extend(all),
                    Value::Null => {}
                    _ => return Err(error("it is not a mapping".into())),
                },
                ("instanceID", _) | (_, None) => drop(settings.insert(key.clone(), text.clone())),
                (_, Some(text)) => {
                    drop(settings.insert(key.clone(), manifest::parse_text(text).map_err(error)?))
                }
            }
        }
        let unknown = settings.keys().filter(|key| !KEYS.contains(&key.as_str()));
        let mut warnings: Vec<_> =
            unknown.map(|key| format!("the ConfigMap's {key} has no effect in Podreeve")).collect();
        if let Some(spec) = settings.get("workflowDefaults").and_then(|defaults| defaults.get("spec")) {
            let (_, problems) = manifest::decode_spec(spec);
            warnings.extend(
                problems.iter().map(|problem| format!("the ConfigMap's workflowDefaults: {problem}")),
            );
        }
        let config: Self = serde_path_to_error::deserialize(&Value::Object(settings)).map_err(|error| {
            ConfigError { key: error.path().to_string(), reason: error.inner().to_string() }
        })?;
        if let Some(Err(reason)) = config.artifact_repository.as_ref().map(Repository::location) {
            warnings.push(format!("the ConfigMap's artifactRepository cannot be used: {reason}"));
        }
        Ok((config, warnings))
    }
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
    fn a_bad_value_is_refused_by_its_key() {
        let error = Config::from_config_map(&json!({"data": {"images": "a: {cmd: 3}"}})).unwrap_err();
        assert!(error.to_string().starts_with("the ConfigMap's images.a.cmd cannot be used"), "{error}");
    }
}
