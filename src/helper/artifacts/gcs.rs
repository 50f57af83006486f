//! A client for Google Cloud Storage, with a service account's key or with workload identity federation.

use std::collections::BTreeMap;
use std::{env, fs};

use hyper::header::CONTENT_TYPE;
use jiff::{SignedDuration, Timestamp};
use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder};
use podreeve_model::manifest::Gcs;
use reqwest::Client;
use serde::Deserialize;
use serde_json::{Value, json};

use super::bucket::retries;
use super::client::Connector;
use super::token::{self, Issued, Renewing};
use super::{ArtifactTransfer, Error};
use crate::network::errors::{explain, hide};
use crate::network::form;
use crate::network::redirects::Secrets;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// A credential configuration of the type `external_account`, as <https://google.aip.dev/auth/4117> has it.
#[derive(Clone, Deserialize)]
struct ExternalAccount {
    audience: String,
    subject_token_type: String,
    token_url: String,
    service_account_impersonation_url: Option<String>,
    credential_source: Source,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Source {
    file: Option<String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    format: Value,
    environment_id: Option<String>,
}

impl ArtifactTransfer {
    pub(super) fn gcs(&self, gcs: &Gcs) -> Result<GoogleCloudStorage, Error> {
        let key = self.secret(gcs.service_account_key_secret.as_ref())?;
        let own = || fs::read_to_string(env::var_os("GOOGLE_APPLICATION_CREDENTIALS")?).ok();
        let builder = match (ExternalAccount::read(&key.clone().or_else(own).unwrap_or_default())?, key) {
            // Anyone who can write the Secret could have any file of the reader's sent anywhere.
            (Some(_), Some(_)) if !self.in_pod => {
                return Err(Error::Invalid(
                    "its Secret holds federated credentials, which only a pod may use".into(),
                ));
            }
            (Some(account), _) => {
                let client = Connector::default().client(None, Secrets::Other);
                let client = client.map_err(|error| Error::Remote(explain(&error)))?;
                let tokens = Renewing::new(move || account.clone().sign_in(client.clone()));
                GoogleCloudStorageBuilder::from_env().with_credentials(tokens)
            }
            (None, Some(key)) => GoogleCloudStorageBuilder::new().with_service_account_key(key),
            (None, None) => GoogleCloudStorageBuilder::from_env(),
        };
        let builder = builder.with_bucket_name(&gcs.bucket).with_retry(retries());
        Ok(builder.with_http_connector(Connector::for_gcs().guarded(self.is_guarded)).build()?)
    }
}

impl ExternalAccount {
    /// `None` for credentials of any other type.
    fn read(text: &str) -> Result<Option<Self>, Error> {
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        if json["type"] != "external_account" {
            return Ok(None);
        }
        let invalid =
            |reason: &str| Error::Invalid(format!("the federated credentials cannot be used: {reason}"));
        let account: Self = serde_json::from_value(json).map_err(|error| invalid(&error.to_string()))?;
        match &account.credential_source {
            Source { environment_id: Some(_), .. } | Source { file: None, url: None, .. } => Err(invalid(
                "credential_source must be a `file` or a `url`; AWS, certificate and executable sources are not supported",
            )),
            _ => Ok(Some(account)),
        }
    }

    async fn sign_in(self, client: Client) -> Issued<GcpCredential> {
        let subject = self.credential_source.token(&client).await;
        let subject = subject.map_err(|reason| format!("cannot read the token to exchange: {reason}"))?;
        let exchanged = self.exchange(&client, &subject).await;
        exchanged.map_err(|reason| {
            format!("cannot exchange the token for {}: {}", self.audience, hide(&reason, [&subject]))
        })
    }

    async fn exchange(&self, client: &Client, subject: &str) -> Issued<GcpCredential> {
        let body = form::encode(&[
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("audience", &self.audience),
            ("scope", SCOPE),
            ("subject_token_type", &self.subject_token_type),
            ("subject_token", subject),
        ]);
        let answer =
            token::ask(client.post(&self.token_url).header(CONTENT_TYPE, form::MEDIA_TYPE).body(body))
                .await?;
        let bearer = field(&answer, "access_token")?;
        let Some(url) = &self.service_account_impersonation_url else {
            let seconds =
                serde_json::from_str::<Value>(&answer).ok().and_then(|it| it["expires_in"].as_i64());
            let end = Timestamp::now().checked_add(SignedDuration::from_secs(seconds.unwrap_or(3600)));
            return Ok((GcpCredential { bearer }, end.unwrap_or(Timestamp::MAX)));
        };
        let request = client.post(url).bearer_auth(bearer).header(CONTENT_TYPE, "application/json");
        let answer = token::ask(request.body(json!({"scope": [SCOPE]}).to_string())).await?;
        let end = field(&answer, "expireTime")?.parse().map_err(|error| format!("expireTime: {error}"))?;
        Ok((GcpCredential { bearer: field(&answer, "accessToken")? }, end))
    }
}

impl Source {
    /// Read anew each time, since the kubelet replaces a projected token.
    async fn token(&self, client: &Client) -> Result<String, String> {
        let text = match &self.file {
            Some(path) => fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?,
            None => {
                let request = client.get(self.url.as_deref().unwrap_or_default());
                token::ask(
                    self.headers.iter().fold(request, |request, (name, value)| request.header(name, value)),
                )
                .await?
            }
        };
        match self.format["subject_token_field_name"].as_str().filter(|_| self.format["type"] == "json") {
            Some(name) => field(&text, name),
            None => Ok(text.trim().into()),
        }
    }
}

fn field(json: &str, name: &str) -> Result<String, String> {
    let json: Value = serde_json::from_str(json).unwrap_or_default();
    json[name].as_str().map(str::to_owned).ok_or_else(|| format!("the JSON has no {name:?}"))
}
