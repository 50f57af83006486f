//! The HTTP client for clouds' APIs, and its use by `object_store`, whose own would bring a second TLS provider.

use std::time::Duration;

use http_body_util::BodyExt;
use jiff::SignedDuration;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use reqwest::{Body, Certificate, Client, ClientBuilder};

use super::redirects::{self, Secrets};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Ends a transfer that has stalled. It is long, since an upload gets its response only after a whole part has been
/// sent.
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// Sends `object_store`'s requests as they are.
#[derive(Debug)]
pub struct PlainConnector;

#[derive(Debug)]
struct PlainService(Client);

impl HttpConnector for PlainConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(PlainService(for_options(&[], options)?)))
    }
}

#[async_trait::async_trait]
impl HttpService for PlainService {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        execute(&self.0, request).await
    }
}

/// It trusts `ca_certificates` besides the system's.
pub fn client(
    ca_certificates: &[Certificate],
    connect_timeout: Option<Duration>,
    secrets: Secrets,
) -> reqwest::Result<Client> {
    builder(ca_certificates, connect_timeout, secrets).build()
}

/// As [`client`], for a caller that has more to set.
pub fn builder(
    ca_certificates: &[Certificate],
    connect_timeout: Option<Duration>,
    secrets: Secrets,
) -> ClientBuilder {
    redirects::follow(Client::builder(), secrets)
        .user_agent(concat!("podreeve/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(connect_timeout.unwrap_or(CONNECT_TIMEOUT))
        .read_timeout(READ_TIMEOUT)
        .tls_certs_merge(ca_certificates.to_vec())
}

pub fn for_options(ca_certificates: &[Certificate], options: &ClientOptions) -> object_store::Result<Client> {
    // `object_store` sets a short timeout for a cloud's metadata service, which is either near or absent.
    let limit = options.get_config_value(&ClientConfigKey::ConnectTimeout);
    let limit =
        limit.and_then(|limit| limit.parse::<SignedDuration>().ok()).map(|limit| limit.unsigned_abs());
    // A session token and an encryption key travel in headers.
    client(ca_certificates, limit, Secrets::Other).map_err(unusable)
}

/// For a client that cannot be built.
pub fn unusable(error: reqwest::Error) -> object_store::Error {
    object_store::Error::Generic { store: "HTTP", source: error.into() }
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
