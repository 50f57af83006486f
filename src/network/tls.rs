//! The one TLS provider, which kube and the other clients take from the process.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is what the executor can afford")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn install_provider() {
    let _ = CryptoProvider::clone(&provider()).install_default(); // it fails only if there is one
}
