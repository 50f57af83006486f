//! What Podreeve's own containers run in a workflow's pods.

#[cfg(target_os = "linux")]
pub mod artifacts;
pub mod resource;
