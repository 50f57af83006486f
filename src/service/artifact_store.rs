//! Reaches an artifact store from outside a workflow's pods, with the Secrets that the user may read.
//!
//! With no Secret, a store's client takes the cloud identity of whoever runs it. Anyone who may write a workflow can
//! write any location into it, so the workflow's word is never enough to decide where that identity is used.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use podreeve_model::manifest::{Location, Metadata, SecretKey};
use regex::Regex;

use super::cluster::Access;
use super::{Cluster, Error};
use crate::kubernetes::kinds::SECRETS;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Unreadable(String),
    /// The server could read it, and will not.
    #[error("{0}")]
    Denied(String),
    #[error(transparent)]
    Request(#[from] Error),
}

/// All that a store's client needs.
pub struct Store {
    pub location: Location,
    pub secrets: BTreeMap<SecretKey, String>,
    /// Whether the client must keep away from a cloud's metadata service, since a workflow chose the address.
    pub is_guarded: bool,
}

/// Calls `download`, which may block, for a location that `workflow` names. `endpoint` replaces the store's address.
pub async fn read<T: Send + 'static>(
    cluster: &Cluster,
    workflow: &Metadata,
    mut location: Location,
    endpoint: Option<&str>,
    download: impl FnOnce(Store) -> Result<T, String> + Send + 'static,
) -> Result<T, StoreError> {
    if let Some(endpoint) = endpoint {
        location.s3.iter_mut().for_each(|s3| s3.endpoint = endpoint.into());
        location.azure.iter_mut().for_each(|azure| azure.endpoint = endpoint.into());
    }
    let mut secrets = BTreeMap::new();
    for reference in location.secrets() {
        let secret = cluster.find(SECRETS, &reference.name).await?.unwrap_or_default();
        let bytes = secret["data"][&reference.key].as_str().and_then(|text| STANDARD.decode(text).ok());
        secrets.extend(bytes.map(|bytes| (reference.clone(), String::from_utf8_lossy(&bytes).into())));
    }
    let mut store = Store { location, secrets, is_guarded: false };
    let mut advice = "";
    if let Access::ForCaller { repository } = &cluster.access {
        store.is_guarded = !store.uses_own_identity();
        if store.uses_own_identity() {
            let allowed = allow_servers_identity(&store.location, repository.as_deref(), workflow);
            allowed.map_err(|reason| store.refusal(reason))?;
        }
    } else if endpoint.is_none() {
        if store.exposes_own_credentials() {
            return Err(StoreError::Unreadable(
                "the workflow names its address and no Secret for it, so your own credentials would be sent \
                 there; if you trust it, name it with --archive-endpoint"
                    .into(),
            ));
        }
        advice = "; if only pods can reach the store, give its address here with --archive-endpoint";
    }
    let downloaded = tokio::task::spawn_blocking(move || download(store)).await;
    let downloaded = downloaded.unwrap_or_else(|error| Err(error.to_string()));
    downloaded.map_err(|reason| StoreError::Unreadable(reason + advice))
}

impl Store {
    fn lacks(&self, key: &Option<SecretKey>) -> bool {
        !key.as_ref().is_some_and(|key| self.secrets.contains_key(key))
    }

    fn uses_own_identity(&self) -> bool {
        let Location { s3, gcs, azure, .. } = &self.location;
        s3.as_ref().is_some_and(|s3| self.lacks(&s3.access_key_secret))
            || gcs.as_ref().is_some_and(|gcs| self.lacks(&gcs.service_account_key_secret))
            || azure.as_ref().is_some_and(|azure| self.lacks(&azure.account_key_secret))
    }

    /// Whether the download would send the user's own credentials to an address that the workflow chose.
    fn exposes_own_credentials(&self) -> bool {
        let Location { s3, azure, .. } = &self.location;
        let is_amazon = |endpoint: &str| matches!(endpoint, "" | "s3.amazonaws.com");
        s3.as_ref().is_some_and(|s3| self.lacks(&s3.access_key_secret) && !is_amazon(&s3.endpoint))
            || azure.as_ref().is_some_and(|azure| self.lacks(&azure.account_key_secret))
    }

    fn refusal(&self, reason: &str) -> StoreError {
        let cause = match self.location.secrets().into_iter().find(|key| !self.secrets.contains_key(key)) {
            Some(SecretKey { name, key, .. }) => {
                format!("Secret {name:?} does not exist, or has no key {key:?}")
            }
            None => "the artifact names no Secret for its store".into(),
        };
        StoreError::Denied(format!("{cause}, and the server does not use its own cloud identity: {reason}"))
    }
}

/// The server's identity can read every workflow's artifacts, so it is used only for keys that are plainly this one's.
/// The key of `repository` is its `keyFormat`.
fn allow_servers_identity(
    location: &Location,
    repository: Option<&Location>,
    workflow: &Metadata,
) -> Result<(), &'static str> {
    let store = |location: &Location| Location { archive_logs: None, ..location.clone().with_key("") };
    let repository = repository.filter(|repository| store(repository) == store(location));
    let format =
        repository.ok_or("the store is not the artifactRepository of the controller's ConfigMap")?.key();
    let pattern = keys_of(format, workflow).ok_or(
        "the repository's keyFormat has neither {{workflow.uid}} nor a folder {{workflow.namespace}}, so it does not \
         tell whose a key is",
    )?;
    let key = location.key().trim_matches('/');
    let is_own = key.split('/').all(is_plain_segment) && pattern.is_match(key);
    if is_own { Ok(()) } else { Err("the key is outside the folder that keyFormat gives this workflow") }
}

/// Matches the keys in the folder that `format` gives to `workflow`. That folder is the last one whose name has the
/// workflow's UID, name or namespace. `None` if a workflow of another namespace could have the same folder.
fn keys_of(format: &str, workflow: &Metadata) -> Option<Regex> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)\{\{\s*(.*?)\s*\}\}|.").expect("the pattern is a constant"));
    let (mut folders, mut own_depth, mut is_unique) = (vec![String::new()], 0, false);
    let format = format.trim_matches('/');
    for part in PART.captures_iter(format) {
        let whole = part.get_match();
        let is_folder = (whole.start() == 0 || format[..whole.start()].ends_with('/'))
            && (whole.end() == format.len() || format[whole.end()..].starts_with('/'));
        let own = |value: &str| (regex::escape(value), folders.len());
        let (pattern, depth) = match part.get(1).map(|tag| tag.as_str()) {
            None if whole.as_str() == "/" => {
                folders.push(String::new());
                continue;
            }
            None => (regex::escape(whole.as_str()), own_depth),
            Some("workflow.name") => own(&workflow.name),
            Some("workflow.uid") => {
                is_unique = true;
                own(&workflow.uid)
            }
            // Beside other text, `a-b` and `c` could not be told from `a` and `b-c`.
            Some("workflow.namespace") => {
                is_unique |= is_folder;
                own(&workflow.namespace)
            }
            Some(_) => ("[^/]*".into(), own_depth),
        };
        own_depth = depth;
        folders.last_mut()?.push_str(&pattern);
    }
    is_unique.then(|| Regex::new(&format!("^{}/", folders[..own_depth].join("/"))).ok())?
}

/// Whether a part of a key leads one folder down, however a URL or a file system reads it. U+FFFF is dropped from
/// requests, where it stands for an empty segment.
pub fn is_plain_segment(segment: &str) -> bool {
    !matches!(segment, "" | "." | "..") && !segment.contains(['/', '\u{ffff}'])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn store(location: Value, secrets: &BTreeMap<SecretKey, String>) -> Store {
        Store {
            location: serde_json::from_value(location).unwrap(),
            secrets: secrets.clone(),
            is_guarded: false,
        }
    }

    #[test]
    fn a_workflow_cannot_choose_where_the_users_own_credentials_go() {
        let key = json!({"name": "store", "key": "id", "optional": true});
        let found = BTreeMap::from([(serde_json::from_value(key.clone()).unwrap(), "admin".to_owned())]);
        let exposes = |location, secrets| store(location, secrets).exposes_own_credentials();
        let (none, keyed) =
            (BTreeMap::new(), json!({"s3": {"endpoint": "a.example", "accessKeySecret": key}}));
        assert!(exposes(json!({"s3": {"endpoint": "a.example"}}), &none));
        assert!(exposes(json!({"azure": {"endpoint": "https://a.example"}}), &none));
        assert!(exposes(keyed.clone(), &none));
        assert!(!exposes(keyed, &found));
        assert!(!exposes(json!({"s3": {"endpoint": "s3.amazonaws.com"}}), &none));
        for location in [json!({"s3": {"endpoint": "s3.amazonaws.com"}}), json!({"gcs": {"key": "a"}})] {
            assert!(store(location, &found).uses_own_identity());
        }
    }

    /// `s3` has the fields in which the artifact's location differs from the repository's.
    fn is_allowed(format: &str, s3: Value) -> bool {
        let mut location = json!({"s3": {"endpoint": "a.example", "bucket": "ours", "key": format}});
        let repository: Location = serde_json::from_value(location.clone()).unwrap();
        json_patch::merge(&mut location["s3"], &s3);
        let workflow = serde_json::from_value(json!({"name": "w", "namespace": "n", "uid": "u1"})).unwrap();
        allow_servers_identity(&serde_json::from_value(location).unwrap(), Some(&repository), &workflow)
            .is_ok()
    }

    #[test]
    fn the_servers_identity_reads_only_the_configured_store() {
        let format = podreeve_model::manifest::DEFAULT_KEY_FORMAT;
        assert!(is_allowed(format, json!({"key": "w/u1/w-1/a.tgz"})));
        for field in ["bucket", "endpoint", "roleARN", "region"] {
            assert!(!is_allowed(format, json!({"key": "w/u1/w-1/a.tgz", field: "other"})), "{field}");
        }
    }

    #[test]
    fn the_servers_identity_reads_only_the_workflows_own_keys() {
        let default = podreeve_model::manifest::DEFAULT_KEY_FORMAT;
        let dated =
            "all/{{workflow.creationTimestamp.Y}}/{{ workflow.namespace }}/{{workflow.name}}/{{pod.name}}";
        for (format, key, expected) in [
            (default, "w/u1/chosen.txt", true),
            (default, "w/u2/w-1/a.tgz", false),
            (default, "w/u12/w-1/a.tgz", false),
            (default, "x/w/u1/w-1/a.tgz", false),
            (default, "w/u1/../u2/a.tgz", false),
            (default, "w/u1/.\u{ffff}./u2/a.tgz", false),
            (default, "w", false),
            (default, "", false),
            (dated, "all/2031/n/w/w-1/site/", true),
            (dated, "all/2031/m/w/w-1/a.tgz", false),
            (dated, "all/2031/m/n/w/a.tgz", false),
            ("run-{{workflow.uid}}", "run-u1/a.tgz", true),
            ("{{workflow.name}}/{{pod.name}}", "w/w-1/a.tgz", false),
            ("{{workflow.namespace}}-{{workflow.name}}", "n-w/a.tgz", false),
        ] {
            assert_eq!(is_allowed(format, json!({"key": key})), expected, "{key} in {format}");
        }
    }
}
