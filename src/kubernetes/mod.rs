//! The one client of the Kubernetes API server.
//!
//! A caller builds a [`Request`] from a [`Collection`], and a [`Client`] sends it, once. If the server
//! refuses, the [`Error`] holds a [`Status`], whose [`StatusReason`] says what the status code means.
//! What to do about it, and what to tell the user, is for each of the three callers to decide:
//!
//! | Caller | Tries again | Where |
//! |---|---|---|
//! | The controller | When the reconciler says so | `controller/api/errors.rs` |
//! | A user's command | After a 429 | `service/cluster.rs`, `service/error.rs` |
//! | A `resource` template | For two minutes | `helper/resource/api.rs` |

mod client;
pub mod connections;
pub mod discovery;
pub mod errors;
mod json_depth;
pub mod kinds;
pub mod namespace_semaphore;
mod paths;
pub mod rate_limiter;
mod request;
pub mod request_queue;
pub mod secrets;
pub mod watch_stream;
pub mod watcher;

pub use self::client::{CONNECT_TIMEOUT, Client, DeepJson};
pub use self::errors::Error;
pub use self::errors::status_codes::{Status, StatusReason};
pub use self::paths::Collection;
pub use self::request::{Body, PatchType, Request, continue_token};
