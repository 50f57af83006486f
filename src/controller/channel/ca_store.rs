//! Keeps the channel's CA in its Secret. To rotate the CA, an operator deletes the Secret: each replica still has the
//! old key, and the first to notice stores a successor.

use std::convert::Infallible;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::StreamExt;
use podreeve_engine::reconciler::RequestError;
use podreeve_engine::watch::PartialObjectMetadata;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::certificates::{CaError, CertificateAuthority, SECRET};
use crate::controller::api::Api;
use crate::kubernetes::kinds;
use crate::kubernetes::watcher::named;

const RETRY_EVERY: Duration = Duration::from_secs(5);

pub struct CaStore {
    api: Api,
    namespace: String,
    ca: CertificateAuthority,
    tls: watch::Sender<TlsAcceptor>,
}

impl CaStore {
    pub async fn open(api: &Api, namespace: &str) -> Result<Self, CaError> {
        let ca = get_or_create(api, namespace, CertificateAuthority::first).await?;
        let tls = watch::Sender::new(ca.server_config()?.into());
        Ok(Self { api: api.with_own_queue(), namespace: namespace.into(), ca, tls })
    }

    /// The CA certificate that new pods get, as PEM.
    pub fn certificate(&self) -> &str {
        &self.ca.certificate
    }

    pub fn tls(&self) -> watch::Receiver<TlsAcceptor> {
        self.tls.subscribe()
    }

    /// Calls `rotated` with each new [`certificate`](Self::certificate), once that is being served.
    pub async fn follow(mut self, rotated: impl Fn(&str)) -> Infallible {
        let mut changes =
            Box::pin(self.api.watch::<PartialObjectMetadata>(kinds::SECRETS, &self.namespace, named(SECRET)));
        loop {
            changes.next().await;
            let load = (|| self.load_if_changed())
                .retry(ConstantBuilder::new().with_delay(RETRY_EVERY).without_max_times())
                .notify(|error, _| tracing::error!("{error}; keeping the last good authority"));
            if let Ok(Some((ca, tls))) = load.await {
                self.tls.send_replace(tls);
                self.ca = ca;
                rotated(self.certificate());
                tracing::info!("the channel's certificate authority has been rotated");
            }
        }
    }

    async fn load_if_changed(&self) -> Result<Option<(CertificateAuthority, TlsAcceptor)>, CaError> {
        let stored = get_or_create(&self.api, &self.namespace, || self.ca.successor()).await?;
        if stored.certificate == self.ca.certificate {
            return Ok(None);
        }
        let tls = stored.server_config()?.into();
        Ok(Some((stored, tls)))
    }
}

async fn get_or_create(
    api: &Api,
    namespace: &str,
    make: impl FnOnce() -> Result<CertificateAuthority, CaError>,
) -> Result<CertificateAuthority, CaError> {
    let secrets = api.of(kinds::SECRETS, namespace);
    let secret = match secrets.get(SECRET).await {
        Err(RequestError::NotFound) => match secrets.create(&make()?.to_secret()).await {
            Err(RequestError::AlreadyExists) => secrets.get(SECRET).await?, // another replica was quicker
            created => created?,
        },
        found => found?,
    };
    CertificateAuthority::from_secret(&secret)
}
