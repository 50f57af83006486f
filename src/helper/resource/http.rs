//! An `http` template: sends one request, never retries it, and checks the response.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use podreeve_engine::pod::task::{RESULT_FILE, header_variable};
use podreeve_model::manifest::Http;
use podreeve_template::{self, Context};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Url};
use serde_json::{Value, json};

use super::{Error, write};
use crate::network::errors::{explain, hide};
use crate::network::redirects::{self, Secrets};

const DEFAULT_TIMEOUT_SECONDS: u64 = 30;
/// The most of a body that is read.
const BODY_LIMIT: usize = 8 << 20;
/// A body that no other step reads is stored only up to this size, since the whole status must fit in 1 MiB.
const UNWANTED_LIMIT: usize = 1024;

struct Response {
    code: u16,
    headers: HeaderMap,
    body: Vec<u8>,
}

pub async fn run(http: &Http, result_wanted: bool, folder: &Path) -> Result<(), Error> {
    let condition = &http.success_condition;
    let about_condition =
        |error: podreeve_template::Error| Error::Invalid(format!("successCondition: {error}"));
    let reads = (!condition.is_empty()).then(|| podreeve_template::references(condition)).transpose();
    let reads_body = (reads.map_err(about_condition)?.iter().flatten())
        .any(|it| it.path == "response" || it.path.starts_with("response.body"));
    let (headers, secrets) = headers(http)?;
    let response = exchange(http, headers, !secrets.is_empty()).await?;
    eprintln!("the response has status {}", response.code);

    let text = std::str::from_utf8(&response.body).ok().map(|text| hide(text, &secrets));
    if result_wanted || text.as_ref().is_some_and(|text| text.len() <= UNWANTED_LIMIT) {
        // The executor refuses by name a value that is too large, or is not text.
        write(folder, RESULT_FILE, text.as_ref().map_or(&response.body[..], String::as_bytes))?;
    }
    if condition.is_empty() {
        return match response.code {
            200..300 => Ok(()),
            code => Err(Error::Failed(format!("received non-2xx response code: {code}"))),
        };
    }
    let variables = variables(http, &response);
    if !variables.contains_key("response.body") && reads_body {
        return Err(Error::Failed(format!(
            "the response's body is larger than the limit of {BODY_LIMIT} bytes"
        )));
    }
    let context = Context { variables: &variables, now: jiff::Timestamp::now(), seed: fastrand::u64(..) };
    match podreeve_template::evaluate_bool(condition, context) {
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::Failed(format!(
            "successCondition '{condition}' evaluated false, with response code {}",
            response.code
        ))),
        Err(error) => Err(Error::Invalid(hide(&about_condition(error).to_string(), &secrets))),
    }
}

/// The request's headers, and the values among them that came from Secrets.
fn headers(http: &Http) -> Result<(HeaderMap, Vec<String>), Error> {
    let (mut headers, mut secrets) = (HeaderMap::new(), Vec::new());
    for (index, header) in http.headers.iter().enumerate() {
        let invalid = |what| Error::Invalid(format!("header {:?}: its {what} cannot be sent", header.name));
        let text = match (header.secret(), env::var(header_variable(index))) {
            (None, _) => header.value.trim().to_owned(),
            // A Secret that was made from a file often ends with a newline.
            (Some(_), Ok(secret)) => secrets.push_mut(secret.trim().to_owned()).clone(),
            (Some(source), Err(env::VarError::NotPresent)) if source.optional => continue,
            (Some(_), Err(_)) => return Err(invalid("Secret's value")),
        };
        let name = HeaderName::try_from(&header.name).map_err(|_| invalid("name"))?;
        let value = HeaderValue::try_from(text).map_err(|_| invalid("value"))?;
        headers.try_append(name, value).map_err(|_| invalid("value"))?;
    }
    Ok((headers, secrets))
}

async fn exchange(http: &Http, headers: HeaderMap, has_secrets: bool) -> Result<Response, Error> {
    let method = if http.method.is_empty() { "GET" } else { &http.method };
    let method =
        Method::try_from(method).map_err(|_| Error::Invalid(format!("{method:?} is not a method")))?;
    let url = Url::parse(http.url.trim())
        .map_err(|error| Error::Invalid(format!("the url is not valid: {error}")))?;
    let body = match &http.body_from {
        Some(from) => {
            STANDARD.decode(&from.bytes).map_err(|_| Error::Invalid("bodyFrom.bytes is not base64".into()))?
        }
        None => http.body.clone().into_bytes(),
    };
    let seconds = http
        .timeout_seconds
        .map_or(DEFAULT_TIMEOUT_SECONDS, |seconds| seconds.clamp(1, 1 << 30).unsigned_abs());

    // A URL may hold a token, as a webhook's does, so messages name the host alone.
    let host = url.host_str().unwrap_or_default().to_owned();
    let failed = |error: reqwest::Error| match error.is_timeout() {
        true => Error::Failed(format!("the request to {host} timed out after {seconds} s")),
        false => Error::Failed(format!("the request to {host} failed: {}", explain(&error.without_url()))),
    };
    let least = if has_secrets { Secrets::Other } else { Secrets::of_url(&http.url) };
    let secrets =
        headers.keys().map(|name| Secrets::of_header(name.as_str(), false)).fold(least, Secrets::max);
    let client = redirects::follow(Client::builder(), secrets)
        .user_agent(concat!("podreeve/", env!("CARGO_PKG_VERSION")))
        .timeout(Duration::from_secs(seconds))
        .tls_danger_accept_invalid_certs(http.insecure_skip_verify)
        .retry(reqwest::retry::never());
    let is_bodiless = body.is_empty() && ![Method::POST, Method::PUT, Method::PATCH].contains(&method);
    let mut request = client.build().map_err(failed)?.request(method, url);
    if !is_bodiless {
        // Some servers refuse a POST that does not give its length, even if that is 0.
        request = request.header(reqwest::header::CONTENT_LENGTH, body.len()).body(body);
    }
    let mut response = request.headers(headers).send().await.map_err(failed)?;

    let mut body = Vec::new();
    while body.len() <= BODY_LIMIT
        && let Some(chunk) = response.chunk().await.map_err(failed)?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(Response { code: response.status().as_u16(), headers: response.headers().clone(), body })
}

/// What a `successCondition` can read. Values from Secrets are not among it, nor a body that was cut short.
fn variables(http: &Http, response: &Response) -> BTreeMap<String, Value> {
    let sent = http.headers.iter().map(|header| (header.name.as_str(), header.value.as_bytes()));
    let received = response.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    let known = [
        ("request.method", json!(http.method)),
        ("request.url", json!(http.url)),
        ("request.body", json!(http.body)),
        ("request.headers", header_lists(sent)),
        ("response.statusCode", json!(response.code)),
        ("response.headers", header_lists(received)),
    ];
    let whole = Some(&response.body).filter(|body| body.len() <= BODY_LIMIT);
    let body = whole.map(|body| ("response.body", json!(String::from_utf8_lossy(body))));
    known.into_iter().chain(body).map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Headers in the form of Go's `http.Header`: a list for each name, with names capitalised like `Content-Type`.
fn header_lists<'a>(headers: impl Iterator<Item = (&'a str, &'a [u8])>) -> Value {
    let mut lists = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in headers {
        let mut name = name.to_ascii_lowercase().into_bytes();
        for word in name.split_mut(|byte| *byte == b'-') {
            word.iter_mut().take(1).for_each(u8::make_ascii_uppercase);
        }
        lists
            .entry(String::from_utf8_lossy(&name).into_owned())
            .or_default()
            .push(String::from_utf8_lossy(value));
    }
    json!(lists)
}
