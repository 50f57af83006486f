//! Looks up what an image runs, for a container that has no `command`.

use std::io::Cursor;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::{Value, json};

use super::api::{self, Api};
use super::warden::Failure;
use crate::causes::explain;
use crate::config::Config;
use crate::mirrors;

const TIMEOUT: Duration = Duration::from_secs(20);
const CONFIGURATION_LIMIT: usize = 4 * 1024 * 1024;

/// `access` has the pod's `serviceAccountName` and `imagePullSecrets`. The answer is a
/// [`config::Image`](crate::config::Image).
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
            match tokio::time::timeout(TIMEOUT, fetch(&source, protocol.clone(), auth)).await {
                Ok(Ok(found)) => return Ok(found),
                Ok(Err(error)) => failure = error,
                Err(_) => failure = Failure::Busy(format!("{} did not answer", source.resolve_registry())),
            }
        }
    }
    Err(failure)
}

async fn fetch(source: &Reference, protocol: ClientProtocol, auth: &RegistryAuth) -> Result<Value, Failure> {
    // A client remembers logins and tokens, so none is shared between look-ups.
    let client = Client::try_from(ClientConfig { protocol, ..ClientConfig::default() }).map_err(failed)?;
    let (manifest, _) = client.pull_image_manifest(source, auth).await.map_err(failed)?;
    // By its digest alone: a manifest can name other URLs to fetch it from.
    let mut room = Cursor::new(vec![0; CONFIGURATION_LIMIT].into_boxed_slice());
    client.pull_blob(source, manifest.config.digest.as_str(), &mut room).await.map_err(failed)?;
    let image: Value = serde_json::from_slice(&room.get_ref()[..room.position() as usize])
        .map_err(|_| Failure::Refused("its configuration is not JSON".into()))?;
    let settings = &image["config"];
    Ok(
        json!({"entrypoint": settings["Entrypoint"], "cmd": settings["Cmd"], "stopSignal": settings["StopSignal"]}),
    )
}

/// A registry can redirect us to what only the controller can reach, so no answer's text is passed on.
fn failed(error: OciDistributionError) -> Failure {
    use OciDistributionError::*;
    let refused = |why: &str| Failure::Refused(why.into());
    match error {
        RequestError(error) => Failure::Busy(explain(&error.without_url())),
        ServerError { code: code @ (429 | 500..), .. } => {
            Failure::Busy(format!("the registry answered {code}"))
        }
        ServerError { code, .. } => Failure::Refused(format!("the registry answered {code}")),
        RegistryError { envelope, .. } => {
            let codes: Vec<_> = envelope.errors.iter().map(|error| format!("{:?}", error.code)).collect();
            Failure::Refused(format!("the registry answered {}", codes.join(", ")))
        }
        AuthenticationFailure(_) | UnauthorizedError { .. } => refused(
            "the registry wants a login, and no pull secret that the controller may read has one that it takes",
        ),
        ImageManifestNotFoundError(_) => refused("the registry does not have it for this platform"),
        IoError(_) => Failure::Refused(format!(
            "its configuration is cut short, or is over {CONFIGURATION_LIMIT} bytes"
        )),
        _ => refused("the registry's answer is not an image"),
    }
}

/// The logins that the kubelet would have, each with the registry that it is for.
async fn logins(api: &Api, namespace: &str, access: &Value) -> Result<Vec<(String, RegistryAuth)>, Failure> {
    // A Secret that is missing, or not ours to read, is passed over: the image may be public.
    let optional = |result| match result {
        Err(Failure::NotFound | Failure::Refused(_)) => Ok(Value::Null),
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
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_to_its_own_registry() {
        let cases = [
            ("https://index.docker.io/v1/", "busybox", true),
            ("*.registry.test", "eu.registry.test/team/app", true),
            ("registry.test/team", "registry.test/team/app", true),
            ("registry.test/other", "registry.test/team/app", false),
            ("registry.test", "registry.test.evil.test/app", false),
        ];
        for (scope, image, expected) in cases {
            assert_eq!(covers(scope, &image.parse().unwrap()), expected, "{scope} for {image}");
        }
        let (mirror, _) = mirrors::mirrored(&"registry.test/app".parse().unwrap(), "http://mirror.test");
        assert!(!covers("registry.test", &mirror));
    }

    #[test]
    fn what_a_server_says_does_not_reach_the_workflow() {
        let private = || String::from("private");
        let errors = [
            OciDistributionError::ServerError { code: 418, url: private(), message: private() },
            OciDistributionError::AuthenticationFailure(private()),
            OciDistributionError::ManifestParsingError(private()),
        ];
        let said = errors.map(|error| failed(error).to_string());
        assert!(said[0].ends_with("418") && !said.concat().contains("private"), "{said:?}");
    }

    #[test]
    fn both_forms_of_login_are_read() {
        let file = json!({"auths": {"a.test": {"auth": STANDARD.encode("u:p:q")}, "b.test": {"username": "v", "password": "r"}}});
        let logins = read_logins(&json!({"data": {".dockerconfigjson": STANDARD.encode(file.to_string())}}));
        let basic = |user: &str, password: &str| RegistryAuth::Basic(user.into(), password.into());
        assert_eq!(logins, [("a.test".into(), basic("u", "p:q")), ("b.test".into(), basic("v", "r"))]);
    }
}
