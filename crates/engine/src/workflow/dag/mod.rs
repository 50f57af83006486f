//! Decides which of a DAG's tasks run, and how the DAG ends. A task is known by its index in `dag.tasks`.
//!
//! `pass/dag.rs` applies these decisions.

#[cfg(test)]
mod cases;
mod graph;
mod schedule;
mod task_state;

pub use self::schedule::{Decision, Schedule};
