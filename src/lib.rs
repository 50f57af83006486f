//! Podreeve runs Argo Workflows manifests, on Kubernetes or on one machine.
//!
//! `docs/architecture.md` is the map. The modules are public for this package's own program, tests
//! and benchmarks; they are not a stable interface.
#![doc(hidden)]

pub mod artifact;
mod causes;
pub mod cli;
pub mod client;
pub mod config;
pub mod controller;
mod depth;
#[cfg(target_os = "linux")]
pub mod descriptors;
pub mod diagnosis;
pub mod engine;
pub mod kinds;
mod kubernetes;
#[cfg(target_os = "linux")]
pub mod local;
pub mod locks;
pub mod manifest;
pub mod mirrors;
pub mod pod;
mod redirects;
pub mod resource;
pub mod status;
pub mod table;
pub mod template;
#[cfg(unix)]
pub mod terminal;
pub mod timeline;
pub mod tls;
pub mod tree;
