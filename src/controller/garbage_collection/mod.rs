//! Deletes what finished workflows leave behind: their artifacts, and the Workflow objects themselves.

pub mod artifacts;
pub mod retention;
pub mod ttl;
