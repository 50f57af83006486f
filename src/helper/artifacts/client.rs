//! Adapts each of `object_store`'s requests to its store: signatures, keys and encodings.

use std::sync::Arc;
use std::time::Duration;

use hyper::header::{ACCEPT_ENCODING, HeaderValue};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use reqwest::{Certificate, Client};

use super::keys;
use super::s3::Signer;
use crate::network::cloud_client::{self, execute};
use crate::network::metadata_service::{self, GuardedResolver};
use crate::network::redirects::Secrets;

/// Makes the clients for one store.
#[derive(Clone, Debug, Default)]
pub struct Connector {
    /// CA certificates to trust besides the system's.
    ca_certificates: Vec<Certificate>,
    signer: Option<Arc<Signer>>,
    accepts_gzip: bool,
    is_guarded: bool,
}

#[derive(Debug)]
struct Service(Client, Connector);

impl Connector {
    pub fn trusting(ca_certificates: Vec<Certificate>) -> Self {
        Self { ca_certificates, ..Self::default() }
    }

    pub fn signing(self, signer: Signer) -> Self {
        Self { signer: Some(signer.into()), ..self }
    }

    /// Unless asked for gzip, GCS decompresses an object that is so encoded, and then gives no length and no range.
    pub fn for_gcs() -> Self {
        Self { accepts_gzip: true, ..Self::default() }
    }

    /// Whether its clients keep away from a cloud's metadata service.
    pub fn guarded(self, is_guarded: bool) -> Self {
        Self { is_guarded, ..self }
    }

    pub fn client(&self, connect_timeout: Option<Duration>, secrets: Secrets) -> reqwest::Result<Client> {
        let builder = cloud_client::builder(&self.ca_certificates, connect_timeout, secrets);
        if self.is_guarded { builder.dns_resolver(GuardedResolver).build() } else { builder.build() }
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = match self.is_guarded {
            true => self.client(None, Secrets::Other).map_err(cloud_client::unusable)?,
            false => cloud_client::for_options(&self.ca_certificates, options)?,
        };
        Ok(HttpClient::new(Service(client, self.clone())))
    }
}

#[async_trait::async_trait]
impl HttpService for Service {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Self(client, connector) = self;
        keys::restore(&mut request)?;
        if connector.is_guarded && metadata_service::is_named_by(&request.uri().to_string()) {
            return Err(HttpError::new(
                HttpErrorKind::Unknown,
                std::io::Error::other(metadata_service::REFUSAL),
            ));
        }
        let is_listing = keys::is_listing(&request);
        // The same client asks the metadata server for its token.
        let reads_object =
            request.method().is_safe() && !is_listing && !request.headers().contains_key("metadata-flavor");
        if connector.accepts_gzip && reads_object {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let response = match &connector.signer {
            Some(signer) => signer.send(client, request).await?,
            None => execute(client, request).await?,
        };
        if is_listing { keys::fill_listing(response).await } else { Ok(response) }
    }
}
