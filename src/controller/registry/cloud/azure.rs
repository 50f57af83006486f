//! A login at Azure Container Registry. `object_store` cannot help here: its tokens are good only for storage.

use std::sync::LazyLock;

use oci_client::secrets::RegistryAuth;
use regex::Regex;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder};

use super::{ask, host_pattern};
use crate::network::form;

pub static HOST: LazyLock<Regex> = LazyLock::new(|| host_pattern(r"([a-z0-9-]+\.){1,2}azurecr\.(io|cn|us)"));

/// A token for this audience opens registries and nothing else.
const AUDIENCE: &str = "https://containerregistry.azure.net";
/// The user whose password is a refresh token.
const USER: &str = "00000000-0000-0000-0000-000000000000";

pub struct Acr {
    client_id: Option<String>,
    /// With workload identity, where the pod's own token is, and the URL at which Entra ID takes it.
    federation: Option<(String, String)>,
    /// Or else the node's managed identity is asked for here.
    metadata_service: String,
    /// In place of the registry's own.
    pub(super) exchange_url: Option<String>,
}

impl Acr {
    /// From the variables that Azure's own SDKs read.
    pub fn new(variable: impl Fn(&str) -> Option<String>) -> Self {
        let url = |name, default: &str| {
            variable(name).as_deref().unwrap_or(default).trim_end_matches('/').to_owned()
        };
        let authority = url("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com");
        let token_url =
            variable("AZURE_TENANT_ID").map(|tenant| format!("{authority}/{tenant}/oauth2/v2.0/token"));
        Self {
            client_id: variable("AZURE_CLIENT_ID"),
            federation: variable("AZURE_FEDERATED_TOKEN_FILE").zip(token_url),
            metadata_service: url("AZURE_POD_IDENTITY_AUTHORITY_HOST", "http://169.254.169.254"),
            exchange_url: None,
        }
    }

    pub async fn login(&self, client: &Client, host: &str) -> Result<RegistryAuth, String> {
        let token = self.access_token(client).await?;
        let url = self.exchange_url.clone().unwrap_or_else(|| format!("https://{host}/oauth2/exchange"));
        let fields = [("grant_type", "access_token"), ("service", host), ("access_token", &token)];
        let answer = ask("ACR", post(client, &url, &fields)).await?;
        let token = answer["refresh_token"].as_str().ok_or("ACR's answer has no token")?;
        Ok(RegistryAuth::Basic(USER.into(), token.into()))
    }

    async fn access_token(&self, client: &Client) -> Result<String, String> {
        let mut fields: Vec<_> = self.client_id.iter().map(|id| ("client_id", id.as_str())).collect();
        let answer = match &self.federation {
            Some((file, url)) => {
                let assertion =
                    std::fs::read_to_string(file).map_err(|error| format!("cannot read {file}: {error}"))?;
                let scope = format!("{AUDIENCE}/.default");
                fields.extend([
                    ("grant_type", "client_credentials"),
                    ("scope", &scope),
                    ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                    ("client_assertion", assertion.trim()),
                ]);
                ask("Entra ID", post(client, url, &fields)).await?
            }
            None => {
                fields.extend([("api-version", "2018-02-01"), ("resource", AUDIENCE)]);
                let url = format!(
                    "{}/metadata/identity/oauth2/token?{}",
                    self.metadata_service,
                    form::encode(&fields)
                );
                ask("the metadata service", client.get(url).header("metadata", "true")).await?
            }
        };
        Ok(answer["access_token"].as_str().ok_or("Azure's answer has no token")?.into())
    }
}

fn post(client: &Client, url: &str, fields: &[(&str, &str)]) -> RequestBuilder {
    client.post(url).header(CONTENT_TYPE, form::MEDIA_TYPE).body(form::encode(fields))
}
