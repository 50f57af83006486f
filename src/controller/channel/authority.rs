//! The certificate authority that executors trust, and the certificate that this process serves.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use podreeve_init::protocol::SERVER_NAME;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::NoServerSessionStorage;
use serde_json::json;

use crate::controller::api::{self, Api};
use crate::controller::warden::Failure;

/// Running pods trust what is in it, so it is made once and never replaced.
const SECRET: &str = "podreeve-ca";

#[derive(Debug, thiserror::Error)]
pub enum AuthorityError {
    #[error("cannot read or create the Secret {SECRET}: {0}")]
    Api(#[from] Failure),
    #[error("the Secret {SECRET} has no readable {0}; delete it to have a new one made")]
    Malformed(&'static str),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

pub struct Authority {
    /// As PEM.
    pub certificate: String,
    key: KeyPair,
}

impl Authority {
    pub async fn load_or_create(api: &Api, namespace: &str) -> Result<Self, AuthorityError> {
        let secrets = api.of(api::SECRETS, namespace);
        let secret = match secrets.get(SECRET).await {
            Err(Failure::NotFound) => {
                let key = KeyPair::generate()?;
                let data =
                    json!({"ca.crt": subject().self_signed(&key)?.pem(), "ca.key": key.serialize_pem()});
                match secrets
                    .create(&json!({"metadata": {"name": SECRET}, "immutable": true, "stringData": data}))
                    .await
                {
                    Err(Failure::AlreadyExists) => secrets.get(SECRET).await?, // the other replica was quicker
                    created => created?,
                }
            }
            found => found?,
        };
        let text = |key: &'static str| {
            let bytes = secret["data"][key].as_str().and_then(|text| STANDARD.decode(text).ok());
            bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or(AuthorityError::Malformed(key))
        };
        Ok(Self { certificate: text("ca.crt")?, key: KeyPair::from_pem(&text("ca.key")?)? })
    }

    /// A new key and certificate, which never leave this process.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>, AuthorityError> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::new([SERVER_NAME.to_owned()])?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params.signed_by(&key, &Issuer::new(subject(), &self.key))?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let builder = ServerConfig::builder_with_provider(crate::tls::provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_no_client_auth();
        let mut config = builder.with_single_cert(vec![certificate.der().clone()], key.into())?;
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        Ok(config.into())
    }
}

fn subject() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Podreeve channel authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}
