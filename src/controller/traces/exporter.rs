//! The task that posts batches of spans to the collector, one request at a time.

use std::io::Write;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use prometheus::IntCounter;
use prost::Message;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::Instant;

use super::otlp::ExportRequest;
use super::settings::{Settings, SettingsError};
use crate::network::errors::explain;

/// The default of OpenTelemetry's SDKs, which collectors are sized for.
const BATCH_SIZE: usize = 512;
/// How long spans that do not fill a batch wait for more.
const BATCH_DELAY: Duration = Duration::from_millis(500);
/// The pauses double from 1 s, so a batch outlasts a collector's restart of half a minute.
const RETRIES: usize = 5;
const WARN_EVERY: Duration = Duration::from_secs(60);

/// An encoded span, and its room in the queue.
pub type Queued = (Vec<u8>, OwnedSemaphorePermit);

pub struct Exporter {
    client: Client,
    settings: Settings,
    dropped: IntCounter,
}

impl Exporter {
    pub fn new(mut settings: Settings, dropped: IntCounter) -> Result<Self, SettingsError> {
        settings.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        if settings.gzip {
            settings.headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        // The headers may hold a token, which a redirect must not carry elsewhere.
        let mut builder = Client::builder()
            .redirect(Policy::none())
            .user_agent(concat!("podreeve/", env!("CARGO_PKG_VERSION")))
            .default_headers(settings.headers.clone())
            .timeout(settings.timeout)
            .tls_certs_merge(settings.ca_certificates.clone());
        if let Some(identity) = settings.identity.take() {
            builder = builder.identity(identity);
        }
        let client = builder.build().map_err(|error| SettingsError {
            variable: "the OTLP exporter's TLS settings".into(),
            reason: explain(&error),
        })?;
        Ok(Self { client, settings, dropped })
    }

    pub async fn run(self, mut queue: mpsc::UnboundedReceiver<Queued>) {
        let (mut batch, mut quiet_until) = (Vec::new(), Instant::now());
        while queue.recv_many(&mut batch, BATCH_SIZE).await > 0 {
            let (spans, room): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
            if let Err(failure) = self.export(spans).await {
                self.dropped.inc_by(room.len() as u64);
                if Instant::now() >= quiet_until {
                    tracing::warn!(
                        failure,
                        "spans have been dropped, since the collector has not taken them"
                    );
                    quiet_until = Instant::now() + WARN_EVERY;
                }
            }
            drop(room);
            if queue.len() < BATCH_SIZE {
                tokio::time::sleep(BATCH_DELAY).await;
            }
        }
    }

    async fn export(&self, spans: Vec<Vec<u8>>) -> Result<(), String> {
        let mut body = ExportRequest::new(self.settings.resource.clone(), spans).encode_to_vec();
        if self.settings.gzip {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            body = encoder.write_all(&body).and_then(|()| encoder.finish()).map_err(|it| it.to_string())?;
        }
        let body = Bytes::from(body);
        let post = || async {
            self.client.post(self.settings.url.clone()).body(body.clone()).send().await?.error_for_status()
        };
        let response = post
            .retry(ExponentialBuilder::new().with_max_times(RETRIES))
            .when(|error: &reqwest::Error| error.status().is_none_or(may_pass))
            .await
            .map_err(|error| explain(&error.without_url()))?;
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("it answered {status}, and redirects are not followed")),
        }
    }
}

/// The statuses after which OTLP allows another try.
fn may_pass(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 502 | 503 | 504)
}
