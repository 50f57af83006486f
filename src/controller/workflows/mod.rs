//! Runs unfinished workflows, each in a worker task of its own around a reconciler.
//!
//! The [`dispatcher`] receives every watch event, and sends it to the [`worker`] of the workflow that it is about.
//! The worker feeds it to the reconciler, and [`requests`] sends what the reconciler then asks for.

mod baselines;
pub mod dispatcher;
mod lock_manager;
pub mod memoization;
mod pod_index;
pub mod related_objects;
mod requests;
pub mod worker;
