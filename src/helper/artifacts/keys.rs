//! Keys that hold `//`, which S3 and GCS take and `object_store` does not.
//!
//! Inside this program, a placeholder character stands for each empty segment. The HTTP client removes it from each
//! request, and adds it to the keys in each list response.

use std::sync::LazyLock;

use hyper::Uri;
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse};
use object_store::path::Path;
use regex::{Captures, Regex};

use super::Error;

/// Unicode sets it aside for a program's own use, and a listing's XML cannot hold it.
pub const EMPTY_SEGMENT: &str = "\u{ffff}";
const ENCODED: &str = "%EF%BF%BF";

pub fn parse(text: &str) -> Result<Path, Error> {
    Path::parse(fill(text)).map_err(|error| Error::Invalid(format!("{text:?} cannot be a key: {error}")))
}

fn fill(key: &str) -> String {
    let filled = format!("/{EMPTY_SEGMENT}/");
    // Twice, since matches do not overlap.
    key.replace("//", &filled).replace("//", &filled)
}

/// Text that may hold a key or a URL, without that character.
pub fn as_written(text: &str) -> String {
    text.replace(EMPTY_SEGMENT, "").replace(ENCODED, "")
}

pub fn restore(request: &mut HttpRequest) -> Result<(), HttpError> {
    let uri = as_written(&request.uri().to_string()).parse::<Uri>();
    *request.uri_mut() = uri.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
    Ok(())
}

pub fn is_listing(request: &HttpRequest) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "list-type=2"))
}

pub async fn fill_listing(response: HttpResponse) -> Result<HttpResponse, HttpError> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new("<Key>[^<]*<").expect("it is a valid pattern"));
    let (head, body) = response.into_parts();
    let body = body.bytes().await?;
    let filled =
        KEY.replace_all(&String::from_utf8_lossy(&body), |key: &Captures| fill(&key[0])).into_owned();
    Ok(HttpResponse::from_parts(head, filled.into()))
}
