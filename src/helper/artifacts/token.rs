//! Short-lived credentials: asking a token service for them, and asking again before they expire.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use object_store::CredentialProvider;
use reqwest::{RequestBuilder, Response, StatusCode};
use tokio::sync::Mutex;

use crate::network::errors::explain;

/// The delay before each retry, in seconds.
const BACKOFF: [u64; 3] = [1, 4, 15];
/// A request's retries must not outlast the credential that it began with.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);

/// A credential and when it expires, or why there is none.
pub type Issued<T> = Result<(T, Timestamp), String>;

pub struct Renewing<T> {
    issue: Box<dyn Fn() -> BoxFuture<'static, Issued<T>> + Send + Sync>,
    current: Mutex<Option<(Arc<T>, Timestamp)>>,
}

impl<T> Renewing<T> {
    pub fn new<F: Future<Output = Issued<T>> + Send + 'static>(
        issue: impl Fn() -> F + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { issue: Box::new(move || Box::pin(issue())), current: Mutex::default() })
    }
}

impl<T> fmt::Debug for Renewing<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Renewing")
    }
}

#[async_trait::async_trait]
impl<T: Send + Sync> CredentialProvider for Renewing<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let mut current = self.current.lock().await;
        if let Some((credential, _)) =
            current.as_ref().filter(|(_, end)| Timestamp::now().duration_until(*end) > MARGIN)
        {
            return Ok(credential.clone());
        }
        let failed =
            |reason: String| object_store::Error::Generic { store: "credential", source: reason.into() };
        let (credential, end) = (self.issue)().await.map_err(failed)?;
        Ok(current.insert((Arc::new(credential), end)).0.clone())
    }
}

/// Sends a request, and retries it after a network error, a 429 or a 5xx. Returns the last response, whatever it is.
pub async fn send(request: RequestBuilder) -> Result<Response, String> {
    let describe = |error: reqwest::Error| explain(&error.without_url());
    let (client, request) = request.build_split();
    let request = request.map_err(describe)?;
    let attempt = || async {
        let copy = request.try_clone().expect("only a streamed body cannot be cloned, and no caller has one");
        match client.execute(copy).await {
            Ok(response) if !is_transient(response.status()) => Ok(response),
            transient => Err(Box::new(transient)),
        }
    };
    let result = attempt.retry(BACKOFF.map(Duration::from_secs).into_iter()).await;
    result.or_else(|last| *last).map_err(describe)
}

fn is_transient(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

/// The body of a successful answer.
pub async fn ask(request: RequestBuilder) -> Result<String, String> {
    let response = send(request).await?;
    let (status, host) = (response.status(), response.url().host_str().unwrap_or_default().to_owned());
    let body = response.text().await.map_err(|error| explain(&error.without_url()))?;
    if status.is_success() { Ok(body) } else { Err(format!("{host} answered {status}: {body}")) }
}
