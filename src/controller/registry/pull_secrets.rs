//! The logins in a pod's pull secrets, and the registries that each may be sent to.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use oci_client::Reference;
use oci_client::secrets::RegistryAuth;
use podreeve_engine::reconciler::RequestError;
use serde_json::Value;

use crate::controller::api::Api;
use crate::kubernetes::kinds;

#[derive(Default)]
pub struct PullSecrets {
    /// Each with the registry that it is for.
    pub logins: Vec<(String, RegistryAuth)>,
    /// The API server's message, if the controller may not read a Secret that the kubelet would use.
    pub denial: Option<String>,
}

impl PullSecrets {
    /// `access` has the pod's `serviceAccountName` and `imagePullSecrets`.
    pub async fn read(api: &Api, namespace: &str, access: &Value) -> Result<Self, RequestError> {
        let (mut logins, mut denial) = (Vec::new(), None);
        // A Secret that is missing, or not ours to read, is passed over: the image may be public.
        let mut optional = |result| match result {
            Err(RequestError::NotFound | RequestError::Refused(_)) => Ok(Value::Null),
            Err(RequestError::Denied(_, said)) => {
                denial = Some(said);
                Ok(Value::Null)
            }
            other => other,
        };
        let mut holder = access.clone();
        if holder["imagePullSecrets"].is_null() {
            let account = access["serviceAccountName"].as_str().unwrap_or("default");
            holder = optional(api.of(kinds::SERVICE_ACCOUNTS, namespace).get(account).await)?;
        }
        for secret in holder["imagePullSecrets"].as_array().into_iter().flatten() {
            let Some(name) = secret["name"].as_str() else { continue };
            logins.extend(read_logins(&optional(api.of(kinds::SECRETS, namespace).get(name).await)?));
        }
        Ok(Self { logins, denial })
    }
}

pub fn read_logins(secret: &Value) -> Vec<(String, RegistryAuth)> {
    let decoded = |text: &Value| String::from_utf8(STANDARD.decode(text.as_str()?).ok()?).ok();
    let file = |key: &str| serde_json::from_str::<Value>(&decoded(&secret["data"][key])?).ok();
    let entries = file(".dockerconfigjson")
        .map(|file| file["auths"].clone())
        .or_else(|| file(".dockercfg"))
        .unwrap_or_default();
    let login = |(scope, entry): (&String, &Value)| {
        let joined = decoded(&entry["auth"]).unwrap_or_default();
        let (user, password) =
            joined.split_once(':').or_else(|| entry["username"].as_str().zip(entry["password"].as_str()))?;
        Some((scope.clone(), RegistryAuth::Basic(user.into(), password.into())))
    };
    entries.as_object().into_iter().flatten().filter_map(login).collect()
}

/// Whether a login for `scope` may be sent to the registry that `image` is fetched from.
pub fn covers(scope: &str, image: &Reference) -> bool {
    let scope = scope.trim_start_matches("https://").trim_start_matches("http://");
    let (host, path) = scope.split_once('/').unwrap_or((scope, ""));
    let host = if matches!(host, "docker.io" | "registry-1.docker.io") { "index.docker.io" } else { host };
    let (wanted, given): (Vec<_>, Vec<_>) =
        (image.resolve_registry().split('.').collect(), host.split('.').collect());
    let same_host = wanted.len() == given.len()
        && wanted.iter().zip(given).all(|(wanted, given)| given == "*" || given == *wanted);
    same_host && (matches!(path, "v1/" | "v2/") || image.repository().starts_with(path))
}
