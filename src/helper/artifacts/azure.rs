//! A client for a container in Azure Blob Storage.

use std::sync::Arc;

use object_store::azure::{AzureAuthorizer, AzureConfigKey, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::client::HttpRequestBody;
use object_store::path::Path;
use podreeve_model::manifest::Azure;
use reqwest::{Client, StatusCode, Url};

use super::bucket::{address, retries};
use super::client::Connector;
use super::{ArtifactTransfer, Error, token};
use crate::network::errors::explain;
use crate::network::redirects::Secrets;

pub struct Container {
    pub store: Arc<MicrosoftAzure>,
    account: String,
    url: Url,
    client: Client,
}

impl ArtifactTransfer {
    pub(super) fn azure(&self, azure: &Azure) -> Result<Container, Error> {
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
        let client = Connector::default().client(None, Secrets::Other);
        Ok(Container {
            store: builder.with_http_connector(Connector::default().guarded(self.is_guarded)).build()?.into(),
            account: account.into(),
            url: address(&format!("{}/{}", azure.endpoint.trim_end_matches('/'), azure.container))?,
            client: client.map_err(|error| Error::Remote(explain(&error)))?,
        })
    }
}

impl Container {
    /// `object_store` would send a Blob Batch request even for one blob, and not every server takes that.
    pub async fn delete(&self, key: &Path) -> Result<(), Error> {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(key.parts());
        }
        let request = hyper::Request::delete(url.as_str()).body(HttpRequestBody::empty());
        let mut request = request.map_err(|error| Error::Invalid(explain(&error)))?;
        let credential = self.store.credentials().get_credential().await?;
        AzureAuthorizer::new(&credential, &self.account).try_authorize(&mut request)?;
        let request = self.client.delete(request.uri().to_string()).headers(request.headers().clone());
        let response = token::send(request).await.map_err(Error::Remote)?;
        match response.status() {
            status if status.is_success() || status == StatusCode::NOT_FOUND => Ok(()),
            status => {
                let words = response.text().await.unwrap_or_default();
                Err(Error::Remote(format!("cannot delete {key}: the store answered {status}: {words}")))
            }
        }
    }
}
