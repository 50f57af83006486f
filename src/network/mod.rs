//! What every HTTP client here shares, whether it talks to Kubernetes, a registry or an object store.

pub mod cloud_client;
pub mod errors;
pub mod form;
#[cfg(target_os = "linux")]
pub mod metadata_service;
pub mod mirrors;
#[cfg(target_os = "linux")]
pub mod open_files;
pub mod redirects;
pub mod tls;
