//! The HTTP client, and its use by `object_store`.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::header::{ACCEPT_ENCODING, HeaderValue};
use jiff::SignedDuration;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use reqwest::{Body, Certificate, Client};

use super::keys;
use super::s3::Signer;
use crate::network::redirects::{
    Secrets, {self},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Ends a transfer that has stalled. It is long, since an upload gets its response only after a whole part has been
/// sent.
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// Makes the clients for one store.
#[derive(Clone, Debug, Default)]
pub struct Connector {
    /// CA certificates to trust besides the system's.
    ca_certificates: Vec<Certificate>,
    signer: Option<Arc<Signer>>,
    accepts_gzip: bool,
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

    pub fn client(&self, connect_timeout: Option<Duration>, secrets: Secrets) -> reqwest::Result<Client> {
        redirects::follow(Client::builder(), secrets)
            .user_agent(concat!("podreeve/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(connect_timeout.unwrap_or(CONNECT_TIMEOUT))
            .read_timeout(READ_TIMEOUT)
            .tls_certs_merge(self.ca_certificates.clone())
            .build()
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // `object_store` sets a short timeout for a cloud's metadata service, which is either near or absent.
        let limit = options.get_config_value(&ClientConfigKey::ConnectTimeout);
        let limit =
            limit.and_then(|limit| limit.parse::<SignedDuration>().ok()).map(|limit| limit.unsigned_abs());
        // A session token and an encryption key travel in headers.
        match self.client(limit, Secrets::Other) {
            Ok(client) => Ok(HttpClient::new(Service(client, self.clone()))),
            Err(error) => Err(object_store::Error::Generic { store: "HTTP", source: error.into() }),
        }
    }
}

#[async_trait::async_trait]
impl HttpService for Service {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Self(client, connector) = self;
        keys::restore(&mut request)?;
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

pub async fn execute(client: &Client, request: HttpRequest) -> Result<HttpResponse, HttpError> {
    let request = request.map(|body| body.as_bytes().cloned().map_or_else(|| Body::wrap(body), Body::from));
    let request = request.try_into().map_err(failure(HttpErrorKind::Unknown))?;
    // `object_store` always retries an error of this kind, and all of our requests are safe to repeat.
    let response = client.execute(request).await.map_err(failure(HttpErrorKind::Request))?;
    let response = hyper::Response::<Body>::from(response);
    Ok(response.map(|body| HttpResponseBody::new(body.map_err(failure(HttpErrorKind::Interrupted)))))
}

/// Leaves the URL out of the error, since it may hold a signature.
fn failure(kind: HttpErrorKind) -> impl Fn(reqwest::Error) -> HttpError {
    move |error| HttpError::new(kind, error.without_url())
}
