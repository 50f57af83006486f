//! Decides the items of a `withItems`, `withParam` or `withSequence`, and whether they must be stored.
//!
//! `pass/loops.rs` applies these decisions.

#[cfg(test)]
mod cases;
mod expansion;
mod item;
mod number_format;
mod pinning;

pub use self::expansion::{expand, skipped_as_empty};
pub use self::item::Item;
pub use self::pinning::{path_is_volatile, should_pin};
