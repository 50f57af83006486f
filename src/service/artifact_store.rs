//! Reaches an artifact store from the user's machine, with the Secrets that the user may read.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use podreeve_model::manifest::{Location, SecretKey};

use super::{Cluster, Error};
use crate::kubernetes::kinds::SECRETS;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Unreadable(String),
    #[error(transparent)]
    Request(#[from] Error),
}

/// Calls `download`, which may block, with the location and its Secrets. `endpoint` replaces the store's address.
pub async fn read<T: Send + 'static>(
    cluster: &Cluster,
    mut location: Location,
    endpoint: Option<&str>,
    download: impl FnOnce(Location, BTreeMap<SecretKey, String>) -> Result<T, String> + Send + 'static,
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
    if endpoint.is_none() && exposes_own_credentials(&location, &secrets) {
        return Err(StoreError::Unreadable(
            "the workflow names its address and no Secret for it, so your own credentials would be sent \
             there; if you trust it, name it with --archive-endpoint"
                .into(),
        ));
    }
    let downloaded = tokio::task::spawn_blocking(move || download(location, secrets)).await;
    let advice = "if only pods can reach the store, give its address here with --archive-endpoint";
    downloaded.unwrap_or_else(|error| Err(error.to_string())).map_err(|reason| {
        StoreError::Unreadable(if endpoint.is_none() { format!("{reason}; {advice}") } else { reason })
    })
}

/// Whether the download would send the user's own credentials to an address that the workflow chose.
/// With no Secret, a store's client takes the credentials of whoever runs it.
fn exposes_own_credentials(location: &Location, secrets: &BTreeMap<SecretKey, String>) -> bool {
    let lacks = |key: &Option<SecretKey>| !key.as_ref().is_some_and(|key| secrets.contains_key(key));
    let is_amazon = |endpoint: &str| matches!(endpoint, "" | "s3.amazonaws.com");
    location.s3.as_ref().is_some_and(|s3| lacks(&s3.access_key_secret) && !is_amazon(&s3.endpoint))
        || location.azure.as_ref().is_some_and(|azure| lacks(&azure.account_key_secret))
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
