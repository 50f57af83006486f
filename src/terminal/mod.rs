//! Draws for a terminal and reads its keys, for the command line and for local runs.

pub mod chart;
pub mod diagnostic;
pub mod findings;
#[cfg(unix)]
pub mod input;
pub mod table;
pub mod tree;
