//! The executor that is PID 1 in each of a workflow's containers.
//!
//! The contract is `docs/executor.md`. The Rust items here serve the `podreeve` program and are not
//! a stable interface.

#[cfg(target_os = "linux")]
mod executor;

#[cfg(target_os = "linux")]
pub use executor::{inspect_child, main};
