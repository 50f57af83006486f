//! What the engine and its driver tell each other. The driver is the reconciler, or a test.
//!
//! Both sides state what holds, not what has changed. So a driver may call `advance` as often as it likes, and
//! after a restart it can rebuild the [`World`](world::World) from the pods alone.

pub mod clock;
pub mod plan;
pub mod requests;
pub mod world;
