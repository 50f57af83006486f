//! Every decision that Podreeve makes, with no I/O, clock or randomness.
//!
//! The controller, `podreeve run` and the simulator all drive this same code.
//!
//! This crate is internal to Podreeve. Its items are not a stable interface.
#![doc(hidden)]

pub mod admission;
pub mod cron;
pub mod diagnosis;
pub mod edit;
pub mod folding;
pub mod history;
pub mod locks;
pub mod managed_fields;
pub mod memoization;
pub mod names;
pub mod pod;
pub mod reconciler;
pub mod timeline;
pub mod trace;
pub mod watch;
pub mod workflow;
