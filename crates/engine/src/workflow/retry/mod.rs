//! Decides whether a `retryStrategy` makes another attempt, and when.
//!
//! `pass/retry.rs` applies these decisions.

mod backoff;
#[cfg(test)]
mod cases;
mod decision;
mod disruption;
mod policy;
mod variables;

pub use self::backoff::deadline;
pub use self::decision::{Attempts, Decision, decide};
pub use self::disruption::failed_by_disruption;
pub use self::variables::variables;
