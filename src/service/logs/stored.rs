//! Downloads the logs that `archiveLogs` has stored, with the Secrets that the user may read.

use std::collections::BTreeMap;
use std::fs::File;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use podreeve_model::manifest::{Location, SecretKey};
use podreeve_model::status::Workflow;

use super::Log;
use crate::kubernetes::kinds::SECRETS;
use crate::service::{Cluster, Error};

#[derive(Debug, thiserror::Error)]
pub enum StoredLogError {
    #[error("the archive cannot be read: {0}")]
    Unreadable(String),
    /// With the object's key.
    #[error("the archive no longer has {0:?}")]
    Gone(String),
    #[error(transparent)]
    Request(#[from] Error),
}

/// Where the log was stored, if it was and has not been deleted since.
pub fn location(workflow: &Workflow, log: &Log) -> Option<Location> {
    let name = format!("{}-logs", log.container);
    let artifact = log.node.outputs.as_ref()?.artifacts.iter().find(|it| it.name == name && !it.deleted)?;
    Some(workflow.located(artifact).location()).filter(Location::has_bucket)
}

/// A temporary copy of the object. `endpoint` replaces the store's address.
pub async fn download(
    cluster: &Cluster,
    mut location: Location,
    endpoint: Option<&str>,
) -> Result<File, StoredLogError> {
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
    if endpoint.is_none() && exposes_own_credentials(&location, &secrets) {
        return Err(StoredLogError::Unreadable(
            "the workflow names its address and no Secret for it, so your own credentials would be sent \
             there; if you trust it, name it with --archive-endpoint"
                .into(),
        ));
    }
    let key = location.key().to_owned();
    let copy = tokio::task::spawn_blocking(move || copy(&location, secrets)).await;
    let advice = "if only pods can reach the store, give its address here with --archive-endpoint";
    let failed = |reason| {
        StoredLogError::Unreadable(if endpoint.is_none() { format!("{reason}; {advice}") } else { reason })
    };
    copy.unwrap_or_else(|error| Err(error.to_string())).map_err(failed)?.ok_or(StoredLogError::Gone(key))
}

/// Whether the download would send the user's own credentials to an address that the workflow chose.
/// With no Secret, a store's client takes the credentials of whoever runs it.
fn exposes_own_credentials(location: &Location, secrets: &BTreeMap<SecretKey, String>) -> bool {
    let lacks = |key: &Option<SecretKey>| !key.as_ref().is_some_and(|key| secrets.contains_key(key));
    let is_amazon = |endpoint: &str| matches!(endpoint, "" | "s3.amazonaws.com");
    location.s3.as_ref().is_some_and(|s3| lacks(&s3.access_key_secret) && !is_amazon(&s3.endpoint))
        || location.azure.as_ref().is_some_and(|azure| lacks(&azure.account_key_secret))
}

#[cfg(target_os = "linux")]
use crate::helper::artifacts::copy;

#[cfg(not(target_os = "linux"))]
fn copy(_: &Location, _: BTreeMap<SecretKey, String>) -> Result<Option<File>, String> {
    Err("only the Linux program can read stores".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_workflow_cannot_choose_where_the_users_own_credentials_go() {
        let key = json!({"name": "store", "key": "id", "optional": true});
        let found = BTreeMap::from([(serde_json::from_value(key.clone()).unwrap(), "admin".to_owned())]);
        let exposes =
            |location, secrets| exposes_own_credentials(&serde_json::from_value(location).unwrap(), secrets);
        let (none, keyed) =
            (BTreeMap::new(), json!({"s3": {"endpoint": "a.example", "accessKeySecret": key}}));
        assert!(exposes(json!({"s3": {"endpoint": "a.example"}}), &none));
        assert!(exposes(json!({"azure": {"endpoint": "https://a.example"}}), &none));
        assert!(exposes(keyed.clone(), &none));
        assert!(!exposes(keyed, &found));
        assert!(!exposes(json!({"s3": {"endpoint": "s3.amazonaws.com"}}), &none));
    }
}
