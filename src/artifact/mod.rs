//! What the two containers of a pod with artifacts run: `fetch` before the step, and `store` after it.
//!
//! A [`Job`] is what the controller tells them, and [`Receipt`]s are the answer. The work is in [`carry`].

#[cfg(target_os = "linux")]
pub mod carry;
mod job;

pub use self::job::{FOLDER_PATH, JOB_VARIABLE, Job, Receipt, Transfer, VOLUMES_PATH};
