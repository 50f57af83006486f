//! What Podreeve reads and stores: manifests and their validation, a workflow's status, and the controller's settings.
//!
//! This crate is internal to Podreeve. Its items are not a stable interface.
#![doc(hidden)]

// `argo_types!` names this crate in attributes, where `$crate` cannot stand.
extern crate self as podreeve_model;

pub mod config;
pub mod json;
pub mod manifest;
pub mod status;
pub mod text;
