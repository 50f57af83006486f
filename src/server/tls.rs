//! The server's certificate: from a Secret, or signed by itself.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use super::Error;

#[derive(Clone)]
pub struct Certificate {
    /// As PEM.
    pub chain: String,
    pub acceptor: TlsAcceptor,
}

impl Certificate {
    /// Both are PEM. No error quotes them.
    pub fn new(chain: String, key: &str) -> Result<Self, Error> {
        let unreadable = |part| Error::Certificate(format!("its {part} is not PEM"));
        let certificates = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>();
        let certificates = certificates.map_err(|_| unreadable("tls.crt"))?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| unreadable("tls.key"))?;
        let config = ServerConfig::builder_with_provider(crate::network::tls::provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(certificates, key))
            .map_err(|error| Error::Certificate(error.to_string()))?;
        Ok(Self { chain, acceptor: Arc::new(config).into() })
    }

    pub fn self_signed() -> Result<Self, Error> {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]);
        let made = made.map_err(|error| Error::Certificate(error.to_string()))?;
        Self::new(made.cert.pem(), &made.signing_key.serialize_pem())
    }
}
