//! The CA that executors trust, and the server certificate that this process signs with it. No I/O.
//!
//! A pod trusts only the CA certificate that was current when the pod was created. So each CA cross-signs its
//! successor's key, and the server sends those certificates too: they chain the new key to an older pod's CA.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use podreeve_engine::reconciler::RequestError;
use podreeve_protocol::SERVER_NAME;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::NoServerSessionStorage;
use serde_json::{Value, json};

use crate::kubernetes::secrets;

pub(super) const SECRET: &str = "podreeve-ca";
/// How many rotations a pod may live through. A verifier follows at most six intermediate certificates.
const MAX_CROSS_CERTIFICATES: usize = 4;
const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----\n";

#[derive(Debug, thiserror::Error)]
pub enum CaError {
    #[error("cannot read or create the Secret {SECRET}: {0}")]
    Api(#[from] RequestError),
    #[error("the Secret {SECRET} has no readable {0}; delete it to have a new one made")]
    Malformed(&'static str),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

pub(super) struct CertificateAuthority {
    /// As PEM.
    pub certificate: String,
    key: KeyPair,
    /// As PEM, the newest first.
    cross_certificates: String,
}

impl CertificateAuthority {
    pub fn first() -> Result<Self, CaError> {
        let key = KeyPair::generate()?;
        Ok(Self { certificate: subject().self_signed(&key)?.pem(), key, cross_certificates: String::new() })
    }

    pub fn successor(&self) -> Result<Self, CaError> {
        let next = Self::first()?;
        let cross_certificate = subject().signed_by(&next.key, &self.issuer())?.pem();
        let older =
            self.cross_certificates.split_inclusive(END_OF_CERTIFICATE).take(MAX_CROSS_CERTIFICATES - 1);
        Ok(Self {
            cross_certificates: std::iter::once(cross_certificate.as_str()).chain(older).collect(),
            ..next
        })
    }

    pub fn from_secret(secret: &Value) -> Result<Self, CaError> {
        let text = |key: &'static str| secrets::text(secret, key).ok_or(CaError::Malformed(key));
        let key = KeyPair::from_pem(&text("ca.key")?).map_err(|_| CaError::Malformed("ca.key"))?;
        Ok(Self {
            certificate: text("ca.crt")?,
            key,
            cross_certificates: text("bridges.crt").unwrap_or_default(),
        })
    }

    pub fn to_secret(&self) -> Value {
        let data = json!({
            "ca.crt": STANDARD.encode(&self.certificate),
            "ca.key": STANDARD.encode(self.key.serialize_pem()),
            "bridges.crt": STANDARD.encode(&self.cross_certificates),
        });
        json!({"metadata": {"name": SECRET}, "immutable": true, "data": data})
    }

    /// Makes a new server key and certificate. The key never leaves this process.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>, CaError> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::new([SERVER_NAME.to_owned()])?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let mut chain = vec![params.signed_by(&key, &self.issuer())?.der().clone()];
        chain.extend(CertificateDer::pem_slice_iter(self.cross_certificates.as_bytes()).flatten());
        let builder = ServerConfig::builder_with_provider(crate::network::tls::provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_no_client_auth();
        let mut config =
            builder.with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        Ok(config.into())
    }

    fn issuer(&self) -> Issuer<'_, &KeyPair> {
        Issuer::new(subject(), &self.key)
    }
}

fn subject() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Podreeve channel authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

#[cfg(test)]
mod tests {
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;

    async fn is_trusted(server: &CertificateAuthority, by_pod_of: &CertificateAuthority) -> bool {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(by_pod_of.certificate.as_bytes()).unwrap()).unwrap();
        let client = rustls::ClientConfig::builder_with_provider(crate::network::tls::provider());
        let client = client.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let (near, far) = tokio::io::duplex(64 * 1024);
        let (connected, _) = tokio::join!(
            TlsConnector::from(Arc::new(client.with_no_client_auth()))
                .connect(SERVER_NAME.try_into().unwrap(), near),
            TlsAcceptor::from(server.server_config().unwrap()).accept(far),
        );
        connected.is_ok()
    }

    #[tokio::test]
    async fn a_pod_trusts_the_next_four_authorities_and_no_earlier_one_or_stranger() {
        let next = |last: &CertificateAuthority| {
            CertificateAuthority::from_secret(&last.successor().unwrap().to_secret()).ok()
        };
        let line: Vec<_> = std::iter::successors(CertificateAuthority::first().ok(), next).take(7).collect();
        let mut trusted = Vec::new();
        for server in &line {
            trusted.push(is_trusted(server, &line[1]).await);
        }
        assert_eq!(trusted, [false, true, true, true, true, true, false]);
        assert!(!is_trusted(&CertificateAuthority::first().unwrap(), &line[1]).await);
    }
}
