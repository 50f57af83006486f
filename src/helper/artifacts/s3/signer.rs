//! Completes and signs each S3 request, since `object_store` has no say in the headers of one object.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::BodyExt;
use hyper::header::HeaderValue;
use hyper::{Method, StatusCode};
use md5::{Digest, Md5};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse};
use reqwest::Client;
use ring::digest::{Context, SHA256};

use super::customer_key::{CustomerKey, Key};
use crate::helper::artifacts::keys;
use crate::network::cloud_client;
use crate::network::errors::explain;

#[derive(Debug)]
pub struct Signer {
    /// `None` for a public bucket.
    pub(super) credentials: Option<AwsCredentialProvider>,
    pub(super) region: String,
    pub(super) requester_pays: bool,
    pub(super) customer_key: Option<CustomerKey>,
}

impl Signer {
    pub async fn send(&self, client: &Client, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let has_content = request.method() != Method::DELETE && !keys::is_listing(&request);
        let Some(customer_key) = self.customer_key.as_ref().filter(|_| has_content) else {
            return self.send_with(client, request, None).await;
        };
        let key =
            tokio::task::block_in_place(|| customer_key.derive(request.uri().path())).map_err(permanent)?;
        let response = self.send_with(client, request.clone(), Some(key)).await?;
        let may_be_older = request.method().is_safe()
            && [StatusCode::BAD_REQUEST, StatusCode::FORBIDDEN].contains(&response.status());
        match customer_key.underived().filter(|_| may_be_older) {
            Some(key) => self.send_with(client, request, Some(key)).await,
            None => Ok(response),
        }
    }

    async fn send_with(
        &self,
        client: &Client,
        mut request: HttpRequest,
        key: Option<Key>,
    ) -> Result<HttpResponse, HttpError> {
        let (mut body, mut sha256, mut md5) = (request.body().clone(), Context::new(&SHA256), Md5::new());
        while let Some(data) = body.frame().await.transpose()?.and_then(|frame| frame.into_data().ok()) {
            sha256.update(&data);
            md5.update(&data);
        }
        let mut headers = Vec::new();
        // A bucket with Object Lock takes no upload without a checksum, and every store knows this one.
        if request.method() == Method::PUT {
            headers.push(("content-md5", STANDARD.encode(md5.finalize())));
        }
        if let Some(key) = key {
            headers.extend([
                ("x-amz-server-side-encryption-customer-algorithm", "AES256".into()),
                ("x-amz-server-side-encryption-customer-key", STANDARD.encode(key)),
                ("x-amz-server-side-encryption-customer-key-md5", STANDARD.encode(Md5::digest(key))),
            ]);
        }
        for (name, value) in headers {
            let mut value = HeaderValue::try_from(value).map_err(|error| permanent(explain(&error)))?;
            value.set_sensitive(true);
            request.headers_mut().insert(name, value);
        }
        if let Some(credentials) = &self.credentials {
            let credential =
                credentials.get_credential().await.map_err(|error| permanent(explain(&error)))?;
            AwsAuthorizer::new(&credential, "s3", &self.region)
                .with_request_payer(self.requester_pays)
                .try_authorize(&mut request, Some(sha256.finish().as_ref()))
                .map_err(|error| permanent(explain(&error)))?;
        }
        cloud_client::execute(client, request).await
    }
}

/// `object_store` does not repeat a request after an error of this kind.
fn permanent(reason: String) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, std::io::Error::other(reason))
}
