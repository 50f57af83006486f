//! A login at Amazon's Elastic Container Registry.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredentialProvider};
use oci_client::secrets::RegistryAuth;
use regex::Regex;
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;

use super::{NO_BUCKET, PlainConnector, ask, host_pattern, log_and_hide, no_retry};

/// The form of a region matters: with `s3` in its place, this would be anyone's bucket.
pub static HOST: LazyLock<Regex> = LazyLock::new(|| {
    host_pattern(
        r"[0-9]{12}\.dkr[.-]ecr(?<fips>-fips)?\.(?<region>[a-z]+(-[a-z]+)+-[0-9]+)\.(amazonaws\.com(?<china>\.cn)?|on\.aws)",
    )
});

pub struct Ecr {
    credentials: AwsCredentialProvider,
    /// In place of the API of the registry's region.
    endpoint: Option<String>,
}

impl Ecr {
    pub fn new(builder: AmazonS3Builder, endpoint: Option<String>) -> object_store::Result<Self> {
        let builder = builder.with_bucket_name(NO_BUCKET).with_retry(no_retry());
        let credentials = builder.with_http_connector(PlainConnector).build()?.credentials().clone();
        Ok(Self { credentials, endpoint })
    }

    pub async fn login(&self, client: &Client, host: &str) -> Result<RegistryAuth, String> {
        const BODY: &str = "{}";
        let parts = HOST.captures(host).ok_or("it is not one of ECR's hosts")?;
        let (region, china) = (&parts["region"], parts.name("china").map_or("", |it| it.as_str()));
        let api = if parts.name("fips").is_some() { "ecr-fips" } else { "api.ecr" };
        let url =
            self.endpoint.clone().unwrap_or_else(|| format!("https://{api}.{region}.amazonaws.com{china}/"));
        let url = reqwest::Url::parse(&url)
            .map_err(|error| format!("AWS_ENDPOINT_URL_ECR is not a URL: {error}"))?;
        let mut request = hyper::Request::post(url.as_str())
            .header(CONTENT_TYPE, "application/x-amz-json-1.1")
            .header("x-amz-target", "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken")
            .body(BODY.to_owned().into())
            .map_err(log_and_hide)?;
        let credential = self.credentials.get_credential().await.map_err(log_and_hide)?;
        AwsAuthorizer::new(&credential, "ecr", region)
            .try_authorize(&mut request, None)
            .map_err(log_and_hide)?;
        let answer = ask("ECR", client.post(url).headers(request.headers().clone()).body(BODY)).await?;
        let token = answer["authorizationData"][0]["authorizationToken"].as_str();
        let joined =
            token.and_then(|token| String::from_utf8(STANDARD.decode(token).ok()?).ok()).unwrap_or_default();
        let (user, password) = joined.split_once(':').ok_or("ECR's answer has no token")?;
        Ok(RegistryAuth::Basic(user.into(), password.into()))
    }
}
