//! Decides what a steps template does next. Its groups run one after another, and the steps of a group side by side.
//!
//! `pass/steps.rs` and `pass/group.rs` apply these decisions.

#[cfg(test)]
mod cases;
mod members;
mod order;

pub use self::members::{Member, MemberKind, Members};
pub use self::order::{Decision, GroupCursor, before_group};
