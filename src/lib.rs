//! Podreeve runs Argo Workflows manifests, on Kubernetes or on one machine.
//!
//! `docs/architecture.md` is the map. The modules are public for this package's own program, tests
//! and benchmarks; they are not a stable interface.
#![doc(hidden)]

pub mod archive;
pub mod cli;
pub mod controller;
pub mod helper;
pub mod kubernetes;
#[cfg(target_os = "linux")]
pub mod local;
pub mod network;
pub mod server;
pub mod service;
pub mod terminal;
