//! The types that describe one call of a template: who makes it, what it may do, and how far it has come.

mod control;
pub mod parallelism;
mod progress;
mod queue;
mod step_call;
mod template_call;

pub use self::control::Control;
pub use self::progress::{Progress, Summary};
pub use self::queue::{Visit, VisitQueue};
pub use self::step_call::{Invocation, continues_on, has_conditional_hook};
pub use self::template_call::{BoundCall, Call, RetryContext};
