//! Exchanges the controller's own cloud identity for a login at that cloud's registries, as a kubelet does its node's.

mod aws;
mod azure;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use object_store::RetryConfig;
use object_store::aws::AmazonS3Builder;
use object_store::gcp::{GcpCredentialProvider, GoogleCloudStorageBuilder};
use oci_client::client::ClientProtocol;
use oci_client::secrets::RegistryAuth;
use regex::Regex;
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use tokio::sync::Mutex;

use super::Source;
use super::error::Error;
use crate::controller::cache::Cache;
use crate::network::cloud_client::PlainConnector;
use crate::network::errors::explain;

/// ECR's logins last twelve hours, and ACR's three.
const KEEP_FOR: Duration = Duration::from_secs(30 * 60);
/// `object_store` gives credentials only by way of a store, which is never used.
const NO_BUCKET: &str = "unused";

static GOOGLE_HOST: LazyLock<Regex> =
    LazyLock::new(|| host_pattern(r"([a-z]+\.)?gcr\.io|[a-z0-9-]+-docker\.pkg\.dev"));

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Cloud {
    Aws,
    Gcp,
    Azure,
}

pub struct Identity {
    provider: Provider,
    /// Logins by host, each with the time at which it was fetched.
    logins: Cache<String, Mutex<Option<(RegistryAuth, Instant)>>>,
}

enum Provider {
    Aws(aws::Ecr),
    Gcp(GcpCredentialProvider),
    Azure(azure::Acr),
}

impl Identity {
    /// It sends nothing until a login is wanted.
    pub fn from_env(cloud: Cloud) -> object_store::Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        Ok(Self::of(match cloud {
            Cloud::Aws => {
                Provider::Aws(aws::Ecr::new(AmazonS3Builder::from_env(), variable("AWS_ENDPOINT_URL_ECR"))?)
            }
            Cloud::Gcp => google(GoogleCloudStorageBuilder::from_env())?,
            Cloud::Azure => Provider::Azure(azure::Acr::new(variable)),
        }))
    }

    fn of(provider: Provider) -> Self {
        Self { provider, logins: Cache::default() }
    }

    /// Whether the cloud itself runs this registry. A workflow's author chooses the host.
    pub fn covers(&self, (image, protocol): &Source) -> bool {
        let hosts = match self.provider {
            Provider::Aws(_) => &aws::HOST,
            Provider::Gcp(_) => &GOOGLE_HOST,
            Provider::Azure(_) => &azure::HOST,
        };
        *protocol == ClientProtocol::Https && hosts.is_match(image.resolve_registry())
    }

    /// A problem with the controller's identity is never the workflow's fault, so every failure is `Busy`.
    pub async fn login(&self, client: &Client, host: &str) -> Result<RegistryAuth, Error> {
        let kept = self.logins.entry(host.into(), Mutex::default);
        let mut kept = kept.lock().await;
        let login = match (&self.provider, &*kept) {
            // The provider keeps this token itself, and knows when it expires.
            (Provider::Gcp(provider), _) => {
                let token = provider.get_credential().await.map_err(log_and_hide);
                token.map(|token| RegistryAuth::Basic("oauth2accesstoken".into(), token.bearer.clone()))
            }
            (_, Some((login, got))) if got.elapsed() < KEEP_FOR => return Ok(login.clone()),
            (Provider::Aws(ecr), _) => ecr.login(client, host).await,
            (Provider::Azure(acr), _) => acr.login(client, host).await,
        };
        let failed = |reason| {
            Error::Busy(format!("the controller's cloud identity has no login for {host}: {reason}"))
        };
        Ok(kept.insert((login.map_err(failed)?, Instant::now())).0.clone())
    }
}

fn google(builder: GoogleCloudStorageBuilder) -> object_store::Result<Provider> {
    let builder = builder.with_bucket_name(NO_BUCKET).with_retry(no_retry());
    Ok(Provider::Gcp(builder.with_http_connector(PlainConnector).build()?.credentials().clone()))
}

/// `object_store` need not retry, since the reconciler retries the whole look-up.
fn no_retry() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

fn host_pattern(pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).expect("the patterns are constants, which the tests use")
}

/// Logs the cloud's error for the operator, and returns a message that a workflow's author may see.
fn log_and_hide(error: impl std::error::Error + 'static) -> String {
    tracing::warn!(error = explain(&error), "cannot get the controller's cloud credentials");
    "its credentials cannot be got; the controller's log says why".into()
}

async fn ask(service: &str, request: RequestBuilder) -> Result<Value, String> {
    let unreached =
        |error: reqwest::Error| format!("{service} cannot be reached: {}", explain(&error.without_url()));
    let response = request.send().await.map_err(unreached)?;
    let (status, body) = (response.status(), response.text().await.map_err(unreached)?);
    if !status.is_success() {
        tracing::warn!(%status, "{service} refuses the controller's cloud identity: {body:.500}");
        return Err(format!("{service} answered {}", status.as_u16()));
    }
    Ok(serde_json::from_str(&body).unwrap_or_default())
}
