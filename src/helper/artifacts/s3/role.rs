//! The temporary credentials of a `roleARN`, from the `AssumeRole` request of STS.

use hyper::header::CONTENT_TYPE;
use jiff::Timestamp;
use object_store::aws::{AwsAuthorizer, AwsCredential, AwsCredentialProvider};
use object_store::client::HttpRequestBody;
use reqwest::{Client, Url};
use serde::Deserialize;

use crate::helper::artifacts::token::{self, Issued, Renewing};
use crate::network::errors::explain;
use crate::network::form;

#[derive(Clone)]
pub struct AssumedRole {
    pub arn: String,
    pub endpoint: Url,
    pub region: String,
    /// Who assumes it.
    pub source: AwsCredentialProvider,
    pub client: Client,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AssumeRoleResponse {
    assume_role_result: AssumeRoleResult,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AssumeRoleResult {
    credentials: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Credentials {
    access_key_id: String,
    secret_access_key: String,
    session_token: String,
    expiration: Timestamp,
}

impl AssumedRole {
    pub fn assumed(self) -> AwsCredentialProvider {
        Renewing::new(move || {
            let role = self.clone();
            async move {
                role.assume().await.map_err(|reason| format!("cannot assume the role {}: {reason}", role.arn))
            }
        })
    }

    async fn assume(&self) -> Issued<AwsCredential> {
        let body = form::encode(&[
            ("Action", "AssumeRole"),
            ("Version", "2011-06-15"),
            ("RoleArn", &self.arn),
            ("RoleSessionName", "podreeve"),
        ]);
        let request = hyper::Request::post(self.endpoint.as_str()).header(CONTENT_TYPE, form::MEDIA_TYPE);
        let mut request =
            request.body(HttpRequestBody::from(body.clone())).map_err(|error| explain(&error))?;
        let source = self.source.get_credential().await.map_err(|error| explain(&error))?;
        let signed = AwsAuthorizer::new(&source, "sts", &self.region).try_authorize(&mut request, None);
        signed.map_err(|error| explain(&error))?;
        let request = self.client.post(self.endpoint.clone()).headers(request.headers().clone()).body(body);
        let answer: AssumeRoleResponse = quick_xml::de::from_str(&token::ask(request).await?)
            .map_err(|error| format!("its answer cannot be read: {error}"))?;
        let Credentials { access_key_id, secret_access_key, session_token, expiration } =
            answer.assume_role_result.credentials;
        Ok((
            AwsCredential {
                key_id: access_key_id,
                secret_key: secret_access_key,
                token: Some(session_token),
            },
            expiration,
        ))
    }
}
