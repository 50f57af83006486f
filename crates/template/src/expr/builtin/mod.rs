//! expr's own functions and methods, and the few that Argo adds.

pub mod collection;
pub mod convert;
mod number;
pub mod text;
pub mod time;

use super::function::Function;
use super::sprig;

pub const TABLES: &[&[Function]] =
    &[convert::FUNCTIONS, text::FUNCTIONS, collection::FUNCTIONS, number::FUNCTIONS, time::FUNCTIONS];

/// A method's first argument is its receiver.
pub const METHODS: &[&[Function]] = &[time::METHODS, sprig::semver::METHODS];
