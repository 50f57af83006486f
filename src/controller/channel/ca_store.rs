//! Keeps the certificate authority in its Secret. Deleting that Secret is how it is rotated: each
//! replica still holds the old key, and whichever is quickest stores a successor.

use std::convert::Infallible;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::StreamExt;
use podreeve_engine::reconciler::RequestError;
use podreeve_engine::watch::PartialObjectMetadata;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::authority::{CaError, CertificateAuthority, SECRET};
use crate::controller::api::Api;
use crate::kubernetes::kinds;
use crate::kubernetes::watcher::named;

const RETRY_EVERY: Duration = Duration::from_secs(5);

pub struct CaStore {
    api: Api,
    namespace: String,
    authority: CertificateAuthority,
    tls: watch::Sender<TlsAcceptor>,
}

impl CaStore {
    pub async fn open(api: &Api, namespace: &str) -> Result<Self, CaError> {
        let authority = read_or_store(api, namespace, CertificateAuthority::first).await?;
        let tls = watch::Sender::new(authority.server_config()?.into());
        Ok(Self { api: api.with_own_queue(), namespace: namespace.into(), authority, tls })
    }

    /// What a new pod is to trust, as PEM.
    pub fn certificate(&self) -> &str {
        &self.authority.certificate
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
            if let Ok(Some((authority, tls))) = load.await {
                self.tls.send_replace(tls);
                self.authority = authority;
                rotated(self.certificate());
                tracing::info!("the channel's certificate authority has been rotated");
            }
        }
    }

    async fn load_if_changed(&self) -> Result<Option<(CertificateAuthority, TlsAcceptor)>, CaError> {
        let stored = read_or_store(&self.api, &self.namespace, || self.authority.successor()).await?;
        if stored.certificate == self.authority.certificate {
            return Ok(None);
        }
        let tls = stored.server_config()?.into();
        Ok(Some((stored, tls)))
    }
}

async fn read_or_store(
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
