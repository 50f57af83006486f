//! A client for an S3 bucket: its address, its region, its credentials and its encryption.

mod customer_key;
mod role;
mod signer;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use podreeve_model::manifest::S3;
use reqwest::Certificate;

use self::customer_key::CustomerKey;
pub use self::signer::Signer;
use super::bucket::{address, retries};
use super::client::Connector;
use super::{ArtifactTransfer, Error, token};
use crate::network::errors::explain;
use crate::network::metadata_service;
use crate::network::redirects::Secrets;

const AMAZON: &str = "s3.amazonaws.com";
/// What a store that has no regions expects in a signature.
const DEFAULT_REGION: &str = "us-east-1";

impl ArtifactTransfer {
    pub(super) fn s3(&self, s3: &S3) -> Result<AmazonS3, Error> {
        let ca_certificates =
            self.secret(s3.ca_secret.as_ref())?.map(|pem| Certificate::from_pem_bundle(pem.as_bytes()));
        let ca_certificates =
            ca_certificates.transpose().map_err(|error| Error::Invalid(format!("caSecret: {error}")))?;
        let connector = Connector::trusting(ca_certificates.unwrap_or_default()).guarded(self.is_guarded);
        let client =
            connector.client(None, Secrets::Other).map_err(|error| Error::Remote(explain(&error)))?;
        let (scheme, host) = s3
            .endpoint
            .split_once("://")
            .unwrap_or((if s3.insecure == Some(true) { "http" } else { "https" }, &s3.endpoint));
        let host = if host.is_empty() { AMAZON } else { host };
        let is_amazon = host.ends_with(".amazonaws.com") || host.ends_with(".amazonaws.com.cn");
        let virtual_hosted = s3.addressing_style == "virtual-hosted";

        let mut builder = self.s3_login(s3)?;
        if host != AMAZON {
            let bucket = if virtual_hosted { format!("{}.", s3.bucket) } else { String::new() };
            let endpoint = address(&format!("{scheme}://{bucket}{host}"))?;
            builder = builder.with_endpoint(endpoint.as_str().trim_end_matches('/'));
        }
        let own_region = builder.get_config_value(&AmazonS3ConfigKey::Region);
        let region = match s3.region.as_str() {
            "" if is_amazon => self.amazon_region(&connector, host, &s3.bucket, own_region)?,
            "" => own_region.unwrap_or(DEFAULT_REGION.into()),
            region => region.to_owned(),
        };
        let builder = builder
            .with_region(&region)
            .with_bucket_name(&s3.bucket)
            .with_virtual_hosted_style_request(virtual_hosted)
            .with_allow_http(scheme == "http")
            // Objects are deleted one by one in any case, and not every store has the bulk request.
            .with_disable_bulk_delete(true)
            .with_retry(retries());

        let mut credentials =
            builder.clone().with_http_connector(connector.clone()).build()?.credentials().clone();
        if !s3.role_arn.is_empty() {
            let endpoint = std::env::var("AWS_ENDPOINT_URL_STS").unwrap_or_else(|_| match is_amazon {
                true if host.ends_with(".cn") => format!("https://sts.{region}.amazonaws.com.cn"),
                true => format!("https://sts.{region}.amazonaws.com"),
                false => format!("{scheme}://{host}"),
            });
            if self.is_guarded && metadata_service::is_named_by(&endpoint) {
                return Err(Error::Invalid(metadata_service::REFUSAL.into()));
            }
            let (arn, region) = (s3.role_arn.clone(), region.clone());
            credentials =
                role::AssumedRole { arn, endpoint: address(&endpoint)?, region, source: credentials, client }
                    .assumed();
        }
        let (builder, customer_key) = self.s3_encryption(s3, builder)?;
        let is_anonymous =
            builder.get_config_value(&AmazonS3ConfigKey::SkipSignature).is_some_and(|skip| skip == "true");
        let requester_pays =
            builder.get_config_value(&AmazonS3ConfigKey::RequestPayer).is_some_and(|pays| pays != "false");
        let signer = Signer {
            credentials: (!is_anonymous).then_some(credentials),
            region,
            requester_pays,
            customer_key,
        };
        Ok(builder.with_skip_signature(true).with_http_connector(connector.signing(signer)).build()?)
    }

    fn s3_login(&self, s3: &S3) -> Result<AmazonS3Builder, Error> {
        let keys = (self.secret(s3.access_key_secret.as_ref())?, self.secret(s3.secret_key_secret.as_ref())?);
        let builder = match keys {
            (Some(id), Some(key)) => {
                AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(key)
            }
            (None, None) => AmazonS3Builder::from_env(),
            _ => return Err(Error::Invalid("accessKeySecret and secretKeySecret go together".into())),
        };
        Ok(self
            .secret(s3.session_token_secret.as_ref())?
            .into_iter()
            .fold(builder, AmazonS3Builder::with_token))
    }

    fn s3_encryption(
        &self,
        s3: &S3,
        builder: AmazonS3Builder,
    ) -> Result<(AmazonS3Builder, Option<CustomerKey>), Error> {
        let Some(options) = s3.encryption_options.as_ref().filter(|options| options.enable_encryption) else {
            return Ok((builder, None));
        };
        Ok(
            match (
                self.whole_secret(options.server_side_customer_key_secret.as_ref())?,
                options.kms_key_id.as_str(),
            ) {
                (Some(password), "") => (
                    builder,
                    Some(CustomerKey::new(password, &s3.bucket, s3.addressing_style != "virtual-hosted")),
                ),
                (Some(_), _) => {
                    return Err(Error::Invalid(
                        "kmsKeyId and serverSideCustomerKeySecret exclude each other".into(),
                    ));
                }
                (None, "") => (builder.with_config("aws_server_side_encryption".parse()?, "AES256"), None),
                (None, id) => (builder.with_sse_kms_encryption(id), None),
            },
        )
    }

    /// Amazon names a bucket's region even in a refusal. A private network may reach only the pod's `own` region.
    fn amazon_region(
        &self,
        connector: &Connector,
        host: &str,
        bucket: &str,
        own: Option<String>,
    ) -> Result<String, Error> {
        let found = self.runtime.block_on(async {
            let client = connector.client(None, Secrets::None).map_err(|error| explain(&error))?;
            let request = client.head(format!("https://{host}/{bucket}"));
            let response = match own {
                Some(_) => request.send().await.map_err(|error| explain(&error))?,
                None => token::send(request).await?,
            };
            let region =
                response.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
            region.map(str::to_owned).ok_or_else(|| format!("it answered {}", response.status()))
        });
        found.or_else(|reason| {
            let failure = format!("cannot learn the region of bucket {bucket:?} from {host}: {reason}");
            let own =
                own.ok_or_else(|| Error::Remote(format!("{failure}; check the name, or set `region`")))?;
            eprintln!("{failure}; trying {own}, which the environment names");
            Ok(own)
        })
    }
}
