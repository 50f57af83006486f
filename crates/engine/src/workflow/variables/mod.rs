//! What tags and expressions can read at one place in a manifest.
//!
//! A value is looked up only when a tag asks for it, so a task's cost does not grow with the size of its DAG.

mod env;
mod globals;
pub mod json_text;
mod loop_outputs;
pub mod parameters;
mod renderer;
mod resolver;
mod siblings;
#[cfg(test)]
pub mod testing;

pub use self::env::{Env, Locals};
pub use self::renderer::Renderer;
pub use self::resolver::Resolver;
