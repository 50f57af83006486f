//! Go's ways of writing and reading values, which show through Argo's languages.

pub mod duration;
pub mod float;
pub mod json;
pub mod layout;
pub mod pattern;
mod search_cost;
