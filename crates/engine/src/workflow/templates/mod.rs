//! Finds the template that a call names, in the workflow or in a WorkflowTemplate.

mod callee;
mod frame;
mod library;
pub mod references;

pub use self::callee::{Callee, TemplateOwner};
pub use self::frame::{Frame, StepIndex};
pub use self::library::{Library, TemplateCache};
