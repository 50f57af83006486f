//! An input from an HTTP server.

use std::fs::File;
use std::io::{Seek, Write};
use std::time::Duration;

use backon::BlockingRetryable;
use podreeve_model::manifest::HttpSource;
use reqwest::{RequestBuilder, StatusCode};

use super::client::Connector;
use super::{ArtifactTransfer, Error};
use crate::network::errors::explain;
use crate::network::redirects::Secrets;

/// The delay before each retry, in seconds.
const BACKOFF: [u64; 5] = [1, 2, 4, 8, 15];
/// An artifact's header cannot come from a Secret, so any header but these is treated as if it held a token.
const PLAIN_HEADERS: [&str; 5] =
    ["Accept", "Accept-Encoding", "Accept-Language", "Content-Type", "User-Agent"];

enum FetchError {
    Transient(String),
    Permanent(Error),
}

impl ArtifactTransfer {
    /// Fills `file`, and leaves it ready to be read.
    pub(super) fn download(&self, source: &HttpSource, file: &mut File) -> Result<(), Error> {
        let basic = source.auth.as_ref().and_then(|auth| auth.basic_auth.clone()).unwrap_or_default();
        let (user, password) =
            (self.secret(basic.username_secret.as_ref())?, self.secret(basic.password_secret.as_ref())?);
        let is_plain = |name: &str| PLAIN_HEADERS.iter().any(|plain| plain.eq_ignore_ascii_case(name));
        let secrets =
            source.headers.iter().map(|header| Secrets::of_header(&header.name, !is_plain(&header.name)));
        let login =
            if user.is_some() || password.is_some() { Secrets::Login } else { Secrets::of_url(&source.url) };
        let client = Connector::default().client(None, secrets.fold(login, Secrets::max));
        let client = client.map_err(|error| Error::Remote(explain(&error)))?;
        let attempt = || {
            let headers = source.headers.iter();
            let mut request = headers
                .fold(client.get(&source.url), |request, header| request.header(&header.name, &header.value));
            if user.is_some() || password.is_some() {
                request = request.basic_auth(user.as_deref().unwrap_or_default(), password.as_deref());
            }
            file.set_len(0)
                .and_then(|()| file.rewind())
                .map_err(|error| FetchError::Permanent(error.into()))?;
            self.runtime.block_on(try_once(request, file))
        };
        let retried = attempt.retry(BACKOFF.map(Duration::from_secs).into_iter());
        match retried.when(|error| matches!(error, FetchError::Transient(_))).call() {
            Ok(()) => Ok(file.rewind()?),
            Err(FetchError::Permanent(error)) => Err(error),
            Err(FetchError::Transient(reason)) => Err(Error::Remote(reason)),
        }
    }
}

async fn try_once(request: RequestBuilder, file: &mut File) -> Result<(), FetchError> {
    // A URL may hold a signature, so messages have only its path.
    let broken = |error: reqwest::Error| match (
        error.is_builder() || error.is_redirect(),
        explain(&error.without_url()),
    ) {
        (true, reason) => FetchError::Permanent(Error::Invalid(reason)),
        (false, reason) => FetchError::Transient(reason),
    };
    let mut response = request.send().await.map_err(broken)?;
    let (status, path) = (response.status(), response.url().path().to_owned());
    let answer = format!("the server answered {status} for {path}");
    match status {
        _ if status.is_success() => {}
        StatusCode::NOT_FOUND => {
            return Err(FetchError::Permanent(Error::Missing(format!("the URL's path {path}"))));
        }
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
            return Err(FetchError::Transient(answer));
        }
        _ if status.is_server_error() => return Err(FetchError::Transient(answer)),
        _ => return Err(FetchError::Permanent(Error::Remote(answer))),
    }
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        file.write_all(&chunk).map_err(|error| FetchError::Permanent(error.into()))?;
    }
    Ok(())
}
