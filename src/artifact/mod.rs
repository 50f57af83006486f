//! What the two containers of a pod with artifacts run: `fetch` before the step, and `store` after it.
//!
//! A [`Job`](crate::pod::job::Job) is what the controller tells them, and receipts are the answer.

#[cfg(target_os = "linux")]
pub mod carry;
