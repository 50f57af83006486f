//! Keeps the certificate authority in its Secret. Deleting that Secret is how it is rotated: each
//! replica still holds the old key, and whichever is quickest stores a successor.

use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use podreeve_engine::reconciler::RequestError;
use podreeve_engine::watch::PartialObjectMetadata;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::authority::{CaError, CertificateAuthority, SECRET};
use crate::controller::api::{
    Api, {self},
};
use crate::controller::watch::{named, watch};

const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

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
        Ok(Self { api: api.apart(), namespace: namespace.into(), authority, tls })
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
            Box::pin(watch::<PartialObjectMetadata>(&self.api, api::SECRETS, &self.namespace, named(SECRET)));
        loop {
            changes.next().await;
            while let Err(error) = self.refresh(&rotated).await {
                tracing::error!("{error}; keeping the last good authority");
                tokio::time::sleep(REST_AFTER_FAILURE).await;
            }
        }
    }

    async fn refresh(&mut self, rotated: impl Fn(&str)) -> Result<(), CaError> {
        let stored = read_or_store(&self.api, &self.namespace, || self.authority.successor()).await?;
        if stored.certificate != self.authority.certificate {
            self.tls.send_replace(stored.server_config()?.into());
            self.authority = stored;
            rotated(self.certificate());
            tracing::info!("the channel's certificate authority has been rotated");
        }
        Ok(())
    }
}

async fn read_or_store(
    api: &Api,
    namespace: &str,
    make: impl FnOnce() -> Result<CertificateAuthority, CaError>,
) -> Result<CertificateAuthority, CaError> {
    let secrets = api.of(api::SECRETS, namespace);
    let secret = match secrets.get(SECRET).await {
        Err(RequestError::NotFound) => match secrets.create(&make()?.to_secret()).await {
            Err(RequestError::AlreadyExists) => secrets.get(SECRET).await?, // another replica was quicker
            created => created?,
        },
        found => found?,
    };
    CertificateAuthority::from_secret(&secret)
}
