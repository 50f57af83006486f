//! From a location to the object store that it names.
//!
//! With no Secret, each store takes the pod's own identity from the environment, as its SDK would.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use reqwest::{Certificate, Url};

use super::client::Connector;
use super::{Carrier, Error};
use crate::manifest::{Azure, Gcs, Location, S3};
use crate::pod::job::FOLDER_PATH;
use crate::redirects::Secrets;

pub type Bucket = Arc<dyn ObjectStore>;

const AMAZON: &str = "s3.amazonaws.com";

/// Each request rides out about half a minute of faults.
fn retries() -> RetryConfig {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(500),
        max_backoff: Duration::from_secs(10),
        base: 3.0,
    };
    RetryConfig { backoff, max_retries: 7, retry_timeout: Duration::from_secs(300) }
}

pub fn key(text: &str) -> Result<Path, Error> {
    Path::parse(text).map_err(|error| Error::Invalid(format!("{text:?} cannot be a key: {error}")))
}

impl Carrier {
    pub(super) fn bucket(&self, location: &Location) -> Result<Bucket, Error> {
        match location {
            _ if location.is_key_only() => Ok(Arc::new(LocalFileSystem::new_with_prefix(FOLDER_PATH)?)),
            Location { s3: Some(s3), .. } => self.s3(s3),
            Location { gcs: Some(gcs), .. } => self.gcs(gcs),
            Location { azure: Some(azure), .. } => self.azure(azure),
            _ => Err(Error::Invalid("its kind of store is not supported".into())),
        }
    }

    fn s3(&self, s3: &S3) -> Result<Bucket, Error> {
        let authorities =
            self.secret(s3.ca_secret.as_ref())?.map(|pem| Certificate::from_pem_bundle(pem.as_bytes()));
        let authorities =
            authorities.transpose().map_err(|error| Error::Invalid(format!("caSecret: {error}")))?;
        let connector = Connector(authorities.unwrap_or_default());
        let mut builder = match (
            self.secret(s3.access_key_secret.as_ref())?,
            self.secret(s3.secret_key_secret.as_ref())?,
        ) {
            (Some(id), Some(key)) => {
                AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(key)
            }
            (None, None) => AmazonS3Builder::from_env(),
            _ => return Err(Error::Invalid("accessKeySecret and secretKeySecret go together".into())),
        };
        if let Some(token) = self.secret(s3.session_token_secret.as_ref())? {
            builder = builder.with_token(token);
        }
        let (scheme, host) = s3
            .endpoint
            .split_once("://")
            .unwrap_or((if s3.insecure { "http" } else { "https" }, &s3.endpoint));
        let is_amazon = host.is_empty() || host == AMAZON;
        let virtual_hosted = s3.addressing_style == "virtual-hosted";
        if !is_amazon {
            let bucket = if virtual_hosted { format!("{}.", s3.bucket) } else { String::new() };
            let endpoint = address(&format!("{scheme}://{bucket}{host}"))?;
            builder = builder.with_endpoint(endpoint.as_str().trim_end_matches('/'));
        }
        let region = match s3.region.as_str() {
            "" if is_amazon || host.ends_with(".amazonaws.com") => {
                self.amazon_region(&connector, host, &s3.bucket)
            }
            "" => None,
            region => Some(region.to_owned()),
        };
        if let Some(region) = region {
            builder = builder.with_region(region);
        }
        if let Some(options) = s3.encryption_options.as_ref().filter(|options| options.enable_encryption) {
            builder = match self.secret(options.server_side_customer_key_secret.as_ref())? {
                Some(key) => builder.with_ssec_encryption(STANDARD.encode(key)),
                None if !options.kms_key_id.is_empty() => {
                    builder.with_sse_kms_encryption(&options.kms_key_id)
                }
                None => {
                    builder.with_config("aws_server_side_encryption".parse::<AmazonS3ConfigKey>()?, "AES256")
                }
            };
        }
        let builder = builder.with_bucket_name(&s3.bucket).with_virtual_hosted_style_request(virtual_hosted);
        Ok(Arc::new(
            builder
                .with_allow_http(scheme == "http")
                .with_retry(retries())
                .with_http_connector(connector)
                .build()?,
        ))
    }

    /// Amazon names a bucket's region even in a refusal.
    fn amazon_region(&self, connector: &Connector, host: &str, bucket: &str) -> Option<String> {
        let host = if host.is_empty() { AMAZON } else { host };
        let request = connector.client(None, Secrets::None).ok()?.head(format!("https://{host}/{bucket}"));
        let response = self.runtime.block_on(async { request.send().await }).ok()?;
        Some(response.headers().get("x-amz-bucket-region")?.to_str().ok()?.to_owned())
    }

    fn gcs(&self, gcs: &Gcs) -> Result<Bucket, Error> {
        let builder = match self.secret(gcs.service_account_key_secret.as_ref())? {
            Some(key) => GoogleCloudStorageBuilder::new().with_service_account_key(key),
            None => GoogleCloudStorageBuilder::from_env(),
        };
        let builder = builder.with_bucket_name(&gcs.bucket).with_retry(retries());
        Ok(Arc::new(builder.with_http_connector(Connector::default()).build()?))
    }

    fn azure(&self, azure: &Azure) -> Result<Bucket, Error> {
        let endpoint = address(&azure.endpoint)?;
        // An emulator has the account in its path.
        let in_path = endpoint.path().split('/').find(|part| !part.is_empty());
        let account = in_path.or_else(|| endpoint.host_str()?.split('.').next()).unwrap_or_default();
        let builder = match self.secret(azure.account_key_secret.as_ref())? {
            Some(token) if token.contains("sig=") => {
                MicrosoftAzureBuilder::new().with_config(AzureConfigKey::SasKey, token)
            }
            Some(key) => MicrosoftAzureBuilder::new().with_access_key(key),
            None => MicrosoftAzureBuilder::from_env(),
        };
        let builder =
            builder.with_account(account).with_container_name(&azure.container).with_retry(retries());
        let builder =
            builder.with_endpoint(azure.endpoint.clone()).with_allow_http(endpoint.scheme() == "http");
        Ok(Arc::new(builder.with_http_connector(Connector::default()).build()?))
    }
}

fn address(text: &str) -> Result<Url, Error> {
    Url::parse(text)
        .map_err(|error| Error::Invalid(format!("the endpoint {text:?} is not an address: {error}")))
}
