//! What happens to a workflow as a whole, before its entrypoint starts and after its exit handler has ended.

mod completion;
mod control;
mod metadata;
mod parameters;
mod restrictions;
mod shared_objects;
mod spec;
mod start;

pub use self::completion::{abort, clean_up, complete, show_phase};
pub use self::control::{root_control, stopped};
pub use self::restrictions::check_unchanged;
pub use self::shared_objects::pvc_names;
pub use self::start::{StartBlocker, start};
