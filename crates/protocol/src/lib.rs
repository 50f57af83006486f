//! The messages between the controller and the executor that runs in each container.
//!
//! A [`Spec`] goes in through the environment. [`Report`]s come out over the channel, on which
//! [`Directive`]s come back, and the final [`Record`] also goes to the termination message.
//!
//! Pods outlive controllers, so each side passes over fields and directives that it does not know.
//! [`VERSION`] changes only when that is not enough.
//!
//! This crate is internal to Podreeve. Its items are not a stable interface.
#![doc(hidden)]

mod channel;
mod hold;
mod inspection;
mod log_mark;
mod message;
pub mod modes;
mod record;
mod spec;
mod warm;

pub use channel::*;
pub use hold::*;
pub use inspection::*;
pub use log_mark::*;
pub use record::*;
pub use spec::*;
pub use warm::*;

/// The version of the spec, the channel and the termination message.
pub const VERSION: u32 = 1;

/// Milliseconds since the Unix epoch, on the node's clock.
pub type Millis = i64;
