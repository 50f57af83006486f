//! Looks up what an image runs, for a container that has no `command`.

mod client;

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use oci_client::Reference;
use oci_client::client::ClientProtocol;
use oci_client::secrets::RegistryAuth;
use serde_json::{Value, json};

use self::client::{Repository, not_an_image};
use super::api::{self, Api};
use super::warden::{ARCHITECTURES, Failure, ResolvedImage};
use crate::config::{Config, Image};
use crate::mirrors;

const TIMEOUT: Duration = Duration::from_secs(20);

/// `access` has the pod's `serviceAccountName` and `imagePullSecrets`. The answer is a [`ResolvedImage`].
pub async fn look_up(
    api: &Api,
    config: &Config,
    namespace: &str,
    image: &str,
    access: &Value,
) -> Result<Value, Failure> {
    let reference: Reference = image.parse().map_err(|error| Failure::Refused(format!("{error}")))?;
    let logins = logins(api, namespace, access).await?;
    let mut failure = Failure::NotFound;
    for (source, protocol) in mirrors::sources(config, &reference) {
        let mut auths: Vec<_> =
            logins.iter().filter(|(scope, _)| covers(scope, &source)).map(|(_, auth)| auth).collect();
        auths.push(&RegistryAuth::Anonymous);
        for auth in auths {
            match tokio::time::timeout(TIMEOUT, fetch(config, &source, &protocol, auth)).await {
                Ok(Ok(found)) => return Ok(json!(found)),
                Ok(Err(error)) => failure = error,
                Err(_) => failure = Failure::Busy(format!("{} did not answer", source.resolve_registry())),
            }
        }
    }
    Err(failure)
}

async fn fetch(
    config: &Config,
    source: &Reference,
    protocol: &ClientProtocol,
    auth: &RegistryAuth,
) -> Result<ResolvedImage, Failure> {
    let mut repository = Repository::new(config, source, protocol, auth)?;
    let (top, digest) =
        repository.read("manifests", source.digest().or(source.tag()).unwrap_or("latest")).await?;
    let mut resolved = ResolvedImage { digest, ..ResolvedImage::default() };
    let mut manifests = Vec::new();
    match top["manifests"].as_array() {
        Some(index) => {
            for architecture in ARCHITECTURES {
                let fits = |it: &&Value| {
                    it["platform"]["os"] == "linux" && it["platform"]["architecture"] == architecture
                };
                if let Some(entry) = index.iter().find(fits) {
                    manifests
                        .push((vec![architecture], repository.read("manifests", digest_of(entry)?).await?.0));
                }
            }
        }
        // Every node runs this one, or cannot start it.
        None => manifests.push((ARCHITECTURES.into(), top)),
    }
    for (architectures, manifest) in manifests {
        // By its digest alone: a manifest can name other URLs to fetch it from.
        let (image, _) = repository.read("blobs", digest_of(&manifest["config"])?).await?;
        let settings = &image["config"];
        let image = json!({"entrypoint": settings["Entrypoint"], "cmd": settings["Cmd"], "stopSignal": settings["StopSignal"]});
        let image: Image = serde_json::from_value(image).map_err(|_| not_an_image())?;
        resolved.platforms.extend(architectures.into_iter().map(|it| (it.to_owned(), image.clone())));
    }
    match resolved.platforms.is_empty() {
        true => Err(Failure::Refused("the registry does not have it for Linux on amd64 or arm64".into())),
        false => Ok(resolved),
    }
}

fn digest_of(descriptor: &Value) -> Result<&str, Failure> {
    descriptor["digest"].as_str().filter(|digest| digest.contains(':')).ok_or_else(not_an_image)
}

/// The logins that the kubelet would have, each with the registry that it is for.
async fn logins(api: &Api, namespace: &str, access: &Value) -> Result<Vec<(String, RegistryAuth)>, Failure> {
    // A Secret that is missing, or not ours to read, is passed over: the image may be public.
    let optional = |result| match result {
        Err(Failure::NotFound | Failure::Refused(_) | Failure::Denied(..)) => Ok(Value::Null),
        other => other,
    };
    let mut holder = access.clone();
    if holder["imagePullSecrets"].is_null() {
        let account = access["serviceAccountName"].as_str().unwrap_or("default");
        holder = optional(api.of(api::SERVICE_ACCOUNTS, namespace).get(account).await)?;
    }
    let mut logins = Vec::new();
    for name in holder["imagePullSecrets"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|secret| secret["name"].as_str())
    {
        logins.extend(read_logins(&optional(api.of(api::SECRETS, namespace).get(name).await)?));
    }
    Ok(logins)
}

fn read_logins(secret: &Value) -> Vec<(String, RegistryAuth)> {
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
fn covers(scope: &str, image: &Reference) -> bool {
    let scope = scope.trim_start_matches("https://").trim_start_matches("http://");
    let (host, path) = scope.split_once('/').unwrap_or((scope, ""));
    let host = if matches!(host, "docker.io" | "registry-1.docker.io") { "index.docker.io" } else { host };
    let (wanted, given): (Vec<_>, Vec<_>) =
        (image.resolve_registry().split('.').collect(), host.split('.').collect());
    let same_host = wanted.len() == given.len()
        && wanted.iter().zip(given).all(|(wanted, given)| given == "*" || given == *wanted);
    same_host && (matches!(path, "v1/" | "v2/") || image.repository().starts_with(path))
}

#[cfg(test)]
mod tests;
