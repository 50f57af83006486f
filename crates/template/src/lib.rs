//! The small languages inside a manifest: `{{tags}}`, expr, `when`, `depends` and a resource's conditions.
//!
//! Everything here is pure: variables, the time and the random seed come in through [`Context`], and
//! work is bounded by counting, so one input gives one result on every machine.
//! `docs/expressions.md` is the user's manual.
//!
//! This crate is internal to Podreeve. Its items are not a stable interface.
#![doc(hidden)]

mod condition;
mod depends;
mod error;
mod expr;
mod go;
mod limits;
mod render;
mod tag;
mod variables;
mod when;

pub use condition::{ConditionError, Requirement, requirements};
pub use depends::{Depends, TaskResult};
pub use error::Error;
pub use expr::{Reference, evaluate, evaluate_bool, evaluate_text, references};
pub use go::duration::parse as go_duration;
pub use go::json::go_json;
pub use go::layout as go_layout;
pub use limits::EvaluationLimit;
pub use render::{render, render_json};
pub use tag::{Tag, TagBody, is_argo_variable, tags};
pub use variables::{Context, Variables};
pub use when::{when, when_counted};
